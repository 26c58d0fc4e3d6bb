"""A comparison as files: TREC runs for other tools, and a row for each query for spreadsheets."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import compress, count
from pathlib import Path
from urllib.parse import quote

from gateway.datasets.judgments import JudgedQuery
from gateway.datasets.spreadsheets import save_csv
from gateway.evaluation.comparison import Comparison
from gateway.evaluation.coverage import judged_share
from gateway.reports.measures import Measures

QRELS = "qrels.txt"
MAX_DECIMALS = 6


def run_files(folder: Path, pipelines: Iterable[str]) -> list[Path]:
    """The files that `write_runs` may write for these pipelines."""
    return [folder / QRELS, *(_run_file(folder, name) for name in ("input", *pipelines))]


def write_runs(comparison: Comparison, folder: Path) -> None:
    """NAME.run for each pipeline, and the judgments."""
    queries = dict(enumerate(comparison.queries))
    names = {at: _document_names(query) for at, query in queries.items()}
    scale = _label_scale({label for query in queries.values() for label in query.ideal_labels})
    with (folder / QRELS).open("w", encoding="ascii") as qrels:
        for at, query in queries.items():
            for document, label in _qrels(query, names[at]):
                print(_trec_name(query.id), 0, document, round(label * scale), file=qrels)
    for pipeline, results in comparison.results.items():
        tag = _trec_name(pipeline)
        with _run_file(folder, pipeline).open("w", encoding="ascii") as run:
            for at, query in queries.items() if pipeline in comparison.measures else ():
                ranking, topic = results[at].ranking, _trec_name(query.id)
                # trec_eval sorts by score, in single precision, and breaks ties by name.
                for rank, item in enumerate(ranking, 1):
                    score = len(ranking) + 1 - rank
                    print(topic, "Q0", names[at][item.index], rank, score, tag, file=run)


def write_by_query(comparison: Comparison, path: Path) -> None:
    measured = [f"{name}@{comparison.k}" for name in Measures._fields]
    header = ["query_id", "query", "segment", "pipeline", *measured, "ndcg_change_from_input"]
    save_csv(path, [*header, "latency_ms", "cost_usd", "degraded", "judged"], _rows(comparison))


def _rows(comparison: Comparison) -> Iterator[list[object]]:
    for at, query in enumerate(comparison.queries):
        segment = comparison.segments[at] if comparison.segments else None
        before = comparison.measures[comparison.baseline][at].ndcg
        for name, results in comparison.results.items():
            result = results[at]
            figures: Sequence[float | None] = [None] * (len(Measures._fields) + 1)
            if name in comparison.measures:
                measures = comparison.measures[name][at]
                figures = [round(value, 6) for value in (*measures, measures.ndcg - before)]
            spent = [round(result.latency_ms, 2), result.cost_usd]
            judged = judged_share([query], [result.ranking], comparison.k)
            named = [query.id, query.request.query, segment, name]
            yield [*named, *figures, *spent, result.fault, judged and round(judged, 6)]


def _run_file(folder: Path, pipeline: str) -> Path:
    return folder / f"{_trec_name(pipeline)}.run"


def _trec_name(text: object) -> str:
    """Escape spaces and slashes, and "#", which marks the names made up here."""
    return quote(str(text), safe="()", errors="replace") or "#empty"


def _document_names(query: JudgedQuery) -> list[str]:
    """Name each candidate uniquely: one with no id goes by its index, which may clash."""
    tokens = [_trec_name(item.id) for item in query.request.candidates]
    uses = Counter(tokens)
    return [token if uses[token] == 1 else f"{token}#{at}" for at, token in enumerate(tokens)]


def _qrels(query: JudgedQuery, names: list[str]) -> list[tuple[str, float]]:
    elsewhere = (
        Counter(query.ideal_labels) - Counter(compress(query.labels, query.judged))
    ).elements()
    unlisted = zip((f"#unlisted{number}" for number in count(1)), elsewhere, strict=False)
    return [*compress(zip(names, query.labels, strict=True), query.judged), *unlisted] or [
        ("#none", 0.0)
    ]


def _label_scale(labels: set[float]) -> int:
    """Find a factor that makes labels whole, as trec_eval needs. It does not change nDCG."""
    scale = 1
    while scale < 10**MAX_DECIMALS and any(round(one * scale, 6) % 1 for one in labels):
        scale *= 10
    return scale
