"""The options of a command that reads judgments."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter, validators

from gateway.cli.options import Encoding
from gateway.datasets.files import DataFile
from gateway.datasets.judgment_files import Companions
from gateway.datasets.judgments import JudgedQuery, read_judgments
from gateway.evaluation.offline import OfflineTenant

Cutoff = Annotated[
    int,
    Parameter(
        name=["--k", "-k"], validator=validators.Number(gte=1), help="How many results count."
    ),
]
Unlabelled = Annotated[
    Literal["unknown", "irrelevant"],
    Parameter(help="What a result with no label is. If unknown, no verdict may depend on it."),
]


@Parameter(name="*")
@dataclass(frozen=True)
class JudgmentOptions:
    topics: Annotated[
        Path | None, Parameter(help="Each query's text by its id, for judgments such as qrels.")
    ] = None
    run: Annotated[
        Path | None, Parameter(help="A TREC run: the candidates in the search engine's order.")
    ] = None
    candidates: Annotated[
        Path | None,
        Parameter(help="The items' fields, if the judgments lack them: a catalogue, or results."),
    ] = None
    lowest_label: Annotated[
        float | None,
        Parameter(
            validator=validators.Number(gte=0),
            help="The label that means irrelevant. Default: 1 if the labels start there, or 0.",
        ),
    ] = None
    encoding: Encoding = "utf-8"

    def companions(self) -> Companions:
        paths = (self.topics, self.run, self.candidates)
        return Companions(*(DataFile.read(path, self.encoding) if path else None for path in paths))

    def read(
        self, file: Path, tenant: OfflineTenant, *, needs_labels: bool = True
    ) -> list[JudgedQuery]:
        return read_judgments(
            DataFile.read(file, self.encoding),
            tenant.fields_read(),
            companions=self.companions(),
            lowest_label=self.lowest_label,
            needs_labels=needs_labels,
            dates={name for stage in tenant.policy.all_stages() for name in stage.date_fields()},
        )

    @property
    def paths(self) -> tuple[Path | None, ...]:
        return self.topics, self.run, self.candidates


DEFAULT_JUDGMENTS = JudgmentOptions()
