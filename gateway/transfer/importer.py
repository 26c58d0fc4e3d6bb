"""Imports files in two phases: all are read and checked, and only then is the log written."""

import sqlite3
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from gateway.aggregation.election import Aggregation
from gateway.clicks.statistics import ClickLearning
from gateway.datasets.files import DataFile
from gateway.environment.errors import UsageError
from gateway.evaluation.offline import OfflineTenant
from gateway.storage.database import Database
from gateway.storage.errors import StorageUnavailable
from gateway.storage.pseudonyms import Pseudonyms
from gateway.tenants.config.settings import secret
from gateway.transfer.attributes import AttributeReader
from gateway.transfer.parts import Findings
from gateway.transfer.records import RecordReader, holds_json
from gateway.transfer.searches import Assembler
from gateway.transfer.staging import Staging
from gateway.transfer.tables import TableReader
from gateway.transfer.writer import LogWriter, Prepared
from policies.items.values import DateOrder

# A transaction is this small, and aggregated before the next, so a live server never waits long.
BATCH_ROWS = 1000
BATCH_BYTES = 4 * 2**20
WRITE_TIMEOUT_S = 60

OnProgress = Callable[[str, float], None]


@dataclass
class Unused:
    cause: str
    rows: int
    file: str
    line: int


@dataclass
class ImportReport:
    imported: int
    skipped: int
    """All the other searches, with those that were already logged."""
    already_logged: int
    reused_ids: int
    """Imported searches whose id another search had."""
    answered: int
    """Imported searches that have an event."""
    events: int
    unused: list[Unused]
    item_fields: list[str]
    columns_left_out: dict[str, str]


@dataclass
class Importer:
    tenant: OfflineTenant
    encoding: str = "utf-8"
    date_order: DateOrder | None = None
    on_progress: OnProgress = lambda step, share: None

    async def run(self, paths: Sequence[Path]) -> ImportReport:
        if self.tenant.policy.log.retention_days <= 0:
            raise UsageError(
                f"{self.tenant.name} has log.retention_days: 0, so it keeps no searches; raise it"
            )
        findings = Findings()
        try:
            with closing(Staging()) as staging:
                for path in paths:
                    self._stage(DataFile.stream(path, self.encoding), staging, findings)
                staging.assemble(Assembler(findings), partial(self.on_progress, "Sorting"))
                counts = await self._write(staging, findings) if staging.count else Counter()
        except sqlite3.OperationalError as error:
            advice = "set SQLITE_TMPDIR to a folder with more room"
            raise UsageError(f"cannot write temporary files ({error}); {advice}") from None
        unused = [
            Unused(cause, rows, findings.sources[first.source].file, first.line)
            for cause, (rows, first) in findings.unused.items()
        ]
        return ImportReport(
            imported=counts["imported"],
            skipped=staging.count + staging.unusable - counts["imported"],
            already_logged=counts["already_logged"],
            reused_ids=counts["reused_ids"],
            answered=counts["answered"],
            events=counts["events"],
            unused=sorted(unused, key=lambda one: -one.rows),
            item_fields=list(findings.fields),
            columns_left_out=findings.columns_left_out,
        )

    def _stage(self, file: DataFile, staging: Staging, findings: Findings) -> None:
        attributes = AttributeReader(self.tenant.policy, findings)
        reader = (
            RecordReader(file, findings, attributes, self.tenant.name)
            if holds_json(file)
            else TableReader(file, findings, attributes, self.date_order, self.tenant.fields_read())
        )
        staging.add(
            reader.parts(), lambda: self.on_progress(f"Reading {file.path}", file.share_read)
        )

    async def _write(self, staging: Staging, findings: Findings) -> Counter[str]:
        tenant, counts, done = self.tenant, Counter[str](), 0
        database = Database(tenant.data, secret(tenant.config.settings.database_url_env))
        aggregation = Aggregation(database)
        try:
            await database.verify()
            pseudonyms = await database.run(Pseudonyms.load)
            writer = LogWriter(tenant.name, tenant.policy.log.retention_days, pseudonyms)
            clicks = ClickLearning(database, cache_bytes=0, serving=False)
            clicks.statistics_for(tenant.name, tenant.policy)
            await clicks.ask_for_counts()
            for batch in _batches(map(writer.prepare, staging.searches())):
                write = partial(writer.write, batch=batch)
                written = await database.run(write, timeout_s=WRITE_TIMEOUT_S)
                counts += written.counts
                for cause, places in written.unused:
                    findings.pass_over(cause, places)
                await aggregation.fill()
                done += len(batch)
                self.on_progress("Importing", done / staging.count)
        except StorageUnavailable as error:
            raise StorageUnavailable(
                f"{error}\n{counts['imported']:,} searches are in; run this again for the rest"
            ) from None
        finally:
            await aggregation.close()
            await database.close()
        return counts


def _batches(prepared: Iterator[Prepared]) -> Iterator[list[Prepared]]:
    batch, rows, size = [], 0, 0
    for one in prepared:
        batch.append(one)
        rows += 1 + len(one.search.events)
        # What a capture holds takes about ten times its compressed size in memory.
        size += len(one.row["ids"]) + 10 * len(one.row["capture"] or b"")
        if rows >= BATCH_ROWS or size >= BATCH_BYTES:
            yield batch
            batch, rows, size = [], 0, 0
    if batch:
        yield batch
