"""A provider in service: its start-up, and the stack of wrappers through which it is called."""

import asyncio
import copy
import math
import time
from collections.abc import Sequence

import structlog

from providers.base import Job, Provider, Scores, Vectors
from providers.billing.limits import Ledger, RateLimiter
from providers.errors import CallWithheld, LanguageUnsupported, ProviderError, ProviderTimeout
from providers.resilience.batching import Batched
from providers.resilience.breaker import Breaker, BreakerGate
from providers.resilience.cache import Cached
from providers.resilience.calls import Attempt, CallState, Scorer
from providers.resilience.hedging import Hedged
from providers.resilience.limits import CallLimiter
from providers.resilience.metering import Metered, RemoteMetered, as_provider_error
from providers.resilience.retry import Retried
from providers.resilience.singleflight import SingleFlight
from providers.resilience.timing import AverageLatency
from providers.settings import ProviderSettings, RemoteSettings, is_same_model

log = structlog.get_logger()

RESTART_AFTER_S = 10.0
NOT_CACHED = "it costs money, and its scores are not in the cache"


class _Withheld:
    async def score(self, job: Job, call: CallState) -> Scores:
        raise CallWithheld(NOT_CACHED)


class ManagedProvider:
    def __init__(
        self,
        name: str,
        settings: ProviderSettings,
        provider: Provider,
        ledger: Ledger,
        limiter: RateLimiter,
    ) -> None:
        self.name = name
        self.settings = settings
        self.provider = provider
        self.remote = settings.remote
        self.fingerprint = settings.fingerprint()
        self.breaker = Breaker()
        self.ready = False
        self.start_failure: str | None = None
        self._timeout_s = (settings.timeout_ms or math.inf) / 1000
        self._tenants: set[str] = set()
        self._latency = AverageLatency()
        self._tried_to_start = asyncio.Event()
        self._starting: asyncio.Task[None] | None = None
        self.scorer = self._stack(ledger, limiter)

    def _stack(self, ledger: Ledger, limiter: RateLimiter) -> Scorer:
        """Wrap the provider, from the inside out. A job passes through in the opposite order."""
        name, settings, provider, latency = self.name, self.settings, self.provider, self._latency
        scorer: Scorer
        if isinstance(settings, RemoteSettings):
            size = provider.max_concurrency or settings.max_concurrency
            limits = CallLimiter(name, size, settings.rate_limit, limiter, self._tenants)
            scorer = RemoteMetered(name, settings, provider, ledger, limits, latency)
            if settings.hedge_after_ms:
                scorer = Hedged(scorer, settings.hedge_after_ms / 1000)
            if settings.retries:
                scorer = Retried(scorer, settings.retries, latency)
            scorer = Batched(scorer, provider)
            scorer = BreakerGate(scorer, name, self._timeout_s, latency, self.breaker)
        else:
            scorer = Batched(Metered(name, settings, provider), provider)
        scorer = SingleFlight(scorer, remote=self.remote)
        return Cached(scorer, provider, self.fingerprint)

    def cached_only(self) -> "ManagedProvider":
        """A copy that answers from the cache, and withholds every call."""
        view = copy.copy(self)
        view.scorer = Cached(_Withheld(), self.provider, self.fingerprint)
        return view

    def add_tenant(self, tenant: str) -> None:
        """Note that a tenant's policy names it, so that a share of its limits is kept free."""
        self._tenants.add(tenant)

    async def start(self) -> None:
        """Wait for the first try at starting. If it failed, tries go on in the background."""
        self._starting = self._starting or asyncio.create_task(self._keep_starting())
        await self._tried_to_start.wait()

    async def _keep_starting(self) -> None:
        while True:
            try:
                await self.provider.start()
            except Exception as error:
                known = isinstance(error, ProviderError)
                self.start_failure = str(error) if known else type(error).__name__
                log.error(
                    "provider failed to start",
                    provider=self.name,
                    reason=self.start_failure,
                    exc_info=not known,
                )
            else:
                self.ready, self.start_failure = True, None
                return
            finally:
                self._tried_to_start.set()
            await asyncio.sleep(RESTART_AFTER_S)

    async def close(self) -> None:
        if self._starting:
            self._starting.cancel()
        await self.provider.close()

    def skip_reason(self, private: bool) -> str | None:
        """Why a request may not be sent to it, if it may not."""
        if not self.settings.enabled:
            return "disabled in gateway.yaml"
        return "the request is private" if private and self.remote else None

    async def admit(self, private: bool, deadline: float) -> None:
        """Wait until it has started. Raises `ProviderError` if the request cannot use it."""
        if reason := self.skip_reason(private):
            raise CallWithheld(reason)
        if self.ready:
            return
        try:
            async with asyncio.timeout(deadline - time.monotonic()):
                await self.start()
        except TimeoutError:
            raise ProviderTimeout("still starting") from None
        if self.start_failure is not None:
            raise ProviderError(f"could not start: {self.start_failure}")

    def could_score(self, job: Job, private: bool) -> bool:
        """False if it is already known that it would not be called for this job."""
        if self.skip_reason(private) or self.start_failure:
            return False
        try:
            if self.ready:
                self.provider.for_text(job.sample)
        except LanguageUnsupported:
            return False
        return True

    def expected_seconds(self, job: Job) -> float | None:
        predicted = self.provider.predict_seconds(job) if self.ready else None
        return self._latency.seconds if predicted is None else predicted

    async def embed(
        self, texts: Sequence[str], job: Job, private: bool, model: str | None
    ) -> "tuple[Vectors | None, Attempt]":
        """A unit vector for each text, or None, with the attempt that says what happened.

        `job` gives the tenant, the deadline and the sample of text that chooses the model.
        """
        attempt = Attempt(self.name)
        try:
            await self.admit(private, job.deadline)
            embedder = self.provider.for_text(job.sample)
            if model and not is_same_model(model, embedder.model):
                raise LanguageUnsupported(f"the model {model} is not the one for this text")
            async with asyncio.timeout(min(job.deadline - time.monotonic(), self._timeout_s)):
                vectors = await embedder.embed(texts, tenant=job.tenant, background=job.background)
        except TimeoutError:
            return None, attempt.fail(ProviderTimeout("out of time"))
        except Exception as error:
            return None, attempt.fail(as_provider_error(self.name, error))
        return vectors, attempt.end("ok")
