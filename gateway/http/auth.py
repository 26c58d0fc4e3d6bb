"""Who is calling, and whether they may."""

import math
import re
from typing import Any

from litestar import Request
from litestar.exceptions import (
    NotAuthorizedException,
    PermissionDeniedException,
    TooManyRequestsException,
)
from litestar.types import Scope

from gateway.runtime import Gateway
from gateway.tenants.config.checks import is_loopback
from policies.ranker import Tenant

AnyRequest = Request[Any, Any, Any]


def gateway_of(request: AnyRequest) -> Gateway:
    gateway: Gateway = request.app.state["gateway"]
    return gateway


def header_of(request: AnyRequest, name: bytes) -> str:
    return header_in(request.scope, name)


def header_in(scope: Scope, name: bytes) -> str:
    """By its name in lower case; empty if it is absent. `request.headers` would decode them all."""
    for sent, value in scope["headers"]:
        if sent == name:
            return value.decode("latin-1")
    return ""


def key_of(request: AnyRequest) -> str:
    return key_in(request.scope)


def key_in(scope: Scope) -> str:
    """Some clients send the key with no `Bearer` before it."""
    header = header_in(scope, b"authorization")
    return (header[7:] if header[:7].lower() == "bearer " else header).strip()


def tenant_of(request: AnyRequest) -> Tenant:
    key, tenants = key_of(request), gateway_of(request).tenants
    if tenants.keyless and is_browser(request):
        refuse_other_sites(request)
    if tenant := tenants.with_key(key):
        return tenant
    problem = "This key is no tenant's" if key else "The key is missing"
    raise NotAuthorizedException(
        f"{problem}; send a tenant's key as `Authorization: Bearer KEY`.",
        headers={"WWW-Authenticate": "Bearer"},
    )


def is_browser(request: AnyRequest) -> bool:
    """A GET under a rebound name has only `Accept-Language` to tell by.

    Node's fetch sends that too, but with a lone `Sec-Fetch-Mode`, which no page can forge.
    """
    names = {name for name, _ in request.scope["headers"]}
    return (
        b"origin" in names
        or b"sec-fetch-site" in names
        or (b"accept-language" in names and b"sec-fetch-mode" not in names)
    )


def refuse_other_hosts(request: AnyRequest) -> None:
    """Any site can point its own name at 127.0.0.1, and so become the same origin."""
    if not is_loopback(re.sub(r":\d+$", "", request.headers.get("host", "")).lower()):
        raise PermissionDeniedException(
            "Without keys, a browser is served only at localhost or 127.0.0.1; "
            "use that address, or configure keys."
        )


def refuse_other_sites(request: AnyRequest) -> None:
    """Where no key is needed, every page that is open in the user's browser could call."""
    refuse_other_hosts(request)
    headers = request.headers
    origin = headers.get("origin")
    if headers.get("sec-fetch-site", "none") not in ("none", "same-origin") or (
        origin is not None and origin.partition("://")[2] != headers["host"]
    ):
        raise PermissionDeniedException(
            "Without keys, other sites' pages may not call the gateway; call it from your backend."
        )


def is_admin(request: AnyRequest) -> bool:
    return gateway_of(request).tenants.is_admin(key_of(request))


async def admitted_tenant(request: AnyRequest) -> Tenant:
    """The caller, with this request counted against its rate limit."""
    tenant = tenant_of(request)
    if tenant.policy.rate_limit:
        await count_against_rate_limit(request, tenant)
    return tenant


async def count_against_rate_limit(request: AnyRequest, tenant: Tenant, kind: str = "") -> None:
    """Searches have no `kind`. Each other kind is counted apart, so that it uses up no search."""
    scope = f"{kind or 'tenant'}:{tenant.name}"
    if (rate := tenant.policy.rate_limit) and (
        wait_s := await gateway_of(request).rate_limits.take(scope, rate)
    ):
        raise TooManyRequestsException(
            f"The tenant's rate_limit of {rate} is reached; wait, or raise it in the policy.",
            headers={"Retry-After": str(math.ceil(wait_s))},
        )
