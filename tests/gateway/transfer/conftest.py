import asyncio
import json

import pytest

from gateway.cli.main import main
from gateway.storage.database import Database
from gateway.storage.log_reader import read_requests
from tests.server import write_config

HEADER = "search_id,time,query,id,position,click"
POLICY = {"pipelines": {"default": {"stages": [{"type": "clicks"}]}}}


class Shop:
    """A tenant's folders, and its commands."""

    def __init__(self, folder, url, monkeypatch, capfd):
        self.folder, self.url, self._monkeypatch, self._capfd = folder, url, monkeypatch, capfd
        monkeypatch.chdir(folder)
        monkeypatch.setenv("RERANK_GATEWAY_DATA", str(folder / "data"))
        monkeypatch.setenv("RERANK_GATEWAY_CONFIG", str(folder / "config"))
        monkeypatch.setenv("DATABASE_URL", url or "")
        self.configure(POLICY)

    def configure(self, policy):
        settings = {"database_url_env": "DATABASE_URL"} if self.url else {}
        write_config(self.folder / "config", settings, shop=policy)

    def run(self, *arguments):
        """What the command printed, or the error that it stopped with."""
        self._monkeypatch.setattr("sys.argv", ["rerank-gateway", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        printed, self.status = self._capfd.readouterr().out, stop.value.code
        return self.status if isinstance(self.status, str) else printed

    def json(self, *arguments):
        return json.loads(self.run(*arguments, "--json"))

    def table(self, *rows, more="", name="log.csv"):
        text = "\n".join([HEADER + more, *rows]) + "\n"
        (self.folder / name).write_text(text, encoding="utf-8")
        return name

    def records(self, *records, name="log.ndjson"):
        (self.folder / name).write_text("\n".join(map(json.dumps, records)))
        return name

    def load(self, *files):
        return self.json("import", *files)

    def with_database(self, work):
        async def run():
            database = Database(self.folder / "data", self.url)
            try:
                return await work(database)
            finally:
                await database.close()

        return asyncio.run(run())

    def read(self, work):
        return self.with_database(lambda database: database.report(work))

    def log(self, **which):
        return self.read(lambda connection: list(read_requests(connection, "shop", **which)))

    def pages(self):
        return [
            (one.query, one.page_offset, one.ids, sorted((e.id, e.type) for e in one.events))
            for one in self.log()
        ]


@pytest.fixture
def shop(tmp_path, monkeypatch, capfd):
    return Shop(tmp_path, None, monkeypatch, capfd)


@pytest.fixture(params=["sqlite", "postgresql"])
def any_shop(request, tmp_path, monkeypatch, capfd):
    url = request.getfixturevalue("postgres").url if request.param == "postgresql" else None
    return Shop(tmp_path, url, monkeypatch, capfd)
