"""The address of a product's picture, if the policy allows its host."""

from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit

from policies.items.fields import lookup
from policies.source import Pictures

MAX_ADDRESS_LENGTH = 2000
_DEFAULT_PORTS = {"http": 80, "https": 443}


def picture_of(fields: Mapping[str, Any], pictures: Pictures | None) -> str | None:
    """An address without a host, such as `/img/1.jpg`, is taken to be at the first host."""
    if not pictures or not pictures.hosts:
        return None
    for name in pictures.field:
        address = _first_address(lookup(fields, name))
        if address.startswith("//"):
            address = f"https:{address}"
        elif address and ":" not in address.partition("/")[0] and "*" not in pictures.hosts[0]:
            address = f"{pictures.hosts[0]}/{address.lstrip('/')}"
        if any(_is_at(address, host) for host in pictures.hosts):
            return address
    return None


def _first_address(value: object) -> str:
    if isinstance(value, list) and value:
        value = value[0]
    if isinstance(value, dict):
        value = value.get("url") or value.get("src")
    return value.strip() if isinstance(value, str) and len(value) <= MAX_ADDRESS_LENGTH else ""


def _is_at(address: str, host: str) -> bool:
    """Browsers read a backslash as a slash, so an address that has one is refused."""
    try:
        found, allowed = urlsplit(address), urlsplit(host)
        ports = {one.port or _DEFAULT_PORTS.get(one.scheme) for one in (found, allowed)}
    except ValueError:
        return False
    if found.scheme != allowed.scheme or len(ports) > 1 or {"@", "\\"} & set(found.netloc):
        return False
    name, pattern = found.hostname or "", allowed.hostname or ""
    return name.endswith(pattern[1:]) if pattern.startswith("*.") else name == pattern
