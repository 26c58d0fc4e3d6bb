"""`rerank-gateway serve`."""

import asyncio
import socket
from functools import partial
from typing import Annotated

import structlog
from cyclopts import Parameter, validators
from granian import Granian
from granian.constants import HTTPModes, Interfaces
from granian.log import LogLevels
from litestar import Litestar

from gateway.cli.options import DEFAULT_DATA, ConfigFolder, DataFolder
from gateway.config.loading import Config, load_config
from gateway.config.review import (
    key_mistakes,
    open_tenants,
    unreachable_timeouts,
    unset_secrets,
    unset_stores,
)
from gateway.config.settings import secret
from gateway.http.app import Launch, create_app
from gateway.logs import configure_logs
from gateway.storage.database import Database
from policies.errors import BadRequest, Mistakes

log = structlog.get_logger()

DRAIN_S = 25
BACKLOG = 4096


def command(
    *,
    config: ConfigFolder = None,
    data: DataFolder = DEFAULT_DATA,
    host: str = "127.0.0.1",
    port: Annotated[int, Parameter(validator=validators.Number(gte=1, lte=65535))] = 8080,
    workers: Annotated[int, Parameter(validator=validators.Number(gte=1))] = 1,
) -> None:
    """Run the gateway.

    Parameters
    ----------
    host
        Any address but loopback needs every tenant to have keys.
    port
        The port to listen on.
    workers
        Processes, which divide the cores and the rate limits between them.
    """
    configure_logs()
    launch = Launch(config, data, host, workers)
    loaded = _servable(launch)
    address = _free_address(host, port)
    asyncio.run(_prepare_database(loaded, launch))
    for warning in (*unreachable_timeouts(loaded), *unset_secrets(loaded)):
        log.warning("check the configuration", mistake=str(warning))
    log.info("serving", url=f"http://{host}:{port}", tenants=list(loaded.policies), data=str(data))
    Granian(
        "rerank-gateway",
        address=address,
        port=port,
        interface=Interfaces.ASGI,
        http=HTTPModes.http1,
        websockets=False,
        workers=workers,
        backlog=BACKLOG,
        respawn_failed_workers=True,
        workers_kill_timeout=DRAIN_S,
        log_level=LogLevels.warning,
    ).serve(target_loader=partial(_worker_app, launch, _Inherited(loaded)), wrap_loader=False)


def _servable(launch: Launch) -> Config:
    config = load_config(launch.folder)
    mistakes = config.all_mistakes() or [
        *open_tenants(config, config.policies, launch.host),
        *key_mistakes(config, config.policies),
        *unset_stores(config),
    ]
    if mistakes:
        raise Mistakes(mistakes)
    return config


def _free_address(host: str, port: int) -> str:
    """Granian would share a busy port with the server that is on it, and say nothing."""
    try:
        family, *_, address = min(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM))
        socket.create_server(address, family=family).close()
    except OSError as error:
        reason = str(error.strerror).partition(" (")[0]
        raise BadRequest(
            f"cannot listen on {host}:{port}: {reason}; choose another --host or --port"
        ) from None
    return str(address[0])


async def _prepare_database(config: Config, launch: Launch) -> None:
    """Once, here, so that a database that cannot be used stops the start with a clear message."""
    database = Database.at(launch.data, secret(config.settings.database_url_env))
    try:
        await database.start()
    finally:
        await database.close()


class _Inherited:
    """The configuration as it was at start-up, for a worker that restarts while it is broken."""

    def __init__(self, config: Config | None = None) -> None:
        self.config = config

    def __reduce__(self) -> tuple[type["_Inherited"], tuple[()]]:
        return _Inherited, ()  # Where workers are spawned, not forked, conditions cannot follow.


def _worker_app(launch: Launch, inherited: _Inherited) -> Litestar:
    configure_logs()
    return create_app(inherited.config or _servable(launch), launch)
