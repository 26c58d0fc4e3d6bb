"""Who may open the console."""

from dataclasses import dataclass

from litestar.exceptions import PermissionDeniedException

from gateway.http.auth import AnyRequest, has_no_keys, refuse_other_sites, unauthorized
from gateway.tenants.config.settings import secret
from gateway.tenants.directory import TenantDirectory


@dataclass(frozen=True)
class ConsoleAccess:
    tenants: TenantDirectory
    host: str

    def needs_key(self) -> bool:
        return not has_no_keys(self.tenants, self.host)

    def check(self, request: AnyRequest) -> None:
        """An editor gets past this only with no `?tenant=` but its own."""
        if not self.needs_key():
            refuse_other_sites(request)
        elif editor := request.user.editor:
            if set(request.query_params.getall("tenant", [])) - {editor.tenant}:
                raise PermissionDeniedException(f'This key opens only tenant "{editor.tenant}".')
        elif not request.user.is_admin:
            raise unauthorized(_explain_refusal(self.tenants, request.user.key))


def _explain_refusal(tenants: TenantDirectory, key: str) -> str:
    if tenants.editor_keys_env:
        problem = "That key does not open the console. " if key else ""
        return f"{problem}Enter your editor's key, or the admin key."
    variable = tenants.admin_key_env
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
