"""One tenant's evidence on each locale, query and item, in bounded memory."""

import time
from collections.abc import Collection, Sequence

import numpy as np
from numpy.typing import NDArray

from gateway.clicks.ballots import BALLOT, Ballots
from gateway.clicks.keys import pair_keys, search_key
from gateway.clicks.pages import Page, Response, voter_key
from gateway.clicks.position_bias import BANDS, PositionBias, band_of
from gateway.clicks.reactions import WORTH, Reaction
from gateway.clicks.recent import Recent
from gateway.clicks.table import Rows, Table
from gateway.storage.clock import DAY_S
from policies.items.ranking import ItemId
from policies.request.search import SearchRequest
from policies.run.click_stats import FIRST_PAGE, ClickCounts, ClickScope, scope_names

HALF_LIFE_S = 14 * DAY_S
# Long enough for a shop that uploads its feedback every night.
SILENT_AFTER_S = 1.5 * DAY_S
MAX_PLACE = 50
"""Of a longer page, the rest is taken as unseen."""

MAX_PAIRS = 2**19
MAX_BALLOTS = 2**18
# The position bias is fitted anew when the clicks have grown by this share, or this many have come.
REFIT_GROWTH = 0.1
REFIT_CLICKS = 20_000

# Impressions are kept by band of rank, so that a better estimate of the bias corrects the past too.
SHOWN, DEEP_SHOWN = slice(0, BANDS), slice(int(band_of(FIRST_PAGE + 1)), BANDS)
CLICKED, SHORT, SHOPPERS, DEEP_CLICKED = range(BANDS, BANDS + 4)
COUNTS = BANDS + 4
PAIR = np.dtype([("key", "u8"), ("claim", "f4"), ("counts", "f4", COUNTS)])
# When room runs out, a pair with a click is kept before one with this many impressions.
CLAIM_OF_CLICK = 20


