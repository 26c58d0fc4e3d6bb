"""Who may open the console."""

from dataclasses import dataclass

from gateway.http.auth import AnyRequest, refuse_other_sites, unauthorized
from gateway.tenants.config.checks import is_loopback
from gateway.tenants.config.settings import secret
from gateway.tenants.directory import TenantDirectory


@dataclass(frozen=True)
class ConsoleAccess:
    tenants: TenantDirectory
    host: str

    def needs_key(self) -> bool:
        tenants = self.tenants
        return bool(tenants.admin_key_env or not tenants.keyless or not is_loopback(self.host))

    def check(self, request: AnyRequest) -> None:
        if not self.needs_key():
            refuse_other_sites(request)
        elif not request.user.is_admin:
            raise unauthorized(_explain_refusal(self.tenants.admin_key_env, request.user.key))


def _explain_refusal(variable: str | None, key: str) -> str:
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
    if key:
        return "That is not the admin key. A tenant's key does not open the console."
    return "Enter the admin key, which `admin_key_env` names in gateway.yaml."
