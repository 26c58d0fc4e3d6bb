"""An interval set, which records the parts of the log whose impressions have been counted."""

from bisect import bisect_left, bisect_right

import msgspec

MAX_INTERVALS = 2000


class IntervalSet(msgspec.Struct, array_like=True):
    """A set of whole numbers above 0, kept as intervals."""

    _firsts: list[int] = msgspec.field(default_factory=lambda: [0])
    _lasts: list[int] = msgspec.field(default_factory=lambda: [0])

    def __contains__(self, number: int) -> bool:
        return number <= self._lasts[bisect_right(self._firsts, number) - 1]

    @property
    def first_missing(self) -> int:
        return self._lasts[0] + 1

    def add(self, first: int, last: int) -> None:
        touched = slice(bisect_left(self._lasts, first - 1), bisect_right(self._firsts, last + 1))
        self._firsts[touched] = [min([first, *self._firsts[touched]])]
        self._lasts[touched] = [max([last, *self._lasts[touched]])]
        if len(self._firsts) > MAX_INTERVALS:  # The second oldest gap is given up for good.
            del self._firsts[2], self._lasts[1]
