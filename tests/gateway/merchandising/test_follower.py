"""What following the published versions costs, in one process."""

import asyncio
import threading

from sqlalchemy import event

from gateway.merchandising import follower
from gateway.merchandising.content import Content, Version
from gateway.runtime import Gateway
from gateway.tenants.config.loading import load_config
from policies.curations.curation import Curation
from tests.gateway.merchandising.support import NO_STAGES
from tests.server import write_config


async def until(check):
    async with asyncio.timeout(20):
        while not check():  # noqa: ASYNC110
            await asyncio.sleep(0.005)


async def test_one_query_serves_all_tenants_and_a_slow_load_delays_no_other(tmp_path, monkeypatch):
    monkeypatch.setattr(follower, "POLL_S", 0.01)
    tenants = {f"t{n}": NO_STAGES | {"api_keys_env": f"KEY_{n}"} for n in range(50)}
    config, data = load_config(write_config(tmp_path, **tenants)), tmp_path / "data"
    released, load = threading.Event(), Version.load

    def slow_for_the_first(head, packed):
        if head.tenant == "t0":
            released.wait(20)
        return load(head, packed)

    # The first does not follow, or it could meet the slow load itself.
    async with Gateway(config, data, offline=True) as one, Gateway(config, data) as other:
        monkeypatch.setattr(Version, "load", slow_for_the_first)
        for tenant in list(one.tenants.by_name.values()):
            content = Content([Curation("mug", tenant.name, "hide")])
            await one.publisher.publish(tenant, 0, content, "ann", "")

        def behind():
            return [t.name for t in other.tenants.by_name.values() if not t.merchandising.version]

        await until(lambda: behind() == ["t0"])
        released.set()
        await until(lambda: not behind())
        assert other.tenants.by_name["t7"].merchandising.curations[0].id == "t7"

        statements = []
        event.listen(
            other.database._engine,
            "before_cursor_execute",
            lambda *call: statements.append(call[2]),
        )
        await until(lambda: sum("publications" in text for text in statements) > 5)
        [asked] = {text for text in statements if "publications" in text}
        assert "tenant =" not in asked
        assert "content" not in asked
