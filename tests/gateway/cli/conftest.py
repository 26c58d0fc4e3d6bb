import pytest

from gateway.cli.main import main


@pytest.fixture
def run(tmp_path, monkeypatch, capfd):
    """Run a command in the test's folder. Gives its exit status and all that it printed."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("RERANK_GATEWAY_DATA", str(tmp_path / "data"))

    def run(*arguments):
        monkeypatch.setattr("sys.argv", ["rerank-gateway", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        code, printed = stop.value.code, "".join(capfd.readouterr())
        return (1, printed + code) if isinstance(code, str) else (code or 0, printed)

    return run
