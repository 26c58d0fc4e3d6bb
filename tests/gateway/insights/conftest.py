from tests.gateway.storage.conftest import database, patient, started, url  # noqa: F401
from tests.services import postgres, postgres_server  # noqa: F401
