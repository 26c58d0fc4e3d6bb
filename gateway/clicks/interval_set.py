"""An interval set, which records the parts of the log whose impressions have been counted."""

from bisect import bisect_left, bisect_right

MAX_INTERVALS = 10_000


class IntervalSet:
    """A set of whole numbers above 0, kept as intervals."""

    def __init__(self) -> None:
        self._firsts = [0]
        self._lasts = [0]

    def gap_up_to(self, number: int) -> tuple[int, int]:
        """The first and last of the highest run of missing numbers that are at most `number`.

        If none is missing, the last is below the first.
        """
        interval = bisect_right(self._firsts, number) - 1
        if number > self._lasts[interval]:
            return self._lasts[interval] + 1, number
        return (self._lasts[interval - 1] + 1, self._firsts[interval] - 1) if interval else (1, 0)

    def add(self, first: int, last: int) -> None:
        touched = slice(bisect_left(self._lasts, first - 1), bisect_right(self._firsts, last + 1))
        self._firsts[touched] = [min([first, *self._firsts[touched]])]
        self._lasts[touched] = [max([last, *self._lasts[touched]])]
        if len(self._firsts) > MAX_INTERVALS:  # The second oldest gap is given up for good.
            del self._firsts[2], self._lasts[1]
