"""Who may open the console."""

from litestar.exceptions import NotAuthorizedException

from gateway.http.auth import AnyRequest, gateway_of, is_admin, key_of
from gateway.tenants.config.checks import is_loopback
from gateway.tenants.config.settings import secret


def needs_key(request: AnyRequest) -> bool:
    gateway = gateway_of(request)
    return bool(
        gateway.registry.config.settings.admin_key_env
        or not gateway.tenants.keyless
        or not is_loopback(request.app.state.launch.host)
    )


def require_admin(request: AnyRequest) -> None:
    if not is_admin(request):
        raise NotAuthorizedException(_why_not(request), headers={"WWW-Authenticate": "Bearer"})


def _why_not(request: AnyRequest) -> str:
    variable = gateway_of(request).registry.config.settings.admin_key_env
    if not variable:
        return (
            "The console needs an admin key, and none is configured. Add `admin_key_env: "
            "ADMIN_API_KEY` to gateway.yaml, set that variable, and restart the gateway."
        )
    if not secret(variable):
        return (
            "The console needs an admin key. Set the environment variable that `admin_key_env` "
            "names in gateway.yaml, and restart the gateway."
        )
    if key_of(request):
        return "That is not the admin key. A tenant's key does not open the console."
    return "Enter the admin key, which `admin_key_env` names in gateway.yaml."
