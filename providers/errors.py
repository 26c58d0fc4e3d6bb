"""The ways in which a provider can fail, whatever its vendor calls them."""

from typing import ClassVar, Literal

from providers.billing.pricing import Usage

Outcome = Literal[
    "ok",
    "cached",
    "partial",
    "timeout",
    "cancelled",
    "rate_limited",
    "auth",
    "error",
    "invalid",
    "breaker_open",
    "budget",
    "skipped",
]


class ProviderError(Exception):
    """A failure after which the next provider is tried.

    Its message is logged and shown to the tenant, so it holds no key and no upstream's text.
    """

    outcome: ClassVar[Outcome] = "error"
    retryable: ClassVar[bool] = False
    unhealthy: ClassVar[bool] = True
    """Whether other requests would probably fail too, so that the breaker should count it."""
    tenant_may_cause: ClassVar[bool] = False
    """Whether one tenant's input or traffic can cause it, so that others are not blamed."""

    def __init__(
        self,
        message: str,
        *,
        retry_after_s: float | None = None,
        billed: bool = False,
        usage: Usage | None = None,
        limit_of: str | None = None,
    ) -> None:
        super().__init__(message)
        self.limit_of = limit_of
        """The scope whose budget or cap in the gateway refused the call, if one did."""
        self.retry_after_s = retry_after_s
        self.usage = usage
        self.billed = billed or usage is not None
        """Whether the vendor has probably done the work, and charges for it."""


class ProviderUnavailable(ProviderError):
    """A server error or a broken connection."""

    retryable = True


class ProviderTimeout(ProviderError):
    outcome = "timeout"
    retryable = True
    tenant_may_cause = True


class AttemptTimeout(ProviderTimeout):
    """The gateway stopped waiting for one call, as opposed to the vendor reporting a timeout."""


class ProviderRateLimited(ProviderError):
    outcome = "rate_limited"
    retryable = True
    tenant_may_cause = True


class ProviderAuthError(ProviderError):
    """The key is missing or wrong, or its account is out of credit."""

    outcome = "auth"


class InvalidProviderResponse(ProviderError):
    outcome = "invalid"


class RequestRejected(ProviderError):
    """The provider works, and will not take this particular input."""

    unhealthy = False


class UnexplainedRejection(RequestRejected):
    """A 400 with no known cause. A long run of them means that no request can succeed."""

    unhealthy = True
    tenant_may_cause = True


class CallWithheld(ProviderError):
    """The gateway chose not to make the call."""

    outcome: ClassVar[Outcome] = "skipped"
    unhealthy = False


class LanguageUnsupported(CallWithheld):
    """The provider has no model at hand that reads this text. The caller is warned."""


class BreakerOpen(CallWithheld):
    outcome = "breaker_open"


class OverBudget(CallWithheld):
    outcome = "budget"


class OverRateLimit(CallWithheld):
    outcome = "rate_limited"
    retryable = True
