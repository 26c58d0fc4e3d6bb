"""Notice edits to the configuration, and read again only the files that they concern."""

import asyncio
import re
import time
from collections.abc import Collection
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import structlog
from pydantic import TypeAdapter, ValidationError

from gateway.tenants.config.loading import (
    TENANTS_FOLDER,
    Config,
    Owner,
    ParsedFile,
    Providers,
    read_gateway,
    read_tenant,
    tenant_files,
)
from gateway.tenants.config.settings import KeyVariables
from gateway.tenants.config.truncation import ends_in_its_keys, may_be_truncated, with_new_filters
from policies.config.files import Files
from policies.errors import ConfigError, ConfigIssue
from policies.loading.yaml_source import Source
from policies.policy import Policy
from providers.schema import EnvName, Several

INTERVAL_S = 0.2
BATCH_S = 0.01
"""Reads that finish within this time are handed over together."""
MAX_URGENT_READS = 10
"""More at once, as after an edit to a shared file, queue apart and delay no later edit."""
QUEUEING_S = 25e-6
"""About what it takes to queue one read."""

_KEYS: TypeAdapter[KeyVariables] = TypeAdapter(Several[EnvName])
# The key's line and those under it, up to the next top-level key or the end of the file.
_KEYS_ENTRY = re.compile(rb"^api_keys_env:.*(?:\n(?!\w).*)*", re.MULTILINE)

log = structlog.get_logger()


@dataclass
class Edit:
    """What an owner's files say now, until that is in force."""

    parsed: ParsedFile
    paths: list[Path]
    """The tenant's file. Empty if it was deleted, and for gateway.yaml."""
    providers: Providers
    """What it was validated against."""
    noticed_after: float
    keys_env: KeyVariables = ()
    """As far as they can be read, whatever mistakes the rest has."""
    words: Collection[str] = ()
    """The words of the tenant's file that could name a variable, outside its comments."""
    keys_may_be_truncated: bool = False
    may_be_truncated: bool = False
    interim: Policy | None = None
    """What to serve until a file that may be truncated has settled."""


