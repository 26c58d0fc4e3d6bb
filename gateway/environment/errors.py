"""The error with which a command stops."""


class UsageError(Exception):
    """A command cannot do as it was asked. It prints the message, which names the fix; exit 1."""
