"""The parts of aiocache that the memory cache needs, imported without Redis's client.

aiocache imports that client wherever it is installed, which adds 0.1 s to every start. Its Redis
backend can still be imported by name, as a gateway that uses Redis does.
"""

import sys

_hidden = "redis" not in sys.modules
if _hidden:
    sys.modules["redis"] = None  # type: ignore[assignment]  # Importing it raises ImportError.
try:
    from aiocache.base import BaseCache
    from aiocache.serializers import NullSerializer
finally:
    if _hidden:
        del sys.modules["redis"]

__all__ = ["BaseCache", "NullSerializer"]
