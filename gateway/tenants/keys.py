"""Which changes of keys a reload may make: no key has two owners, and no tenant loses its last."""

from collections.abc import Mapping

from gateway.tenants.config.checks import ADD_A_KEY, editors_key, no_keys, shared_key, unset_key
from gateway.tenants.config.settings import KeyVariables
from gateway.tenants.directory import TenantDirectory, keys_in


def refused_keys(
    wanted: Mapping[str, KeyVariables], leaving: set[str], tenants: TenantDirectory
) -> dict[str, str]:
    """The tenants whose new keys are refused, each with the reason.

    A tenant that holds a key keeps it against any other, so only the newcomer is refused.
    """
    refused = {
        name: reason for name in wanted if (reason := _lack_of_keys(name, wanted, leaving, tenants))
    }
    # A refused tenant keeps its old keys, which another may have counted on.
    while found := _shared(
        {name: keys for name, keys in wanted.items() if name not in refused}, leaving, tenants
    ):
        refused |= found
    return refused


def editor_keys_refusal(
    name: str, wanted: Mapping[str, str], search_keys: KeyVariables, tenants: TenantDirectory
) -> str | None:
    """Why a tenant's editors cannot have these keys, if one of them is somebody else's."""
    own, labels = keys_in(search_keys), dict[str, str]()
    for label, variable in wanted.items():
        for key in keys_in([variable]):
            if tenants.is_admin(key):
                return shared_key(variable, None)
            if key in own:
                return shared_key(variable, name)
            if (owner := tenants.owner_of(key)) not in (None, name):
                return shared_key(variable, owner)
            if (editor := tenants.editor_with(key)) and editor.tenant != name:
                return editors_key(variable, editor.tenant)
            if labels.setdefault(key, label) != label:
                return editors_key(variable, name)
    return None


def keys_left(held: KeyVariables, wanted: KeyVariables) -> KeyVariables:
    """The keys kept when new ones are refused. Removals still apply, unless none would be left."""
    left = tuple(variable for variable in held if variable in wanted)
    return left if keys_in(left) else held


def _lack_of_keys(
    name: str, wanted: Mapping[str, KeyVariables], leaving: set[str], tenants: TenantDirectory
) -> str | None:
    keys, keyless = wanted[name], tenants.keyless
    if keys and not keys_in(keys):
        return unset_key(keys[0])
    if keyless is None:
        if keys:
            return None
        if name in tenants.by_name:
            return f"a reload never removes a tenant's last key; {ADD_A_KEY}, or delete its file"
        return no_keys(name, "cannot join a gateway that has keys")
    if name == keyless.name:
        return None
    if not keys:  # It can only be the keyless tenant under a new name.
        is_alone = keyless.name in leaving and len(wanted) == 1
        return None if is_alone else no_keys(name, "must be the only tenant")
    if keyless.name in leaving:
        return None
    return no_keys(keyless.name, "must be the only tenant")


def _shared(
    wanted: Mapping[str, KeyVariables], leaving: set[str], tenants: TenantDirectory
) -> dict[str, str]:
    refused, claimed = {}, dict[str, str]()
    for name, variables in wanted.items():
        for key, variable in keys_in(variables).items():
            holder = tenants.owner_of(key) or ""
            if holder in leaving or (holder in wanted and key not in keys_in(wanted[holder])):
                holder = ""
            if tenants.is_admin(key):
                refused[name] = shared_key(variable, None)
            elif (editor := tenants.editor_with(key)) and editor.tenant != name:
                refused[name] = editors_key(variable, editor.tenant)
            elif (owner := holder or claimed.setdefault(key, name)) != name:
                refused[name] = shared_key(variable, owner)
    return refused