class ConfigWatcher:
    """Turns changed files into `edits`. Files are touched only in its threads.

    It polls, because file events miss swapped symlinks and network mounts, and included files can
    be anywhere.
    """

    def __init__(self, config: Config, folder: Path) -> None:
        self._config = config
        self._cache = config.cache
        self._folder = folder
        self._listing = folder / TENANTS_FOLDER
        self._paths = tenant_files(self._cache.get(self._listing))
        self._files: dict[Owner, Files] = {o: one.files for o, one in config.parsed_files.items()}
        self._reads: dict[Owner, Future[Edit]] = {}
        self._scanner = ThreadPoolExecutor(1, "config-scan")
        self._urgent = ThreadPoolExecutor(3, "config-read")
        self._bulk = ThreadPoolExecutor(1, "config-read-bulk")
        self._scanned_at = self._next_scan_at = 0.0
        self._has_read = False
        self.news = asyncio.Event()
        """Set when a read has finished, or anything else calls for another look at `edits`."""
        self.edits: dict[Owner, Edit] = {}
        """The caller removes each as it comes into force."""

    @property
    def is_reading(self) -> bool:
        return bool(self._reads)

    @property
    def is_busy(self) -> bool:
        return self.is_reading or self.news.is_set()

    @property
    def sees_tenants(self) -> bool:
        return bool(self._paths)

    def close(self) -> None:
        for threads in (self._scanner, self._urgent, self._bulk):
            threads.shutdown(wait=False, cancel_futures=True)

    async def wait(self) -> bool:
        """Until there is news, or the next scan is done. Returns whether there was news."""
        with suppress(TimeoutError):
            async with asyncio.timeout(self._next_scan_at - time.monotonic()):
                await self.news.wait()
        if has_news := self.news.is_set():
            await asyncio.sleep(BATCH_S)
        self.news.clear()
        if time.monotonic() >= self._next_scan_at:
            await self._scan()
        return self._collect() or has_news

    def unchanged_for(self, edit: Edit) -> float:
        """The seconds for which scans have seen no write to the edit's files."""
        writes = map(self._cache.written_at, edit.parsed.files)
        return self._scanned_at - max([edit.noticed_after, *writes])

    def read_again(self, owners: Collection[Owner]) -> None:
        loop = asyncio.get_running_loop()

        def done(_: object) -> None:
            if not self.news.is_set():
                with suppress(RuntimeError):  # The loop has closed.
                    loop.call_soon_threadsafe(self.news.set)

        if len(owners) > MAX_URGENT_READS:  # Lets the queueing finish without a rival for the GIL.
            self._bulk.submit(time.sleep, len(owners) * QUEUEING_S)
        for owner in owners:
            self.edits.pop(owner, None)
            if owner in self._reads and not self._reads[owner].cancel():
                continue  # `_collect` will find its result outdated.
            is_urgent = owner is None or len(owners) <= MAX_URGENT_READS
            threads, read = (
                (self._urgent, self._read) if is_urgent else (self._bulk, self._read_gently)
            )
            self._reads[owner] = threads.submit(read, owner, self._cache.changes_since)
            self._reads[owner].add_done_callback(done)

    async def _scan(self) -> None:
        began = time.monotonic()
        self._next_scan_at = began + INTERVAL_S
        if self._has_read and not self._reads:
            self._has_read = False
            self._cache.keep_only({self._listing}.union(*self._files.values()))
        loop = asyncio.get_running_loop()
        changed, paths, moved = await loop.run_in_executor(self._scanner, self._look)
        self._scanned_at, self._paths = began, paths
        if changed:
            # A tenant's own file goes first: it is where a key is revoked.
            own: set[Owner] = {*moved, *(p.stem for p in changed if p.parent == self._listing)}
            concerned = {o for o, files in self._files.items() if not changed.isdisjoint(files)}
            concerned.update(moved)
            self.read_again(concerned & own)
            self.read_again(concerned - own)

    def _look(self) -> tuple[set[Path], dict[str, list[Path]], set[str]]:
        """The changed files, each tenant's paths, and the tenants whose paths have changed."""
        changed, old = self._cache.refresh(), self._paths
        if self._listing not in changed:
            return changed, old, set()
        new = tenant_files(self._cache.get(self._listing))
        return changed, new, {name for name in old | new if old.get(name) != new.get(name)}

    def _collect(self) -> bool:
        """Returns whether any read had finished."""
        finished = [owner for owner, read in self._reads.items() if read.done()]
        outdated = []
        for owner in finished:
            edit = self._reads.pop(owner).result()
            self._has_read = True
            self._files[owner] = edit.parsed.files
            if (
                self._cache.are_current(edit.parsed.files)
                and edit.paths == self._paths.get(owner or "", [])
                and edit.providers is self._config.settings.providers
            ):
                self.edits[owner] = edit
            else:
                outdated.append(owner)
        self.read_again(outdated)
        return bool(finished)

    def _read_gently(self, owner: Owner, noticed_after: float) -> Edit:
        """Read, then sleep: a thread that keeps the GIL delays the loop at every system call."""
        began = time.thread_time()
        edit = self._read(owner, noticed_after)
        time.sleep((time.thread_time() - began) / 2)
        return edit

    def _read(self, owner: Owner, noticed_after: float) -> Edit:
        paths, providers = self._paths.get(owner or "", []), self._config.settings.providers
        edit = Edit(ParsedFile(), paths, providers, noticed_after)
        try:
            if owner is None:
                edit.parsed = read_gateway(self._folder, self._cache)
            elif paths:
                edit.parsed = read_tenant(paths, providers, self._cache)
                edit.keys_env = _key_variables(edit.parsed, paths[0])
                edit.words = _variable_names(edit.parsed.files[paths[0]].content or b"")
            if old := self._config.parsed_files.get(owner):
                _compare(old, edit)
            for policy in filter(None, [edit.parsed.policy, edit.interim]):
                _ = policy.version  # Hashed here, and not on the event loop.
        except Exception as error:
            log.exception("reading an edit failed", tenant=owner)
            message = f"it could not be read ({type(error).__name__})"
            mistake = ConfigIssue(paths[0] if paths else self._folder, 0, "", message)
            known = [*paths, *self._files.get(owner, ())]
            edit.parsed = ParsedFile({one: self._cache.get(one) for one in known}, None, [mistake])
        return edit


def _key_variables(parsed: ParsedFile, path: Path) -> KeyVariables:
    source = parsed.source or _keys_entry(path, parsed.files[path].content or b"")
    written = source and source.data
    with suppress(ValidationError):
        return _KEYS.validate_python(isinstance(written, dict) and written.get("api_keys_env"))
    return ()


def _variable_names(content: bytes) -> set[str]:
    """Found without parsing, so that a syntax error keeps no editor's revoked key alive."""
    text = re.sub(r"(?<!\S)#.*", "", content.decode(errors="replace"))
    return set(re.findall(r"\b[A-Z_][A-Z0-9_]*\b", text))


def _keys_entry(path: Path, content: bytes) -> Source | None:
    """Parse `api_keys_env` alone, so that a syntax error elsewhere keeps no revoked key alive."""
    entries = _KEYS_ENTRY.findall(content)
    with suppress(ConfigError):
        return Source(path, lambda: entries[0]) if len(entries) == 1 else None
    return None


def _compare(old: ParsedFile, edit: Edit) -> None:
    new = edit.parsed
    edit.keys_may_be_truncated = ends_in_its_keys(old, new)
    if new.policy or new.settings:
        edit.may_be_truncated = may_be_truncated(old, new)
    if edit.may_be_truncated and old.policy and new.policy:
        edit.interim = with_new_filters(old.policy, new.policy)
