from tests.gateway.storage.conftest import (  # noqa: F401
    database,
    patient,
    patient_with_redis,
    spawn,
    started,
    url,
)
