"""Fair queueing of the event loop's time between tenants.

asyncio runs whatever is ready, so an overloaded loop makes every step of every request late. The
scheduler starts only a few requests in each iteration of the loop, and resumes one piece of long
work. Iterations stay short, and the backlog waits here, where it can be measured and shed.
"""

import asyncio
import gc
import math
import time
from collections import deque
from collections.abc import Hashable
from contextvars import Context
from operator import attrgetter

from gateway.admission.queue import RequestQueue
from providers.scheduling.yielding import TURN_S

STARTS_PER_ITERATION = 2
MAX_WAITING = 2048
"""Requests in all queues. The server buffers the start of each one's body."""
MAX_PAUSED = 4
"""A share with this many pieces of long work under way starts no further request."""
MAX_CREDIT_S = MAX_DEBT_S = 0.02
"""How far a share's use may fall behind the others', or run ahead."""
HEAVY_REQUEST_S = 0.005
MAX_ITERATION_S = 0.05
"""Any more is a pause of the process, which says nothing about load and is not counted as wait."""
SHED_INTERVAL_S = 0.01
SURGE = 32
"""This many waiting requests may be the start of a flood."""
SURGE_S = 0.7
SMOOTHING = 0.1

_by_use = attrgetter("used_s")


class Share:
    """One tenant's claim on the event loop, for one class of requests."""

    def __init__(self, scheduler: "Scheduler") -> None:
        self._scheduler = scheduler
        self.queue = RequestQueue()
        self.paused: deque[asyncio.Future[None]] = deque()
        self.used_s = 0.0
        """Its virtual time: the loop time that it has had, kept near that of the other shares."""
        self._usual_request_s = 0.0
        self._since_start_s = 0.0

    @property
    def is_heavy(self) -> bool:
        return max(self._usual_request_s, self._since_start_s) > HEAVY_REQUEST_S

    def charge(self, seconds: float) -> None:
        self.used_s += seconds
        self._since_start_s += seconds

    def count_start(self) -> None:
        self.queue.costs.append(self._since_start_s)
        self._usual_request_s += SMOOTHING * (self._since_start_s - self._usual_request_s)
        self._since_start_s = 0.0

    async def next_turn(self) -> float:
        scheduler = self._scheduler
        if time.monotonic() > scheduler.step_began + TURN_S:
            await scheduler.pause(self)
            return time.monotonic() + TURN_S
        return scheduler.step_began + TURN_S


