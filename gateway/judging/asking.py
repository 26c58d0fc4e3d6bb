"""Puts the questions to the model, within every limit, and stores each grade as it arrives."""

import asyncio
import signal
import sys
import threading
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace

from gateway.environment.terminal import with_progress
from gateway.evaluation.cost import CostCap
from gateway.judging.from_model import Question
from gateway.judging.paid import PaidAnswers
from gateway.storage.errors import StorageUnavailable
from policies.ranker import Tenant
from prompts.grading import TOP_GRADE
from providers.billing.pricing import total_cost
from providers.resilience.calls import CallOptions
from providers.resilience.fallback import FallbackResult
from providers.resilience.managed import ManagedProvider

PIPELINE = "judge"
"""What usage reports call it."""
KEPT_DAYS = 365
CALL_S = 120.0
PAUSE_S = 0.5
PATIENCE_S = 120.0
"""How long a rate limit may hold up every call."""
MAX_FAILURES_IN_A_ROW = 20
MIN_FAILED_QUERIES = 3
"""One query that a content filter stops is no reason to give up on the others."""
INTERRUPTED = "it was interrupted"


@dataclass
class Asking:
    managed: ManagedProvider
    tenant: Tenant
    paid: PaidAnswers
    cost_cap: CostCap
    answered: int = 0
    cost_usd: float | None = 0.0
    failures: Counter[str] = field(default_factory=Counter)
    """How many questions got no grade, by the reason."""
    stopped: str | None = None
    """Why it did not ask them all."""
    _reserved: list[float] = field(default_factory=list)
    _failed_queries: list[str] = field(default_factory=list)
    _throttled_since: float | None = None

    async def ask_all(self, questions: Sequence[Question], concurrency: int) -> None:
        remaining = with_progress(questions, "Labelling")

        async def work() -> None:
            while not self.stopped and (question := next(remaining, None)):
                await self._ask(question)

        with self._stopping_gently():
            await asyncio.gather(*(work() for _ in range(concurrency)))

    async def _ask(self, question: Question) -> None:
        while result := await self._call(question):
            last = result.attempts[-1]
            reason = last.detail or last.outcome
            if result.scores:
                self._throttled_since = None
                self._failed_queries.clear()
                self.answered += 1
                question.answer(grade := round((result.scores.values[0] or 0) * TOP_GRADE))
                return await self._keep(question, grade)
            if last.outcome == "rate_limited" or (
                last.outcome == "breaker_open" and self._throttled_since
            ):
                self._throttled_since = self._throttled_since or time.monotonic()
                if time.monotonic() - self._throttled_since > PATIENCE_S:
                    self._stop(reason)
                await asyncio.sleep(PAUSE_S)
            elif last.outcome in ("budget", "auth", "breaker_open", "skipped"):
                self._stop(reason)
            else:
                self._note_failure(question, reason)
                return await self._keep(question, None)
        return None

    async def _call(self, question: Question) -> FallbackResult | None:
        """None once it has stopped. A call is made only if the most that it can cost is left."""
        cap, price = self.cost_cap, self.managed.settings.known_price()
        most = (price and price.of(self.managed.provider.greatest_usage(question.job))) or 0.0
        while cap.max_cost is not None and not self.stopped:
            if cap.spent + sum(self._reserved) + most <= cap.max_cost:
                break
            if not self._reserved:
                self._stop(f"another call could pass --max-cost {cap.max_cost:g}")
            await asyncio.sleep(0.01)
        if self.stopped:
            return None
        job = replace(question.job, deadline=time.monotonic() + CALL_S)
        self._reserved.append(most)
        result = await self.tenant.services.scorer.score(
            [(self.managed, job)], CallOptions(PIPELINE, self.tenant.budgets)
        )
        self._reserved.remove(most)
        cost = total_cost([attempt.cost_usd for attempt in result.attempts])
        self.cost_usd = total_cost([self.cost_usd, cost])
        cap.spent += cost or 0.0
        return result

    async def _keep(self, question: Question, grade: int | None) -> None:
        try:
            await self.paid.keep(question.digest, grade, KEPT_DAYS)
        except StorageUnavailable as error:  # The grades so far still reach the file.
            self._stop(str(error))

    def _note_failure(self, question: Question, reason: str) -> None:
        self.failures[reason] += 1
        (failed := self._failed_queries).append(question.job.query)
        if len(failed) >= MAX_FAILURES_IN_A_ROW and len(set(failed)) >= MIN_FAILED_QUERIES:
            self._stop(f"{len(failed)} calls in a row gave no grade: {reason}")

    def _stop(self, reason: str) -> None:
        self.stopped = self.stopped or reason

    @contextmanager
    def _stopping_gently(self) -> Iterator[None]:
        """On a signal, finish the calls in flight, as they are paid for. A second one ends them."""
        is_main = threading.current_thread() is threading.main_thread()
        before = {one: signal.getsignal(one) for one in (signal.SIGINT, signal.SIGTERM) if is_main}

        def restore() -> None:
            for number, handler in before.items():
                signal.signal(number, handler)

        def stop(*_: object) -> None:
            self._stop(INTERRUPTED)
            restore()
            with suppress(RuntimeError):  # The signal may have come in the middle of a write.
                print("Finishing the calls that are under way.", file=sys.stderr)

        for number in before:
            signal.signal(number, stop)
        try:
            yield
        finally:
            restore()
