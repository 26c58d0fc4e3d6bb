from tests.gateway.cli.conftest import run  # noqa: F401
