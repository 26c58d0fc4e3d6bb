"""Who is calling, and whether they may."""

import math
from typing import Any

from litestar import Request
from litestar.exceptions import NotAuthorizedException, TooManyRequestsException

from gateway.runtime import Gateway
from gateway.tenants import Tenant

AnyRequest = Request[Any, Any, Any]


def gateway_of(request: AnyRequest) -> Gateway:
    gateway: Gateway = request.app.state.gateway
    return gateway


def key_of(request: AnyRequest) -> str:
    """Some clients send the key with no `Bearer` before it."""
    header = request.headers.get("authorization", "")
    return (header[7:] if header[:7].lower() == "bearer " else header).strip()


def tenant_of(request: AnyRequest) -> Tenant:
    key = key_of(request)
    if tenant := gateway_of(request).tenants.with_key(key):
        return tenant
    problem = "This key is no tenant's" if key else "The key is missing"
    raise NotAuthorizedException(
        f"{problem}; send a tenant's key as `Authorization: Bearer KEY`.",
        headers={"WWW-Authenticate": "Bearer"},
    )


def is_admin(request: AnyRequest) -> bool:
    return gateway_of(request).tenants.is_admin(key_of(request))


async def admitted_tenant(request: AnyRequest) -> Tenant:
    """The caller, with this request counted against its rate limit."""
    tenant = tenant_of(request)
    if (rate := tenant.policy.rate_limit) and (
        wait_s := await gateway_of(request).rate_limits.take(f"tenant:{tenant.name}", rate)
    ):
        raise TooManyRequestsException(
            f"The tenant's rate_limit of {rate} is reached; wait, or raise it in the policy.",
            headers={"Retry-After": str(math.ceil(wait_s))},
        )
    return tenant
