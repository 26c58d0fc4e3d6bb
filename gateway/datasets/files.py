"""Opens a user's data file: text, an .xlsx workbook or Parquet, compressed or not."""

import bz2
import csv
import gzip
import lzma
import re
import sys
import warnings
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from io import BytesIO, StringIO, TextIOWrapper
from pathlib import Path, PurePosixPath
from typing import IO, Any
from zipfile import BadZipFile, ZipFile

from policies.errors import ConfigError, ConfigIssue

MAX_UNPACKED_BYTES = 4 * 2**30
# Formats are told by their magic numbers, since uploads have no name and names can be wrong.
DECOMPRESSORS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh\d": bz2.open,
    rb"\xfd7zXZ": lzma.open,
}
PARQUET = rb"PAR1\x15"
UNSUPPORTED = {
    rb"\xd0\xcf\x11\xe0": "an old Excel (.xls) or Word file, or a workbook with a password",
    rb"%PDF-": "a PDF",
    PARQUET: "a Parquet file",
    rb"SQLite format 3": "an SQLite database",
    rb".{257}ustar[\0 ]": "a tar archive",
    rb"7z\xbc\xaf|Rar!\x1a|\x28\xb5\x2f\xfd": "compressed with 7-Zip, RAR or Zstandard",
    rb"\x89PNG|\xff\xd8\xff": "an image",
    rb"(?i)(\xef\xbb\xbf)?\s*<(\?xml|!doctype|html|table)": "HTML or XML",
}
UNSUPPORTED_ZIPS = {
    "mimetype": "an OpenDocument file (.ods)",
    "word/document.xml": "a Word file",
    "xl/workbook.bin": "an .xlsb workbook",
    "Index/Document.iwa": "a Numbers file",
}
HEAD_BYTES = 4096
_UNPACKING_ERRORS = (OSError, EOFError, RuntimeError, BadZipFile, lzma.LZMAError, zlib.error)
_FILLED_ROW = re.compile(rb"</c>(?:<c [^>]*/>)*+</row>")
_PADDING = re.compile(b'formatCode="00')
_MERGED = re.compile(rb'mergeCell ref="([A-Z]+(\d{1,7}):[A-Z]+(\d{1,7}))"')


