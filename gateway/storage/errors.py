"""How storage fails. The messages hold no password and no stored value."""


class StorageUnavailable(Exception):
    """The database is down or slow. A write that timed out may still have been committed."""


class StorageMisconfigured(StorageUnavailable):
    """Waiting will not help, so start-up stops."""


class StorageRefused(StorageUnavailable):
    """The URL's options, password or rights are wrong. Only `serve`'s own start stops for this:
    a running gateway, and a worker that it replaces, go on ranking as in an outage."""
