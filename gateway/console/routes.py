"""The calls that the console's pages make, under `/console/api`."""

from litestar import Router

from gateway.console.context import Console
from gateway.console.pages import merchandising, playground, quality, rating, shell, traffic
from gateway.http.auth import AnyRequest

PAGES = (shell, playground, merchandising, traffic, quality, rating)


def console_api(console: Console) -> Router:
    async def check_access(request: AnyRequest) -> None:
        console.access.check(request)

    handlers = [handler for page in PAGES for handler in page.routes(console)]
    return Router("/api", route_handlers=handlers, before_request=check_access)
