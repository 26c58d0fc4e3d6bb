"""The Litestar application."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from litestar import Litestar

from gateway.admission.scheduler import Scheduler
from gateway.admission.task_timing import timing_tasks
from gateway.console.routes import console
from gateway.environment.gc_tuning import exempt_start_up
from gateway.http.compat.routes import rerank
from gateway.http.docs.routes import docs_routes
from gateway.http.errors import error_response
from gateway.http.middleware import GatewayMiddleware
from gateway.http.monitor import Monitor
from gateway.http.routes.expand import expand
from gateway.http.routes.experiments import experiment
from gateway.http.routes.feedback import erase, feedback
from gateway.http.routes.health import liveness, readiness
from gateway.http.routes.metrics import metrics
from gateway.http.routes.rank import rank
from gateway.http.routes.usage import usage
from gateway.runtime import Gateway
from gateway.telemetry.tracing import open_spans
from gateway.tenants.config.loading import Config
from gateway.tenants.reloader import Reloader

ROUTES = [
    rank,
    rerank,
    expand,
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
    """The folder through which several workers share their metrics and page orders."""


def create_app(config: Config, launch: Launch) -> Litestar:
    scheduler = Scheduler()

    @asynccontextmanager
    async def running(app: Litestar) -> AsyncIterator[None]:
        async with (
            Gateway(config, launch.data, launch.workers, launch.board) as gateway,
            open_spans() as spans,
        ):
            app.state.spans = spans
            app.state.gateway, app.state.launch = gateway, launch
            app.state.monitor = Monitor(gateway, launch.board)
            background = [app.state.monitor.run(), _settle_in(gateway)]
            if launch.folder:
                reloader = Reloader(gateway.registry, launch.folder)
                await reloader.catch_up()
                background.append(reloader.run())
            tasks = [asyncio.create_task(job) for job in background]
            try:
                with timing_tasks(scheduler):
                    yield
            finally:
                for task in tasks:
                    task.cancel()

    app = Litestar(
        [*ROUTES, *docs_routes(ROUTES), console],
        lifespan=[running],
        exception_handlers={Exception: error_response},
        openapi_config=None,
        logging_config=None,
    )
    app.asgi_handler = GatewayMiddleware(app.asgi_handler, app.state, scheduler)
    return app


async def _settle_in(gateway: Gateway) -> None:
    await gateway.registry.start()  # Providers import their libraries as they start.
    exempt_start_up()