class Statistics:
    """One thread writes, while the event loop reads.

    Nothing is ever faded in place: later counts weigh more instead, and a reader scales them back.
    """

    def __init__(
        self,
        scopes: Collection[ClickScope] = (None,),
        most_pairs: int = MAX_PAIRS,
        most_ballots: int = MAX_BALLOTS,
    ) -> None:
        self.scopes = scopes
        self._pairs = Table(PAIR, most_pairs)
        self._views = Ballots(most_ballots)
        self._votes = Ballots(most_ballots)
        self._recent = Recent()
        self._totals = np.zeros(COUNTS)
        self._epoch = time.time()
        self._last_heard = 0.0
        self._responses = self._responses_fitted = 0
        self.bias = PositionBias.starting()
        self.click_rate = 0.0
        self.serving = True
        """False in a command, whose rankings no shopper answers."""

    @property
    def has_recent_feedback(self) -> bool:
        return self.serving and time.time() - self._last_heard < SILENT_AFTER_S

    def evidence(
        self, search: SearchRequest, ids: Sequence[ItemId], scope: ClickScope = None
    ) -> list[ClickCounts]:
        names = scope_names(scope, search.query)
        keys = pair_keys(search_key(search.locale, search.query, search.attributes, names), ids)
        counts = self._pairs.get(np.array(keys, np.uint64))["counts"] * self._fading()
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

    def count_pages(self, pages: Sequence[Page]) -> None:
        """Give each page only once."""
        searches = [(page, key) for page in pages for key in page.search_keys(self.scopes)]
        pages = [page for page, _ in searches]
        keys: list[int] = []
        sizes = []
        for page, search in searches:
            ids = page.click_ids()[:MAX_PLACE]
            keys += pair_keys(search, ids)
            sizes.append(len(ids))
        first_ranks = np.array([page.page_offset + 1 for page in pages]) - np.cumsum(sizes) + sizes
        bands = band_of(np.repeat(first_ranks, sizes) + np.arange(len(keys)))
        views = np.zeros(len(keys), BALLOT)
        views["pair"] = np.array(keys, np.uint64)
        voters = [voter_key(page.shopper) if page.shopper else 0 for page in pages]
        views["voter"] = np.repeat(np.array(voters, np.uint64), sizes)
        views["claim"] = np.repeat([page.time for page in pages], sizes)
        views["grade"], views["column"], views["worth"] = -bands, bands, 1
        seqs = np.repeat([page.seq for page in pages], sizes)
        self._recent.add_impressions(seqs, views["pair"], bands)
        standing, replaced = self._views.cast(views[views["voter"] != 0])
        self._tally(np.concatenate([views[views["voter"] == 0], standing]), replaced)

    def count_responses(self, responses: Sequence[Response]) -> None:
        """It does no harm to give one twice."""
        searches = [(one, key) for one in responses for key in one.page.search_keys(self.scopes)]
        votes = np.array([_vote(one, key) for one, key in searches], BALLOT)
        self._tally(*self._votes.cast(votes))
        self._last_heard = float(votes["claim"].max(initial=self._last_heard))
        seqs = [one.page.seq for one, _ in searches]
        self._responses += self._recent.add_clicks(seqs, votes["pair"])
        unfitted = self._responses - self._responses_fitted
        if unfitted > min(REFIT_GROWTH * self._responses_fitted, REFIT_CLICKS):
            self._refit()

    def erase(self, shoppers: Collection[str], until: float) -> None:
        """Take back whatever they are remembered to have added."""
        voters = np.array(list(map(voter_key, shoppers)), np.uint64)
        for ballots in (self._views, self._votes):
            self._tally(np.zeros(0, BALLOT), ballots.withdraw(voters, until))

    def forget_shoppers(self, before: float) -> None:
        """What they added stays in the sums, with no link to them."""
        self._views.forget(before)
        self._votes.forget(before)

    def _weight(self, times: NDArray[np.float64] | float) -> NDArray[np.float64]:
        return np.asarray(np.exp2((times - self._epoch) / HALF_LIFE_S))

    def _fading(self) -> float:
        return 1 / float(self._weight(time.time()))

    def _tally(self, added: Rows, removed: Rows) -> None:
        ballots = np.concatenate([added, removed])
        weights = self._weight(ballots["claim"])
        weights[len(added) :] *= -1
        amounts = ballots["worth"] * weights
        keys, owner = np.unique(ballots["pair"], return_inverse=True)
        cells = np.bincount(owner * COUNTS + ballots["column"], amounts, len(keys) * COUNTS)
        changes = cells.reshape(len(keys), COUNTS)
        changes[:, CLICKED] += changes[:, DEEP_CLICKED]
        clicked = np.isin(ballots["column"], (CLICKED, DEEP_CLICKED))
        changes[:, SHOPPERS] = np.bincount(owner, weights * clicked)

        rows = self._pairs.get(keys)
        rows["key"] = keys
        rows["counts"] = counts = _changed(rows["counts"], changes)
        reactions = counts[:, CLICKED] + counts[:, SHORT]
        rows["claim"] = counts[:, SHOWN].sum(axis=1) + CLAIM_OF_CLICK * reactions
        self._pairs.put(rows)
        self._totals = _changed(self._totals, changes.sum(axis=0))
        self._calibrate()

    def _refit(self) -> None:
        self.bias = self._recent.position_bias()
        self._responses_fitted = self._responses
        self._calibrate()

    def _calibrate(self) -> None:
        looks = self._totals[SHOWN] @ self.bias.by_band
        self.click_rate = float(self._totals[CLICKED] / looks) if looks else 0.0


def _changed(counts: Rows, changes: Rows) -> Rows:
    """What rounding leaves of a count that was taken back is dropped."""
    changed = counts + changes
    return np.where(changed > 1e-5 * counts, changed, 0)


def _vote(response: Response, search: int) -> tuple[float, ...]:
    page, item, reaction, rank = response
    (pair,) = pair_keys(search, [item])
    voter = voter_key(page.shopper or f"request {page.seq}")
    if reaction is Reaction.SHORT_CLICK:
        return 0, voter, pair, page.time, reaction, SHORT, 1
    column = CLICKED if rank <= FIRST_PAGE else DEEP_CLICKED
    return 0, voter, pair, page.time, reaction, column, WORTH[reaction]
