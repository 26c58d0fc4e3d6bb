"""Fake credentials for the clouds' libraries, so that they ask nothing but the mock vendor."""

import json
import os
from functools import cache

PREFIXES = ("AWS_", "GOOGLE_", "GCLOUD_", "CLOUDSDK_", "GCE_", "AZURE_", "IDENTITY_", "MSI_")
NO_METADATA = {"AWS_EC2_METADATA_DISABLED": "true", "NO_GCE_CHECK": "true"}


@cache
def _private_key():
    from cryptography.hazmat.primitives.asymmetric import rsa
    from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

    key = rsa.generate_private_key(public_exponent=65537, key_size=2048)
    return key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()).decode()


def real_variables():
    """The machine's own settings for the clouds, which a test must remove."""
    return [name for name in os.environ if name.startswith(PREFIXES)]


def fake_environment(vendor_url, folder):
    """Variables under which every cloud's credentials are fake. Files go into `folder`."""
    account = {
        "type": "service_account",
        "project_id": "shop",
        "client_email": "gateway@shop.example",
        "private_key": _private_key(),
        "token_uri": f"{vendor_url}/token",
    }
    (folder / "account.json").write_text(json.dumps(account))
    return NO_METADATA | {
        "AWS_ACCESS_KEY_ID": "AKIDEXAMPLE",
        "AWS_SECRET_ACCESS_KEY": "secret-key",
        "AWS_REGION": "us-west-2",
        "AWS_CONFIG_FILE": str(folder / "aws-config"),
        "AWS_SHARED_CREDENTIALS_FILE": str(folder / "aws-credentials"),
        "BOTO_CONFIG": str(folder / "boto-config"),
        "GOOGLE_APPLICATION_CREDENTIALS": str(folder / "account.json"),
        "CLOUDSDK_CONFIG": str(folder / "gcloud"),
        # Only App Service's kind of managed identity, whose address the environment gives.
        "AZURE_TOKEN_CREDENTIALS": "ManagedIdentityCredential",
        "IDENTITY_ENDPOINT": f"{vendor_url}/token",
        "IDENTITY_HEADER": "fake",
    }
