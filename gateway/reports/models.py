"""The base class of every report's model, and latency percentiles."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import BaseModel, ConfigDict


class Figures(BaseModel):
    """A report, or part of one. Its docstrings describe it in the OpenAPI document."""

    model_config = ConfigDict(use_attribute_docstrings=True, defer_build=True)


class Latency(Figures):
    """Milliseconds. The mean is exact; percentiles are interpolated."""

    mean: float
    p50: float
    p95: float
    p99: float

    @classmethod
    def from_cdf(cls, mean: float, shares: ArrayLike, ms: ArrayLike, digits: int = 2) -> Self:
        """Interpolate in a cumulative distribution: `shares` of requests took at most `ms`."""
        # Just under each share, so that a percentile never crosses a histogram's empty buckets.
        wanted = np.array([0.5, 0.95, 0.99]) - 1e-12
        p50, p95, p99 = np.interp(wanted, np.asarray(shares), np.asarray(ms)).round(digits).tolist()
        return cls(mean=round(mean, 2), p50=p50, p95=p95, p99=p99)

    @classmethod
    def from_samples(cls, ms: ArrayLike) -> Self:
        ordered = np.sort(ms)
        return cls.from_cdf(float(ordered.mean()), np.linspace(0, 1, len(ordered)), ordered)

    @classmethod
    def by_nearest_rank(cls, ms: ArrayLike) -> Self:
        """Do not interpolate. Running experiments keep their figures from release to release."""
        ordered = np.sort(ms).tolist()
        p50, p95, p99 = (ordered[int(share * len(ordered))] for share in (0.5, 0.95, 0.99))
        return cls(mean=round(sum(ordered) / len(ordered), 2), p50=p50, p95=p95, p99=p99)
