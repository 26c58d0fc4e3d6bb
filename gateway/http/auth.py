"""Authentication by key, rate limits, and the checks that protect a gateway without keys."""

import math
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from litestar import Request
from litestar.exceptions import (
    NotAuthorizedException,
    NotFoundException,
    PermissionDeniedException,
    TooManyRequestsException,
)
from litestar.types import Scope

from gateway.quotas.rate_limits import RateLimits
from gateway.tenants.config.checks import is_loopback
from gateway.tenants.directory import Editor, TenantDirectory
from policies.config.references import unknown
from policies.errors import BadRequest
from policies.ranker import Tenant

AnyRequest = Request[Any, Any, Any]


class Caller(NamedTuple):
    key: str
    tenant: Tenant | None
    is_admin: bool
    keyless: bool
    """Whether `tenant` is one that needs no key."""
    editor: Editor | None = None


def authenticate(scope: Scope, tenants: TenantDirectory) -> Caller:
    """Look up the key, once for each request. Handlers get the result as `request.user`."""
    header = get_header(scope, b"authorization")
    # Some clients send the key with no `Bearer` before it.
    key = (header[7:] if header[:7].lower() == "bearer " else header).strip()
    tenant, keyless = tenants.with_key(key), tenants.keyless is not None
    is_admin, editor = False, None
    if keyless or not tenant:
        is_admin, editor = tenants.is_admin(key), tenants.editor_with(key)
    scope["user"] = caller = Caller(key, tenant, is_admin, keyless, editor)
    return caller


def get_header(scope: Scope, name: bytes) -> str:
    """Find a header by its lower-case name, or return "". `request.headers` decodes them all."""
    for sent, value in scope["headers"]:
        if sent == name:
            return value.decode("latin-1")
    return ""


def unauthorized(message: str) -> NotAuthorizedException:
    return NotAuthorizedException(message, headers={"WWW-Authenticate": "Bearer"})


def require_tenant(request: AnyRequest) -> Tenant:
    caller: Caller = request.user
    if caller.keyless and is_browser(request):
        refuse_other_sites(request)
    if caller.tenant:
        return caller.tenant
    problem = "This key is no tenant's" if caller.key else "The key is missing"
    if caller.editor:
        problem = "An editor's key opens only the console and /v1/merchandising"
    raise unauthorized(f"{problem}; send a tenant's key as `Authorization: Bearer KEY`.")


def choose_tenant(visible: Mapping[str, Tenant], asked_for: str | None) -> Tenant:
    if not asked_for and len(visible) > 1:
        raise BadRequest(f"tenant: add ?tenant=, with one of {', '.join(visible)}")
    name = asked_for or next(iter(visible))
    if name not in visible:
        raise NotFoundException(unknown("tenant", name, visible))
    return visible[name]


def has_no_keys(tenants: TenantDirectory, host: str) -> bool:
    """Whether the gateway has no key of any kind, and only this machine can reach it."""
    has_keys = tenants.admin_key_env or tenants.has_had_editors or not tenants.keyless
    return not has_keys and is_loopback(host)


async def check_rate_limit(rate_limits: RateLimits, tenant: Tenant, kind: str = "tenant") -> None:
    """Count a search, or refuse it with 429. Each other `kind` of request is counted apart."""
    rate = tenant.policy.rate_limit
    if rate and (wait_s := await rate_limits.take(f"{kind}:{tenant.name}", rate)):
        raise TooManyRequestsException(
            f"The tenant's rate_limit of {rate} is reached; wait, or raise it in the policy.",
            headers={"Retry-After": str(math.ceil(wait_s))},
        )


def is_browser(request: AnyRequest) -> bool:
    """Tell a browser from a backend by the headers that it adds.

    After DNS rebinding, a browser's GET has no `Origin` or `Sec-Fetch-*`, only `Accept-Language`.
    Node's fetch sends that too, but with a lone `Sec-Fetch-Mode`, which no page can forge.
    """
    names = {name for name, _ in request.scope["headers"]}
    return (
        b"origin" in names
        or b"sec-fetch-site" in names
        or (b"accept-language" in names and b"sec-fetch-mode" not in names)
    )


def refuse_other_hosts(request: AnyRequest) -> None:
    """Stop DNS rebinding, where a site points its name at 127.0.0.1 to become the same origin."""
    if not is_loopback(re.sub(r":\d+$", "", request.headers.get("host", "")).lower()):
        raise PermissionDeniedException(
            "Without keys, a browser is served only at localhost or 127.0.0.1; "
            "use that address, or configure keys."
        )


def refuse_other_sites(request: AnyRequest) -> None:
    """Stop cross-site request forgery: without keys, any page in the user's browser could call."""
    refuse_other_hosts(request)
    headers = request.headers
    origin = headers.get("origin")
    if headers.get("sec-fetch-site", "none") not in ("none", "same-origin") or (
        origin is not None and origin.partition("://")[2] != headers["host"]
    ):
        raise PermissionDeniedException(
            "Without keys, other sites' pages may not call the gateway; call it from your backend."
        )
