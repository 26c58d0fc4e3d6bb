"""One tenant's evidence on each locale, query and item, in bounded memory."""

import time
from collections.abc import Collection, Sequence

import numpy as np
from numpy.typing import NDArray

from gateway.clicks.bias_sample import BiasSample
from gateway.clicks.dedupe import EVENT, UserEventDeduper
from gateway.clicks.hash_table import HashTable, Rows
from gateway.clicks.impressions import ItemReaction, ShownPage, user_key
from gateway.clicks.keys import pair_keys, search_key
from gateway.clicks.position_bias import BANDS, PositionBias, rank_bands
from gateway.clicks.reactions import WORTH, Reaction
from gateway.storage.clock import DAY_S
from policies.items.ranking import ItemId
from policies.request.search import SearchRequest
from policies.run.click_stats import FIRST_PAGE, ClickCounts, ClickScope, scope_names

HALF_LIFE_S = 14 * DAY_S
# Long enough for a shop that uploads its feedback every night.
SILENT_AFTER_S = 1.5 * DAY_S
MAX_PAGE_ITEMS = 50
"""Of a longer page, the rest is taken as unseen."""

MAX_PAIRS = 2**19
MAX_USER_EVENTS = 2**18
# The position bias is fitted anew when the clicks have grown by this share, or this many have come.
REFIT_GROWTH = 0.1
REFIT_CLICKS = 20_000

# Impressions are kept by band of rank, so that a better estimate of the bias corrects the past too.
SHOWN, DEEP_SHOWN = slice(0, BANDS), slice(int(rank_bands(FIRST_PAGE + 1)), BANDS)
CLICKED, SHORT, SHOPPERS, DEEP_CLICKED = range(BANDS, BANDS + 4)
COUNTS = BANDS + 4
PAIR = np.dtype([("key", "u8"), ("priority", "f4"), ("counts", "f4", COUNTS)])
# When room runs out, a pair with a click is kept before one with this many impressions.
CLICK_PRIORITY = 20


