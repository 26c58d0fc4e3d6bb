"""Adds the requests of splits and interleavings to their periods' sums."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import msgspec
from sqlalchemy import func, select

from gateway.reports.experiments.sums import moments
from gateway.reports.experiments.sums.outcomes import Tally, interleaved_page, split_page
from gateway.reports.experiments.sums.periods import Period
from gateway.reports.experiments.sums.users import EVERYONE, Moves, Search, UserSums
from gateway.storage.aggregates.batch import Batch, state_key
from gateway.storage.aggregates.changes import Change
from gateway.storage.log_reader import LoggedRequest
from gateway.storage.tables import USER_SUMS, experiment_users, requests

_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(UserSums).decode
_NO_EVENTS = {False: split_page(()), True: interleaved_page("", ())}


class Sample(NamedTuple):
    """A change to a request that counts."""

    change: Change
    search: LoggedRequest
    period: Period
    arm: str
    teams: str
    step: int
    segments: Sequence[int]

    def tally(self, search: LoggedRequest) -> Tally:
        """Events on items that the page did not hold say nothing about it."""
        interleaved = self.arm == "interleaved"
        if not search.events:
            return _NO_EVENTS[interleaved]
        page = search.ids
        actions = [(page.index(e.id), e.type, e.value) for e in search.events if e.id in page]
        return interleaved_page(self.teams, actions) if interleaved else split_page(actions)


def add_samples(batch: Batch, samples: Sequence[Sample]) -> None:
    # One who signs in between two pages may meet both arms. A stranger is a user of their own.
    keys = [
        state_key(f"experiment {one.period.id} {one.arm} {one.search.shopper or one.search.seq}")
        for one in samples
    ]
    users = {key: _decode(stored) for key, stored in batch.read_state(set(keys)).items()}
    moves: defaultdict[tuple[int, int], Moves] = defaultdict(dict)
    changed, erased = set(), {}
    for key, sample in zip(keys, samples, strict=True):
        (before, after), search, period, arm, _, step, segments = sample
        user, own = users.get(key), moves[period.id, arm == "variant"]
        tally = sample.tally(before or search)
        page = Search(step, segments, {search.seq: tally})
        if not before:
            user = users[key] = user or UserSums(search.seq)
            user.expires = max(user.expires, search.expires)
            user.add_page(own, page, is_later=search.page_offset > 0 and arm != "interleaved")
        elif user and not after:
            user.change_page(own, page, None)
            erased[key] = sample
        elif user and after and (new := sample.tally(after)) != tally:
            user.change_page(own, page, new)
        else:
            continue
        changed.add(key)

    for key, sample in erased.items():
        # What is left may be of searches that have expired, which an erasure no longer finds.
        user = users[key]
        if user.segments[EVERYONE][0] and (expires := _last_expiry(batch, sample)):
            user.expires = min(user.expires, expires)
        else:
            user.take_back(moves[sample.period.id, sample.arm == "variant"])
    gone = {key for key in erased if not users[key].segments}
    batch.delete_state(gone)
    batch.write_state([(key, _encode(users[key]), users[key].expires) for key in changed - gone])
    batch.add(experiment_users, _as_dicts(moments.to_rows(moves)))


def _last_expiry(batch: Batch, sample: Sample) -> float | None:
    """Of the shopper's requests in this experiment that are still in the log."""
    search, columns = sample.search, requests.c
    theirs = (columns.user_hash == search.shopper) | (
        (columns.session_hash == search.shopper) & columns.user_hash.is_(None)
    )
    rows = select(columns.expires, columns.experiment, columns.seq).where(theirs).subquery().c
    # `+ 0` and `|| ''` keep the query planner on the shopper's indexes.
    counted = rows.experiment + "" == sample.period.name, rows.seq + 0 <= batch.cursor.request
    return batch.connection.scalar(select(func.max(rows.expires + 0)).where(*counted))  # type: ignore[no-any-return]


def _as_dicts(rows: moments.Rows) -> list[dict[str, float]]:
    names, size = (*moments.KEY, *USER_SUMS), len(moments.KEY)
    keys, sums = rows[:, :size].astype(int).tolist(), rows[:, size:].tolist()
    return [dict(zip(names, key + own, strict=True)) for key, own in zip(keys, sums, strict=True)]
