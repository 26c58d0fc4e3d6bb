import pytest
from litestar.exceptions import ServiceUnavailableException

from gateway.http import large_bodies
from policies.request.json_body import MAX_BODY_BYTES, JsonReader


async def test_tenants_that_fill_the_worker_leave_a_share_for_another(monkeypatch):
    monkeypatch.setattr(large_bodies, "allow_full_collections", lambda _: None)
    monkeypatch.setattr(large_bodies.LargeBodies, "_start_releasing", lambda *_: None)
    bodies = large_bodies.LargeBodies()
    for tenant in ("a", "a", "b", "c"):
        bodies.hold(JsonReader(), tenant, MAX_BODY_BYTES)
    bodies.hold(JsonReader(), "d", 2**20)
    for tenant, size in [("a", 2**20), ("b", 2**20), ("c", 2**20), ("d", MAX_BODY_BYTES)]:
        with pytest.raises(ServiceUnavailableException):
            bodies.hold(JsonReader(), tenant, size)