class ClickStore:
    """Holds counts that decay exponentially. One thread writes, while the event loop reads.

    It uses forward decay: later counts weigh more, and a reader scales them back.
    """

    def __init__(
        self,
        scopes: Collection[ClickScope] = (None,),
        max_pairs: int = MAX_PAIRS,
        max_user_events: int = MAX_USER_EVENTS,
    ) -> None:
        self.scopes = scopes
        self._pairs = HashTable(PAIR, max_pairs)
        self._views = UserEventDeduper(max_user_events)
        self._reactions = UserEventDeduper(max_user_events)
        self._bias_sample = BiasSample()
        self._totals = np.zeros(COUNTS)
        self._epoch = time.time()
        self._last_feedback_at = 0.0
        self._clicks = self._clicks_fitted = 0
        self.bias = PositionBias.starting()
        self.click_rate = 0.0
        self.serving = True
        """False in a command, whose rankings no shopper answers."""

    @property
    def has_recent_feedback(self) -> bool:
        return self.serving and time.time() - self._last_feedback_at < SILENT_AFTER_S

    def evidence(
        self, search: SearchRequest, ids: Sequence[ItemId], scope: ClickScope = None
    ) -> list[ClickCounts]:
        names = scope_names(scope, search.query)
        keys = pair_keys(search_key(search.locale, search.query, search.attributes, names), ids)
        counts = self._pairs.get(np.array(keys, np.uint64))["counts"] * self._decay()
        looks = counts[:, SHOWN] * self.bias.by_band
        columns = (
            looks.sum(axis=1),
            counts[:, CLICKED],
            counts[:, SHORT],
            counts[:, SHOPPERS],
            looks[:, DEEP_SHOWN].sum(axis=1),
            counts[:, DEEP_CLICKED],
        )
        return list(map(ClickCounts, *(column.tolist() for column in columns)))

    def count_pages(self, pages: Sequence[ShownPage]) -> None:
        """Count the pages' impressions. Give each page only once."""
        searches = [(page, key) for page in pages for key in page.search_keys(self.scopes)]
        pages = [page for page, _ in searches]
        keys: list[int] = []
        sizes = []
        for page, search in searches:
            ids = page.click_ids()[:MAX_PAGE_ITEMS]
            keys += pair_keys(search, ids)
            sizes.append(len(ids))
        first_ranks = np.array([page.page_offset + 1 for page in pages]) - np.cumsum(sizes) + sizes
        bands = rank_bands(np.repeat(first_ranks, sizes) + np.arange(len(keys)))
        views = np.zeros(len(keys), EVENT)
        views["pair"] = np.array(keys, np.uint64)
        users = [user_key(page.shopper) if page.shopper else 0 for page in pages]
        views["user"] = np.repeat(np.array(users, np.uint64), sizes)
        views["priority"] = np.repeat([page.time for page in pages], sizes)
        views["grade"], views["column"], views["worth"] = -bands, bands, 1
        seqs = np.repeat([page.seq for page in pages], sizes)
        self._bias_sample.add_impressions(seqs, views["pair"], bands)
        counted, replaced = self._views.add(views[views["user"] != 0])
        self._tally(np.concatenate([views[views["user"] == 0], counted]), replaced)

    def count_reactions(self, reactions: Sequence[ItemReaction]) -> None:
        """Count reactions. It does no harm to give one twice."""
        searches = [(one, key) for one in reactions for key in one.page.search_keys(self.scopes)]
        events = np.array([_to_event(one, key) for one, key in searches], EVENT)
        self._tally(*self._reactions.add(events))
        self._last_feedback_at = float(events["priority"].max(initial=self._last_feedback_at))
        seqs = [one.page.seq for one, _ in searches]
        self._clicks += self._bias_sample.add_clicks(seqs, events["pair"])
        unfitted = self._clicks - self._clicks_fitted
        if unfitted > min(REFIT_GROWTH * self._clicks_fitted, REFIT_CLICKS):
            self._refit()

    def erase(self, shoppers: Collection[str], until: float) -> None:
        """Subtract the events that these shoppers are remembered to have added."""
        users = np.array(list(map(user_key, shoppers)), np.uint64)
        for deduper in (self._views, self._reactions):
            self._tally(np.zeros(0, EVENT), deduper.remove_users(users, until))

    def forget_shoppers(self, before: float) -> None:
        """Forget who added the older events, which stay in the sums."""
        self._views.forget(before)
        self._reactions.forget(before)

    def _weight(self, times: NDArray[np.float64] | float) -> NDArray[np.float64]:
        return np.asarray(np.exp2((times - self._epoch) / HALF_LIFE_S))

    def _decay(self) -> float:
        return 1 / float(self._weight(time.time()))

    def _tally(self, added: Rows, removed: Rows) -> None:
        events = np.concatenate([added, removed])
        weights = self._weight(events["priority"])
        weights[len(added) :] *= -1
        amounts = events["worth"] * weights
        keys, owner = np.unique(events["pair"], return_inverse=True)
        cells = np.bincount(owner * COUNTS + events["column"], amounts, len(keys) * COUNTS)
        changes = cells.reshape(len(keys), COUNTS)
        changes[:, CLICKED] += changes[:, DEEP_CLICKED]
        clicked = np.isin(events["column"], (CLICKED, DEEP_CLICKED))
        changes[:, SHOPPERS] = np.bincount(owner, weights * clicked)

        rows = self._pairs.get(keys)
        rows["key"] = keys
        rows["counts"] = counts = _apply_changes(rows["counts"], changes)
        reactions = counts[:, CLICKED] + counts[:, SHORT]
        rows["priority"] = counts[:, SHOWN].sum(axis=1) + CLICK_PRIORITY * reactions
        self._pairs.put(rows)
        self._totals = _apply_changes(self._totals, changes.sum(axis=0))
        self._calibrate()

    def _refit(self) -> None:
        self.bias = self._bias_sample.position_bias()
        self._clicks_fitted = self._clicks
        self._calibrate()

    def _calibrate(self) -> None:
        looks = self._totals[SHOWN] @ self.bias.by_band
        self.click_rate = float(self._totals[CLICKED] / looks) if looks else 0.0


def _apply_changes(counts: Rows, changes: Rows) -> Rows:
    """Add the changes, and zero what rounding leaves of a count that was subtracted."""
    changed = counts + changes
    return np.where(changed > 1e-5 * counts, changed, 0)


def _to_event(reacted: ItemReaction, search: int) -> tuple[float, ...]:
    page, item, reaction, rank = reacted
    (pair,) = pair_keys(search, [item])
    user = user_key(page.shopper or f"request {page.seq}")
    if reaction is Reaction.SHORT_CLICK:
        return 0, user, pair, page.time, reaction, SHORT, 1
    column = CLICKED if rank <= FIRST_PAGE else DEEP_CLICKED
    return 0, user, pair, page.time, reaction, column, WORTH[reaction]
