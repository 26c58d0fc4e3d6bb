"""The OpenAPI document against a live server. For a long run, set FUZZ_EXAMPLES."""

import os
import subprocess
import sys
from pathlib import Path

import jsonschema_rs
import pytest
import schemathesis

from tests.mock_vendor import MockVendor
from tests.server import Server
from tests.shop import policy

KEYS = {"SHOP": "shop-key", "ADMIN": "admin-key"}
AS_TENANT = {"Authorization": "Bearer shop-key"}
AS_ADMIN = {"Authorization": "Bearer admin-key"}
CHECKS = [
    "not_a_server_error",
    "status_code_conformance",
    "content_type_conformance",
    "response_headers_conformance",
    "response_schema_conformance",
]


@pytest.fixture(scope="module")
def server():
    shop = policy(
        {"type": "fuse"},
        {"type": "score", "providers": ["vendor"]},
        rules=[{"action": "hide", "where": "item.stock == 0"}],
        api_keys_env=["SHOP"],
        log={"capture": 1},
        experiments=[{"name": "trial", "mode": "split", "control": "default", "variant": "plain"}],
    )
    shop["pipelines"]["plain"] = {}
    with MockVendor() as vendor:
        gateway = {"providers": {"vendor": vendor.settings("tei")}, "admin_key_env": "ADMIN"}
        with Server(gateway, {"shop": shop}, env=KEYS) as server:
            yield server
            assert "Traceback" not in server.log


@pytest.fixture(scope="module")
def document(server):
    return server.client.get("/docs/openapi.json").json()


def json_of(message):
    return message.get("content", {}).get("application/json", {})


def outline(body):
    return list(body) if isinstance(body, dict) else list(map(outline, body))


def operations(document):
    for path, by_method in document["paths"].items():
        for method, operation in by_method.items():
            yield path, method, operation


def test_schemathesis_finds_no_500_and_no_response_outside_the_document(server, tmp_path):
    options = {
        "--checks": ",".join(CHECKS),
        "--header": f"Authorization: {AS_TENANT['Authorization']}",
        "--max-examples": os.environ.get("FUZZ_EXAMPLES", "10"),
        "--phases": "examples,coverage,fuzzing",
        "--seed": "1",
        "--suppress-health-check": "all",
    }
    program = Path(sys.executable).with_name("schemathesis")
    command = [program, "run", f"{server.url}/openapi.json", *map("=".join, options.items())]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    print(done.stdout, done.stderr)
    assert done.returncode == 0


def test_the_document_is_valid(document):
    schemathesis.openapi.from_dict(document).validate()
    names = [operation["operationId"] for _, _, operation in operations(document)]
    assert len(set(names)) == len(names)


def test_examples_fit_their_schemas(document):
    for _, _, operation in operations(document):
        for message in (operation.get("requestBody", {}), *operation["responses"].values()):
            for example in json_of(message).get("examples", {}).values():
                schema = json_of(message)["schema"] | {"components": document["components"]}
                jsonschema_rs.validate(schema, example["value"])


def test_example_requests_get_answers_like_the_example_answers(server, document):
    compared = set()
    for path, method, operation in operations(document):
        status, success = min(operation["responses"].items())
        answers = json_of(success).get("examples", {})
        for name, sent in json_of(operation.get("requestBody", {})).get("examples", {}).items():
            headers = AS_ADMIN if path.startswith("/v1/merchandising") else AS_TENANT
            response = server.client.request(method, path, json=sent["value"], headers=headers)
            assert response.status_code == int(status), (path, name, response.text)
            if name in answers:
                given, shown = response.json(), answers[name]["value"]
                assert outline(given) == outline(shown), (path, name)
                compared.add(path)
    assert {"/v1/rank", "/v2/rerank", "/v1/feedback"} <= compared


@pytest.mark.parametrize("key", KEYS.values())
@pytest.mark.parametrize(
    "target", ["/v1/experiments/trial", "/v1/usage?group_by=pipeline", "/metrics"]
)
def test_what_random_requests_do_not_reach_fits_the_document_too(server, document, key, target):
    server.rank("mug", ["Mug", "Teapot"], KEYS["SHOP"], user={"id": "u1"})
    response = server.client.get(target, headers={"Authorization": f"Bearer {key}"})
    path = target.partition("?")[0].replace("trial", "{name}")
    schemathesis.openapi.from_dict(document)[path]["GET"].validate_response(response)


def test_a_missing_key_is_documented_wherever_it_is_refused(server, document):
    for path, method, operation in operations(document):
        refused = server.client.request(method, path, json={}).status_code == 401
        assert refused == ("401" in operation["responses"]) == ("security" in operation), path