class DataFile:
    """The unpacked contents of a file or an upload. Its methods raise `ConfigError`."""

    def __init__(
        self,
        content: bytes | Path,
        path: Path | None = None,
        encoding: str = "utf-8",
        max_bytes: int = MAX_UNPACKED_BYTES,
    ) -> None:
        """An upload has no `path`. `max_bytes` guards against decompression bombs."""
        self.path, self._encoding, self._max_bytes = path, encoding, max_bytes
        self.is_workbook = self.is_parquet = False
        self._source, self._content = content, b""
        self._packed: IO[bytes] | None = None
        self._is_streamed = isinstance(content, Path)
        with self._unpacked() as stream:
            if self.is_workbook or not self._is_streamed:
                self._content = stream.read(min(max_bytes, MAX_UNPACKED_BYTES) + 1)
                self._source, self._is_streamed = b"", False
                self._check_size(len(self._content))

    @classmethod
    def read(cls, path: Path, encoding: str = "utf-8") -> "DataFile":
        return cls(path.read_bytes(), path, encoding)

    @classmethod
    def stream(cls, path: Path, encoding: str = "utf-8") -> "DataFile":
        """Open a file of any size, which may be Parquet. A workbook or a pipe is read whole."""
        return (
            cls(path, path, encoding, sys.maxsize) if path.is_file() else cls.read(path, encoding)
        )

    @property
    def share_read(self) -> float:
        """How far into a streamed file the latest reading has got."""
        if isinstance(self._source, Path) and self._packed and not self._packed.closed:
            return self._packed.tell() / max(self._source.stat().st_size, 1)
        return 1.0

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        with self._unpacked() if self._is_streamed else BytesIO(self._content) as stream:
            yield stream

    def error(self, message: str, line: int = 0, place: str = "") -> ConfigError:
        return ConfigError([ConfigIssue(self.path, line, place, message)])

    def lines(self) -> Iterator[str]:
        """Yield the text's lines with their endings, and without a byte-order mark."""
        if self.is_workbook:
            raise self.error("the file is an Excel workbook, where text is needed")
        try:
            with self.open() as stream, TextIOWrapper(stream, self._encoding, newline="") as text:
                first = text.readline().removeprefix("\ufeff")
                if "\0" in first:  # Binary data and UTF-16 can be valid UTF-8.
                    raise UnicodeError
                yield first
                yield from text
        except LookupError:
            raise self.error(f'--encoding: "{self._encoding}" is unknown; try cp1252') from None
        except UnicodeError:
            option = ", or give its --encoding, such as cp1252 or utf-16" if self.path else ""
            advice = f'save it as UTF-8, which Excel calls "CSV UTF-8"{option}'
            raise self.error(f"the file is not {self._encoding.upper()} text; {advice}") from None

    def worksheets(self, *, hidden: bool = False) -> dict[str, list[str]]:
        """Return the rows of each visible worksheet, or of all with `hidden`, as records of CSV."""
        from openpyxl import load_workbook

        worksheets: dict[str, list[str]] = {}
        size = 0
        warnings.filterwarnings("ignore", module="openpyxl")  # About styles that it drops.
        try:
            pads = any(self._find_in_workbook("xl/styles", _PADDING))
            workbook = load_workbook(BytesIO(self._content), read_only=True, data_only=True)
            for sheet in (
                one for one in workbook.worksheets if hidden or one.sheet_state == "visible"
            ):
                sheet.reset_dimensions()  # Some writers understate them.
                records = worksheets[sheet.title] = []
                for row in map(_padded, sheet.rows) if pads else sheet.values:
                    records.append(_csv_record(row))
                    self._check_size(size := size + len(records[-1]))
        except ConfigError:
            raise
        except Exception as error:  # openpyxl has no error class for a damaged file.
            raise self.error(f"the workbook cannot be read: {error}") from None
        return worksheets

    def count_rows(self) -> int:
        """The rows with a value in a workbook's longest worksheet, without reading them."""
        counts: Counter[str] = Counter()
        for part, _ in self._find_in_workbook("xl/worksheets/", _FILLED_ROW):
            counts[part] += 1
        return max(counts.values(), default=0)

    def merged_rows(self) -> list[tuple[str, int, int]]:
        """Each range of merged cells in a workbook, such as A2:A4, with its first and last row."""
        found = self._find_in_workbook("xl/worksheets/", _MERGED)
        return [(one[1].decode(), int(one[2]), int(one[3])) for _, one in found]

    def _find_in_workbook(
        self, prefix: str, pattern: re.Pattern[bytes]
    ) -> Iterator[tuple[str, re.Match[bytes]]]:
        """Search the XML of some of its parts, a piece at a time, since a search holds the GIL."""
        archive = ZipFile(BytesIO(self._content))
        try:
            for name in (name for name in archive.namelist() if name.startswith(prefix)):
                with archive.open(name) as part:
                    rest = b""
                    while piece := part.read(2**20):
                        text, end = rest + piece, 0
                        for found in pattern.finditer(text):
                            end = found.end()
                            yield name, found
                        rest = text[end:][-1000:]  # A match may span two pieces.
        except _UNPACKING_ERRORS as error:
            raise self.error(f"the workbook cannot be read: {error}") from None

    @contextmanager
    def _unpacked(self) -> Iterator[IO[bytes]]:
        with ExitStack() as stack:
            source = self._source
            stream: IO[bytes] = source.open("rb") if isinstance(source, Path) else BytesIO(source)
            self._packed = stack.enter_context(stream)
            try:
                for magic, decompress in DECOMPRESSORS.items():
                    if re.match(magic, _head(stream)):
                        stream = stack.enter_context(decompress(stream))
                for _ in range(2):  # A workbook is itself a zip archive, and may be inside one.
                    if _head(stream).startswith(b"PK\x03\x04") and not self.is_workbook:
                        stream = stack.enter_context(self._unzip(stream))
                self._check_kind(_head(stream))
                yield stream
            except _UNPACKING_ERRORS as error:
                raise self.error(f"the file cannot be unpacked: {error}") from None

    def _unzip(self, stream: IO[bytes]) -> IO[bytes]:
        """Return an archive's only data file, or a workbook as it is."""
        if stream is not self._packed:  # Seeking would unpack it again, and without a limit.
            stream = BytesIO(stream.read(min(self._max_bytes, MAX_UNPACKED_BYTES) + 1))
            self._check_size(stream.getbuffer().nbytes)
        archive = ZipFile(stream)
        self._check_size(sum(member.file_size for member in archive.infolist()))
        names = archive.namelist()
        if "xl/workbook.xml" in names:
            self.is_workbook = True
            stream.seek(0)
            return stream
        for name, kind in UNSUPPORTED_ZIPS.items():
            if name in names:
                raise self.error(f"the file is {kind}; save the data as CSV or .xlsx")
        names = [name for name in names if _is_data(name)]
        if len(names) != 1:
            listed = ", ".join(names[:5]) or "none"
            raise self.error(f"a zip archive must hold one data file, and this has {listed}")
        return archive.open(names[0])

    def _check_kind(self, head: bytes) -> None:
        self.is_parquet = self._is_streamed and bool(re.match(PARQUET, head))
        for magic, kind in UNSUPPORTED.items():
            if re.match(magic, head, re.DOTALL) and not self.is_parquet:
                raise self.error(f"the file is {kind}; save the data as CSV or .xlsx")

    def _check_size(self, size: int) -> None:
        if size > self._max_bytes:
            raise self.error(f"the file unpacks to more than {self._max_bytes // 2**20:,} MB")


def _head(stream: IO[bytes]) -> bytes:
    head = stream.read(HEAD_BYTES)
    stream.seek(0)
    return head


def _is_data(name: str) -> bool:
    """False for a folder, a hidden file such as macOS adds, a README or a licence."""
    base = PurePosixPath(name).name.lower()
    return not (name.endswith("/") or base.startswith((".", "readme", "license", "licence")))


def _padded(row: Iterable[Any]) -> Iterator[object]:
    """The cells' values. An id that a format like 00000 shows as 00123 is stored as 123."""
    for cell in row:
        is_padded = type(cell.value) is int and not cell.number_format.strip("0")
        yield str(cell.value).zfill(len(cell.number_format)) if is_padded else cell.value


def _csv_record(row: Iterable[object]) -> str:
    record = StringIO()
    # A cell that holds only a date comes as its midnight.
    texts = ("" if cell is None else str(cell).removesuffix(" 00:00:00") for cell in row)
    csv.writer(record).writerow(texts)
    return record.getvalue()
