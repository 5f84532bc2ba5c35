"""The one place where lists and tables enter: lines, separators and their limits."""

import codecs
import csv
import gzip
import logging
import re
import unicodedata
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import attrs

from fusionkit.core.errors import FusionkitError

MAX_LINE_BYTES = 16 << 20
MAX_FILE_BYTES = 2 << 30
COMMENTS = ("# ", ";;")
_DECIMAL_COMMA = re.compile(r"[-+−]?\d+,\d+([eE][-+]?\d+)?")

_BINARY_FORMATS = {
    b"\x89HDF": "an HDF5 file",
    b"PK\x03\x04": "a workbook or a zip archive",
    b"\xd0\xcf\x11\xe0": "a workbook",
    b"\x93NUMPY": "a NumPy array",
    b"PAR1\x15": "a Parquet file",
    b"MATLAB 5.0": "a MATLAB file",
    b"MATLAB 7.3": "a MATLAB file",
}
MOST_TITLE_ROWS = 10
log = logging.getLogger(__name__)


def read_lines(path: Path) -> bytes:
    """The file as UTF-8, unzipped, without a byte-order mark, with `\\n` ending each line."""
    if not path.is_file():
        raise FusionkitError(f"There is no file {path}.")
    zipped, blocks, size = path.suffix.lower() == ".gz", [], path.stat().st_size
    try:
        with (gzip.open if zipped else open)(path, "rb") as file:
            while size <= MAX_FILE_BYTES and (block := file.read(1 << 22 if zipped else -1)):
                blocks.append(block)
                size = file.tell()
    except (OSError, EOFError, zlib.error) as error:
        raise FusionkitError(f"Cannot read {path}: {error}.") from error
    if size > MAX_FILE_BYTES:
        raise FusionkitError(f"{path} is larger than the limit of 2 GB.")
    data = b"".join(blocks).removeprefix(codecs.BOM_UTF8)
    for signature, kind in _BINARY_FORMATS.items():
        if data.startswith(signature):
            raise FusionkitError(f"{path} is {kind}, which is not read. Export it as text or CSV.")
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        data = decoded(data, path, "utf-16").encode()
    data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in data else data
    start = 0
    while start + MAX_LINE_BYTES < len(data):
        if not (start := data.rfind(b"\n", start, start + MAX_LINE_BYTES + 1) + 1):
            raise FusionkitError(f"{path} has a line longer than the limit of 16 MB.")
    return data


def decoded(data: bytes, path: Path, encoding: str = "utf-8") -> str:
    if "\0" in data[:4096].decode(encoding, "replace"):
        raise FusionkitError(f"{path} is not a text file.")
    with suppress(UnicodeDecodeError):
        if "\0" not in (text := data.decode(encoding)):
            return text
    raise FusionkitError(f"{path} is not UTF-8 text. Save it as UTF-8.")


def composed(text: str) -> str:
    """One spelling for each accented letter. Systems differ in how they store them."""
    return unicodedata.normalize("NFC", text)


def has_content(line: str) -> bool:
    return bool(line.strip(' \t,;"\xa0\x1a')) and not line.lstrip().startswith(COMMENTS)


def split(line: str, separator: str | None) -> list[str]:
    if separator is None and '"' not in line:
        return line.split()
    if separator is None:
        line, separator = " ".join(line.split()), " "
    if '"' not in line:
        return [cell.strip() for cell in line.split(separator)]
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    except csv.Error:
        cells = line.split(separator)
    return [cell.strip() for cell in cells]


def separator_of(lines: Sequence[str], *, ragged: bool) -> str | None:
    """What parts the cells of these data lines. None stands for any white space."""
    for candidate in "\t;,":
        holding = [line for line in lines if candidate in line.strip()]
        if len(holding) < 0.8 * len(lines) or not holding:
            continue
        if candidate == "\t" and not ragged:
            tabbed = {len(line.split("\t")) for line in holding}
            spaced = {len(line.split()) for line in holding}
            if len(spaced) == 1 and (len(tabbed) > 1 or max(tabbed) < 3 <= max(spaced)):
                return None
        if candidate == "," and all(_only_decimal_commas(line) for line in holding):
            continue
        # Transcripts and paths hold punctuation too, but not within their first word.
        if candidate == "\t" or not ragged or all(candidate in s.split()[0] for s in holding):
            return candidate
    return None


def _only_decimal_commas(line: str) -> bool:
    words = line.split()
    return len(words) > 1 and all(_DECIMAL_COMMA.fullmatch(word) for word in words if "," in word)


@attrs.frozen
class Row:
    """A line of a Kaldi list: a key, then the rest, whole and in cells."""

    place: str
    key: str
    rest: str
    cells: list[str]

    def error(self, message: str) -> str:
        return f"{self.place}: {message}"


def read_rows(path: Path) -> Iterator[Row]:
    lines = decoded(read_lines(path), path).split("\n")
    numbered = [(number, line) for number, line in enumerate(lines, 1) if has_content(line)]
    tail = numbered[min(len(numbered) // 2, 5) :][-50:]
    separator = separator_of([line for _, line in tail], ragged=True)
    for number, line in numbered:
        own = separator if separator and separator in line.strip() else None
        key, *cells = [cell for cell in split(line, own) if cell] or [""]
        if own or '"' in line[:1]:
            rest = (own or " ").join(cells)
        else:
            rest = "".join(line.strip().split(maxsplit=1)[1:])
            rest = cells[0] if len(cells) == 1 else rest
        if not line.isascii():
            key, *cells = map(composed, [key, *cells])
        yield Row(f"{path}, line {number}", key, rest, cells)


def below_title(rows: Sequence[Row], is_data: Callable[[Row], object]) -> list[Row]:
    """The rows without a title or header, which is named in a warning.

    A leading row that fails `is_data` but looks like the rows below is kept, for its reader to
    find fault with: its key is of their pattern, or it has numbers where they do.
    """
    start = next((number for number, row in enumerate(rows) if is_data(row)), 0)

    def pattern(row: Row) -> str:
        return re.sub(r"\d+", "0", row.key)

    def numeric(row: Row) -> set[int]:
        return {at for at, cell in enumerate(row.cells) if number_in(cell) is not None}

    data = rows[start : start + 1000] if start else []
    patterns, columns = {*map(pattern, data)}, numeric(data[0]) if data else set()
    for number, row in enumerate(rows[:start]):
        alike = pattern(row) in patterns or len(numeric(row) & columns) >= min(len(columns), 2) > 0
        if alike or number == MOST_TITLE_ROWS:
            return list(rows[number:])
        log.warning("%s", row.error(f"taken as a title: {row.key} {row.rest:.60}"))
    return list(rows[start:])


def number_in(text: str) -> float | None:
    """The number that the text spells, with a decimal point or comma."""
    try:
        return None if "_" in text else float(text.replace(",", ".").replace("−", "-"))
    except ValueError:
        return None
