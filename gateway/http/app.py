"""The Litestar application."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from litestar import Litestar

from gateway.config.loading import Config
from gateway.http.compat.routes import rerank
from gateway.http.docs.routes import documenting
from gateway.http.errors import error_response
from gateway.http.experiments import experiment
from gateway.http.feedback import erase, feedback
from gateway.http.health import liveness, readiness
from gateway.http.metrics import metrics, observed
from gateway.http.rank import rank
from gateway.http.usage import usage
from gateway.runtime import Gateway
from gateway.telemetry.monitor import Monitor
from gateway.telemetry.tracing import open_spans

ROUTES = [
    rank,
    rerank,
    feedback,
    erase,
    usage,
    experiment,
    liveness,
    readiness,
    metrics,
]


@dataclass(frozen=True)
class Launch:
    """What `serve` was told."""

    folder: Path | None
    data: Path
    host: str = "127.0.0.1"
    workers: int = 1
    board: Path | None = None
    """The folder through which several workers share their metrics."""


def create_app(config: Config, launch: Launch) -> Litestar:
    @asynccontextmanager
    async def running(app: Litestar) -> AsyncIterator[None]:
        async with Gateway(config, launch.data, launch.workers) as gateway, open_spans() as spans:
            app.state.spans = spans
            app.state.gateway, app.state.launch = gateway, launch
            app.state.monitor = Monitor(gateway, launch.board)
            monitoring = asyncio.create_task(app.state.monitor.run())
            reloading = launch.folder and asyncio.create_task(
                gateway.roster.follow(launch.folder, launch.host)
            )
            try:
                yield
            finally:
                monitoring.cancel()
                if reloading:
                    reloading.cancel()

    app = Litestar(
        [*ROUTES, *documenting(ROUTES)],
        lifespan=[running],
        exception_handlers={Exception: error_response},
        openapi_config=None,
        logging_config=None,
    )
    app.asgi_handler = observed(app.asgi_handler)
    return app
