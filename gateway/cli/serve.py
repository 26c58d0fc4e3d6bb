"""`rerank-gateway serve`."""

import asyncio
import socket
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import Annotated

import structlog
from cyclopts import Parameter, validators
from litestar import Litestar

from gateway.cli.options import DEFAULT_DATA, ConfigFolder, DataFolder
from gateway.environment.errors import UsageError
from gateway.environment.gc_tuning import freeze_start_up_objects
from gateway.server.app import ServeOptions, create_app
from gateway.server.workers import FORKS, supervise
from gateway.storage.database import Database
from gateway.storage.redis_link import RedisLink
from gateway.telemetry.logs import configure_logs, log_crashes
from gateway.telemetry.metrics import shared_folder
from gateway.tenants.config.checks import (
    key_mistakes,
    open_tenants,
    unreachable_timeouts,
    unset_secrets,
    unset_stores,
)
from gateway.tenants.config.loading import Config, load_config
from gateway.tenants.config.settings import secret
from policies.errors import ConfigError

# Not RERANK_GATEWAY_PORT, which Kubernetes sets to a URL for a service of that name.
PORT_VARIABLE = "RERANK_GATEWAY_LISTEN_PORT"

log = structlog.get_logger()


def command(
    *,
    config: ConfigFolder = None,
    data: DataFolder = DEFAULT_DATA,
    host: str = "127.0.0.1",
    port: Annotated[
        int, Parameter(env_var=PORT_VARIABLE, validator=validators.Number(gte=1, lte=65535))
    ] = 8080,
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
    options = ServeOptions(config, data, host, workers)
    loaded = _load_checked_config(options)
    address = _free_address(host, port)
    asyncio.run(_check_stores(loaded, options))
    for warning in (*unreachable_timeouts(loaded), *unset_secrets(loaded)):
        log.warning("check the configuration", mistake=str(warning))
    log.info("serving", url=f"http://{host}:{port}", tenants=list(loaded.policies), data=str(data))
    log_crashes()
    freeze_start_up_objects()  # Before the fork, so that no worker walks or copies them.
    with shared_folder() if workers > 1 else nullcontext() as shared:
        options = replace(options, shared=shared)
        supervise(partial(_worker_app, options, loaded if FORKS else None), address, port, workers)


def _load_checked_config(options: ServeOptions) -> Config:
    config = load_config(options.folder)
    mistakes = config.all_mistakes() or [
        *open_tenants(config, options.host),
        *key_mistakes(config),
        *unset_stores(config),
    ]
    if mistakes:
        raise ConfigError(mistakes)
    return config


def _free_address(host: str, port: int) -> str:
    """Refuse a busy port, which Granian would silently share with the server that is on it."""
    try:
        family, *_, address = min(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM))
        socket.create_server(address, family=family).close()
    except (OSError, UnicodeError) as error:
        reason = getattr(error, "strerror", "that is no host's name").partition(" (")[0]
        raise UsageError(
            f"cannot listen on {host}:{port}: {reason}; choose another --host or --port"
        ) from None
    return str(address[0])


async def _check_stores(config: Config, options: ServeOptions) -> None:
    """Check Redis and the database before any worker starts, to fail with a clear message."""
    if redis_url := secret(config.settings.redis_url_env):
        redis = RedisLink(redis_url)
        try:
            await redis.verify()
        finally:
            await redis.close()
    database = Database(options.data, secret(config.settings.database_url_env))
    try:
        await database.verify()
    finally:
        await database.close()


def _worker_app(options: ServeOptions, at_start: Config | None) -> Litestar:
    """A forked worker begins with what `serve` read, and applies later edits before it serves."""
    return create_app(at_start or _load_checked_config(options), options)