class Scheduler:
    def __init__(self) -> None:
        self.step_began = 0.0
        """When the running task was last given the loop."""
        self._shares: dict[Hashable, Share] = {}
        self._backlogged: dict[Share, None] = {}
        self._waiting = 0
        self._virtual_time = 0.0
        self._starts_left = STARTS_PER_ITERATION
        self._last_light: Share | None = None
        self._light_ran = 0.0
        self._ticking = False
        self._context = Context()  # Ticks must not keep a request's context alive.
        self._ticked = 0.0
        self._paused_s = 0.0
        self._shed_at = 0.0
        self._surged_at = -math.inf
        self._start_interval_s = 0.0
        self._last_start = 0.0

    def share(self, key: Hashable) -> Share:
        return self._shares.get(key) or self._shares.setdefault(key, Share(self))

    def now(self) -> float:
        """A clock that leaves out pauses of the whole process."""
        now = time.monotonic()
        if self._ticking:
            now = min(now, self._ticked + MAX_ITERATION_S)
        return now - self._paused_s

    def admit(self, share: Share) -> bool | asyncio.Future[bool]:
        """Whether a request may start, or a future of that if it must wait."""
        self._wake()
        if self._starts_left and not self._backlogged and not share.is_heavy:
            self._level(share)
            self._start(share)
            return True
        now, queue = self.now(), share.queue
        # Each backlogged share starts about as many requests as this one, if it has them.
        ahead = min(self._waiting, (len(queue.waiters) + 1) * len(self._backlogged))
        if queue.refuses(now, ahead * self._start_interval_s):
            return False
        if self._waiting >= MAX_WAITING:
            longest = max(self._backlogged, key=lambda one: len(one.queue.waiters))
            if longest is share:
                return False
            self._pop(longest, admitted=False)
        if not self._waiting:
            self._last_start = now
        self._waiting += 1
        if self._waiting == SURGE:
            self._postpone_garbage_collection(now)
        self._enlist(share)
        return queue.add(now)

    def pause(self, share: Share) -> asyncio.Future[None]:
        """Resolves when the share's long work may go on."""
        self._wake()
        self._enlist(share)
        share.paused.append(resumed := asyncio.get_running_loop().create_future())
        return resumed

    def charge(self, share: Share) -> None:
        """Count the step that has just ended."""
        now = time.monotonic()
        share.charge(now - self.step_began)
        if not share.is_heavy:
            self._last_light, self._light_ran = share, now

    def _postpone_garbage_collection(self, now: float) -> None:
        """A surge's objects would set off a collection of up to 100 ms, at the worst moment.

        They are freed within a deadline anyway. The collector is on for most of any stretch.
        """
        if now > self._surged_at + 3 * SURGE_S and gc.isenabled():
            self._surged_at = now
            gc.disable()
            asyncio.get_running_loop().call_later(SURGE_S, gc.enable, context=self._context)

    def _enlist(self, share: Share) -> None:
        self._level(share)
        self._backlogged[share] = None

    def _level(self, share: Share) -> None:
        level = self._virtual_time
        share.used_s = min(max(share.used_s, level - MAX_CREDIT_S), level + MAX_DEBT_S)

    def _wake(self) -> None:
        if not self._ticking:
            self._ticking, self._ticked = True, time.monotonic()
            asyncio.get_running_loop().call_soon(self._tick, context=self._context)

    def _tick(self) -> None:
        """Runs once in each iteration of the loop while anything waits."""
        now, self._ticked = self.now(), time.monotonic()
        self._paused_s = self._ticked - now
        self._starts_left = STARTS_PER_ITERATION
        if now >= self._shed_at:
            self._shed_at = now + SHED_INTERVAL_S
            for one in self._backlogged:
                for _ in range(one.queue.overdue(now)):
                    self._pop(one, admitted=False)
        loop, share = asyncio.get_running_loop(), self._least_served()
        if share is None:
            self._ticking = False
        elif self._should_hold(share):
            loop.call_later(TURN_S, self._tick, context=self._context)
        else:
            self._release(share, now)
            loop.call_soon(self._tick, context=self._context)

    def _least_served(self) -> Share | None:
        while self._backlogged:
            share = min(self._backlogged, key=_by_use)
            if share.paused or share.queue.waiters:
                return share
            del self._backlogged[share]
        return None

    def _release(self, share: Share, now: float) -> None:
        self._virtual_time = max(self._virtual_time, share.used_s)
        starts = min(len(share.queue.waiters), 1 if share.is_heavy else STARTS_PER_ITERATION)
        for _ in range(starts if len(share.paused) < MAX_PAUSED else 0):
            self._pop(share, admitted=True)
            self._start(share)
            self._start_interval_s += SMOOTHING * (now - self._last_start - self._start_interval_s)
            self._last_start = now
        if share.paused and not (resumed := share.paused.popleft()).done():
            resumed.set_result(None)

    def _should_hold(self, share: Share) -> bool:
        """A request takes about ten steps, with brief waits for the socket between them. Heavy
        work stands back for that long, or it would take a whole turn between every two."""
        light = self._last_light
        return (
            share.is_heavy
            and light is not None
            and light.used_s < share.used_s
            and self._ticked - self._light_ran < TURN_S
        )

    def _start(self, share: Share) -> None:
        self._starts_left -= 1
        self._virtual_time = max(self._virtual_time, share.used_s)
        share.count_start()

    def _pop(self, share: Share, *, admitted: bool) -> None:
        self._waiting -= 1
        share.queue.pop(admitted=admitted)
