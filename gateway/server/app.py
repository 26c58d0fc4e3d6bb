"""Assembles the Litestar application, and gives each route the parts that it uses."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from litestar import Litestar
from litestar.handlers import HTTPRouteHandler

from gateway.admission.scheduler import Scheduler
from gateway.admission.task_timing import timing_tasks
from gateway.console.access import ConsoleAccess
from gateway.console.context import Console
from gateway.console.page import console_router
from gateway.console.routes import console_api
from gateway.environment.gc_tuning import freeze_start_up_objects
from gateway.http.compat.info import info_route
from gateway.http.compat.routes import rerank_route
from gateway.http.database_calls import DatabaseCalls
from gateway.http.docs.routes import docs_routes
from gateway.http.middleware import GatewayMiddleware
from gateway.http.responses import error_response
from gateway.http.routes.expand import expand_route
from gateway.http.routes.experiments import experiment_routes
from gateway.http.routes.feedback import erase_route, feedback_route
from gateway.http.routes.health import liveness, readiness_route
from gateway.http.routes.merchandising import merchandising_routes
from gateway.http.routes.metrics import metrics_route
from gateway.http.routes.prepare import prepare_route
from gateway.http.routes.rank import rank_route
from gateway.http.routes.usage import usage_route
from gateway.runtime import Gateway
from gateway.telemetry.conditions import ConditionRecorder
from gateway.telemetry.monitor import Monitor
from gateway.telemetry.tracing import open_spans
from gateway.tenants.config.loading import Config
from gateway.tenants.reloader import Reloader


@dataclass(frozen=True)
class ServeOptions:
    """The options of `serve` that a worker needs."""

    folder: Path | None
    data: Path
    host: str = "127.0.0.1"
    workers: int = 1
    shared: Path | None = None
    """The folder through which several workers share their metrics and page orders."""


def create_app(config: Config, options: ServeOptions) -> Litestar:
    gateway = Gateway(config, options.data, options.workers, options.shared)
    monitor = Monitor(
        gateway.metrics, gateway.registry, gateway.request_log, gateway.ledger, gateway.redis
    )
    conditions = ConditionRecorder(
        gateway.database, gateway.outcomes, gateway.registry, gateway.request_log
    )
    scheduler = Scheduler()

    @asynccontextmanager
    async def lifespan(app: Litestar) -> AsyncIterator[None]:
        async with gateway, open_spans() as spans:
            app.asgi_handler = GatewayMiddleware(
                app.asgi_handler,
                gateway.tenants,
                scheduler,
                gateway.metrics,
                gateway.outcomes,
                spans,
            )
            background = [monitor.run(), _tune_gc_when_started(gateway)]
            if options.folder:
                reloader = Reloader(gateway.registry, options.folder)
                await reloader.catch_up()
                background.append(reloader.run())
            tasks = [asyncio.create_task(job) for job in background]
            await conditions.start()
            try:
                with timing_tasks(scheduler):
                    yield
            finally:
                for task in tasks:
                    task.cancel()
                await conditions.close()

    api = _api(gateway, monitor, options.host)
    access = ConsoleAccess(gateway.tenants, options.host)
    console = console_api(Console(gateway, monitor, access, options.folder, options.data))
    return Litestar(
        [*api, *docs_routes(api), console_router(access, console)],
        lifespan=[lifespan],
        exception_handlers={Exception: error_response},
        openapi_config=None,
        logging_config=None,
    )


def _api(gateway: Gateway, monitor: Monitor, host: str) -> list[HTTPRouteHandler]:
    """The routes that /docs describes, in its order."""
    rate_limits = gateway.rate_limits
    report_calls = DatabaseCalls("reports", rate_limits)
    return [
        rank_route(gateway.service, rate_limits),
        rerank_route(gateway.service, rate_limits),
        prepare_route(rate_limits),
        expand_route(rate_limits),
        feedback_route(gateway.feedback, rate_limits),
        erase_route(gateway.database, DatabaseCalls("erasures", rate_limits)),
        usage_route(gateway.ledger, report_calls),
        *experiment_routes(gateway.tenants, gateway.reports, report_calls),
        *merchandising_routes(
            gateway.publisher, gateway.tenants, host, DatabaseCalls("publications", None)
        ),
        info_route(),
        liveness,
        readiness_route(gateway.registry),
        metrics_route(monitor.scrape, gateway.tenants, host),
    ]


async def _tune_gc_when_started(gateway: Gateway) -> None:
    await gateway.registry.start()  # Providers import their libraries as they start.
    freeze_start_up_objects()
