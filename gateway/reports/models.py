"""What the reports on usage, experiments and search quality are made of."""

from pydantic import BaseModel, ConfigDict


class Figures(BaseModel):
    """Described in the OpenAPI document by its docstrings."""

    model_config = ConfigDict(use_attribute_docstrings=True, defer_build=True)


class Latency(Figures):
    """Milliseconds. The mean is exact; percentiles are interpolated in a histogram."""

    mean: float
    p50: float
    p95: float
    p99: float
