"""How storage fails. The messages hold no password and no stored value."""


class StorageUnavailable(Exception):
    """The database is down or slow. A write that timed out may still have been committed."""


class StorageMisconfigured(StorageUnavailable):
    """Waiting will not help, so start-up stops."""
