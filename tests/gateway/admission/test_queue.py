"""The decision to shed, on a simulated worker that starts one request a millisecond."""

from collections import Counter

import pytest

from gateway.admission.queue import RequestQueue


def simulate(arrivals, *, deadline_s=0.3, policy_s=None, service_s=0.1):
    """`arrivals` counts requests by millisecond. Gives the waits of those served and refused."""
    queue, served, refused = RequestQueue(), [], []
    queue.default_deadline_s = policy_s or deadline_s
    for ms in range(max(arrivals) + 5000):
        now = ms / 1000
        for _ in range(arrivals.get(ms, 0)):
            if queue.refuses(now, len(queue.waiters) / 1000):
                refused.append(0)
            else:
                queue.add(now)
        for _ in range(queue.overdue(now)):
            refused.append(now - queue.waiters[0][0])
            queue.pop(admitted=False)
        if queue.waiters:
            ends = queue.waiters[0], queue.waiters[-1]
            queue.pop(admitted=True)
            served.append(next(now - arrived for arrived, waiter in ends if waiter.done()))
            queue.costs.append(0.001)
            queue.record(now, deadline_s, service_s)
    return served, refused


def steady(times, seconds=5):
    return Counter(int(number / times) for number in range(int(seconds * 1000 * times)))


@pytest.mark.parametrize("service_s", [0.001, 0.1, 0.28, None])
@pytest.mark.parametrize("arrivals", [{0: 200}, dict.fromkeys(range(50), 4), steady(0.95)])
async def test_what_can_start_within_the_deadline_is_not_shed(arrivals, service_s):
    served, refused = simulate(arrivals, service_s=service_s)
    assert (len(served), refused) == (sum(arrivals.values()), [])


async def test_a_long_deadline_allows_a_larger_burst():
    assert simulate({0: 1500}, deadline_s=3)[1] == []
    served, refused = simulate({0: 1500})
    assert refused
    assert max(served) <= 0.3


@pytest.mark.parametrize("policy_s", [0.3, 3])
@pytest.mark.parametrize("times", [1.2, 2, 5])
async def test_overload_is_refused_on_arrival_and_the_rest_is_in_time(times, policy_s):
    served, refused = simulate(steady(times), policy_s=policy_s)
    assert len(served) >= 5000
    assert max(served) <= 0.3
    assert sum(wait_s > 0.2 for wait_s in served) <= 110  # Only as the overload begins.
    assert refused.count(0) > 0.7 * len(refused)


async def test_a_flood_is_noticed_before_it_has_waited_for_long():
    assert max(simulate(steady(10, seconds=1))[1]) < 0.14


async def test_a_backlog_that_shrank_a_little_and_then_stood_is_shed():
    arrivals = Counter({0: 250}) + Counter(range(70, 3000))
    assert sum(wait_s > 0.15 for wait_s in simulate(arrivals, service_s=0.15)[0]) < 300


@pytest.mark.parametrize("bursts_at", [[2500], [1400], range(1400, 5000, 500)])
async def test_shedding_ends_with_the_overload(bursts_at):
    overload, bursts = steady(3, seconds=1), Counter(dict.fromkeys(bursts_at, 200))
    assert len(simulate(overload + bursts)[1]) == len(simulate(overload)[1])


@pytest.mark.parametrize("times", [1.2, 2, 5])
async def test_no_turn_goes_to_a_request_that_is_too_late_as_overload_begins(times):
    served, _ = simulate(steady(times, seconds=2))
    assert max(served) < 0.2


async def test_clients_that_each_wait_for_their_answer_are_not_shed_after_a_pause():
    queue = RequestQueue()
    queue.default_deadline_s = 0.3
    for _ in range(60):
        queue.add(0)
    for ms in (*range(500), *range(580, 2000)):
        now = ms / 1000
        assert not queue.overdue(now)
        queue.pop(admitted=True)
        queue.costs.append(0.001)
        queue.record(now, 0.3, 0.1)
        queue.add(now)
