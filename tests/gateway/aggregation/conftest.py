from tests.gateway.storage.conftest import database, patient, started, url  # noqa: F401
