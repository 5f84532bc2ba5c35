"""Tables of trials, scores and attributes, as people and spreadsheets save them."""

import logging
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import attrs
import numpy as np
import polars as pl

from fusionkit.core.errors import FusionkitError
from fusionkit.core.state import Array
from fusionkit.formats.scores.numbers import MISSING, numbers_in
from fusionkit.formats.text import (
    MOST_TITLE_ROWS,
    decoded,
    has_content,
    number_in,
    read_lines,
    separator_of,
    split,
)

TARGET_WORDS = ("target", "tgt", "tar", "true", "yes", "same", "genuine", "client", "match")
NONTARGET_WORDS = (
    *("nontarget", "non-target", "non_target", "non target", "non", "imp", "false", "no"),
    *("different", "impostor", "imposter", "nonmatch"),
)
LABELS = dict.fromkeys([*TARGET_WORDS, "1", "1.0", "1,0", "+1"], True) | dict.fromkeys(
    [*NONTARGET_WORDS, "0", "0.0", "0,0", "-1"], False
)
SPOOF_WORDS = ("spoof", "spoofed", "fake", "deepfake")
SAMPLE_ROWS = 200
_QUOTED_CELL = re.compile(rb'(?<![^,;\t\n])"(?:[^"]++|"")*+"(?![^,;\t\n])')
log = logging.getLogger(__name__)


def plain_name(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.lower())


@attrs.frozen(eq=False)
class TextTable:
    """Cells as text, so that ids such as `007` and `NA` stay what they are."""

    path: Path
    header: list[str] | None
    cells: pl.DataFrame
    skipped: int
    separator: str | None

    @property
    def width(self) -> int:
        return self.cells.width

    def error(self, row: int, message: str) -> FusionkitError:
        lines = decoded(_unwrapped(read_lines(self.path)), self.path).split("\n")
        numbers = [number for number, line in enumerate(lines, 1) if has_content(line)]
        line = numbers[min(self.skipped + row, len(numbers) - 1)]
        return FusionkitError(f"{self.path}, line {line}: {message}")

    def texts(self, column: int) -> pl.Series:
        return self.cells.to_series(column)

    def codes(self, columns: Sequence[int]) -> tuple[list[tuple[str, ...]], Array]:
        """The distinct values of these columns, sorted, and each row's place among them."""
        series = self.texts(columns[0])
        for column in columns[1:]:
            series = series + "\0" + self.texts(column)
        if series.null_count():
            raise self.error(series.is_null().arg_true()[0], "a value is missing.")
        distinct = series.unique()
        parts = distinct.str.splitn("\0", len(columns)).struct.unnest()
        # Undoes padding, and the apostrophe that keeps a formula as text in a spreadsheet.
        parts = parts.select(pl.all().str.strip_chars().str.replace(r"^'([-=+@])", "$1"))
        ranks = parts.select(pl.concat_str(pl.all(), separator="\0").rank("dense")).to_series()
        places = ranks.to_numpy().astype(np.int32) - 1
        values = parts[np.unique(places, return_index=True)[1]].rows()
        return values, places.take(series.cast(pl.Enum(distinct)).to_physical().to_numpy())

    def numbers(self, column: int) -> Array:
        return numbers_in(self.texts(column), self.separator, self.error)

    def labels(self, column: int, *, spoofs: bool = False) -> Array:
        """1 for a target, 0 for a non-target and, where allowed, −1 for a spoofed trial."""
        known = LABELS | dict.fromkeys(SPOOF_WORDS if spoofs else (), -1)
        values, codes = self.codes([column])
        for number, (value,) in enumerate(values):
            if value.lower() not in known:
                row = int(np.argmax(codes == number))
                raise self.error(row, f"'{value}' is not a label. Use target or nontarget.")
        return np.asarray(np.array([known[value.lower()] for (value,) in values], np.int8)[codes])


def read_table(
    path: Path, header_words: Sequence[str] = (), *, headed: bool = False, one_column: bool = False
) -> TextTable:
    """`header_words` tell a header from data where all cells are text.

    With `one_column`, a comma is a decimal mark.
    """
    data = _unwrapped(read_lines(path))
    sample = _first_lines(data, path)
    if not sample:
        raise FusionkitError(f"{path} is empty.")
    lines = [line for _, line in sample]
    separator = separator_of(lines[min(len(lines) // 2, MOST_TITLE_ROWS) :], ragged=False)
    separator = None if one_column else separator
    rows = [split(line, separator) for line in lines]
    width = Counter(map(len, reversed(rows[len(rows) // 2 :]))).most_common(1)[0][0]
    skipped, header = _preamble(rows, width, header_words, headed)
    for line in lines[: skipped - (header is not None)]:
        log.warning("%s: taken as a title: %.60s", path, line.strip())
    if skipped == len(rows):
        raise FusionkitError(f"{path} has no rows below its header.")
    width = max(width, len(header or ()))
    cells = _cells(data, sample[skipped][0], separator, width, path)
    names = [*header, *[""] * (width - len(header))] if header else None
    used = [
        number
        for number, column in enumerate(cells.iter_columns())
        if column.null_count() < len(column) or (names and names[number])
    ]
    return TextTable(path, names and [names[n] for n in used], cells[:, used], skipped, separator)


def _unwrapped(data: bytes) -> bytes:
    """A space for each line break within a quoted cell, so that a line is a row."""
    if b'"' not in data:
        return data
    text = np.frombuffer(data, np.uint8)
    quotes, ends = (np.flatnonzero(text == ord(mark)) for mark in '"\n')
    if not (np.searchsorted(quotes, ends) % 2).any():
        return data
    return _QUOTED_CELL.sub(lambda cell: cell[0].replace(b"\n", b" "), data)


def _first_lines(data: bytes, path: Path) -> list[tuple[int, str]]:
    lines: list[tuple[int, str]] = []
    for match in re.finditer(rb"[^\n]+", data):
        if has_content(line := decoded(match[0], path)):
            lines.append((match.start(), line))
        if len(lines) == SAMPLE_ROWS or (len(lines) > 20 and match.end() > 4 << 20):
            break
    return lines


def _is_value(cell: str) -> bool:
    return number_in(cell) is not None or cell.lower() in LABELS or cell.lower() in MISSING[1:]


def _preamble(
    rows: list[list[str]], width: int, header_words: Sequence[str], headed: bool
) -> tuple[int, list[str] | None]:
    """How many rows stand above the data, and which of them is the header."""
    body = [row for row in rows[min(len(rows) // 2, MOST_TITLE_ROWS) :] if len(row) == width]
    typed = [c for c in range(width) if sum(_is_value(row[c]) for row in body) > len(body) / 2]
    used = sum(any(row[c] for row in body) for c in range(width))
    top = rows[:MOST_TITLE_ROWS]

    def is_full(row: list[str]) -> bool:
        least = max(used - 1, min(width, 2))
        return len(row) >= width and not any(row[width:]) and sum(map(bool, row)) >= least

    def recurs(number: int) -> bool:
        later = {cell for row in rows[number + 1 :] for cell in row}
        return any(cell in later for cell in rows[number] if cell and not _is_value(cell))

    for number, row in enumerate(top):
        known = sum(plain_name(cell) in header_words for cell in row)
        if is_full(row) and known >= (1 if headed else min(width, 2)) and not recurs(number):
            return number + 1, row[:width]
    for number, (row, following) in enumerate(zip(top, [*rows[1:], []], strict=False)):
        if not number and 2 < len(row) == width - 1 <= len(typed):
            row = ["", *row]  # A matrix whose header has no corner cell.
        valued = len(row) == width and any(_is_value(row[c]) for c in typed)
        if is_full(row) and (not row[0] or (headed and not valued)):
            return number + 1, row[:width]
        # An id that recurs marks a faulty trial, which must be reported and not skipped.
        if recurs(number) or (valued and sum(map(bool, row)) >= min(width, 2)):
            return number, None
        if is_full(row) and not (typed and all(row[c] for c in typed)):
            return number, None
        if is_full(row) and len(following) == width and all(_is_value(following[c]) for c in typed):
            return number + 1, row[:width]
    return 0, None


def _cells(data: bytes, start: int, separator: str | None, width: int, path: Path) -> pl.DataFrame:
    above = data.count(b"\n", 0, start)
    cells = _parsed(data, above, separator, width)
    if cells is None and separator is None:
        text = pl.Series([decoded(data, path)]).str.replace_all(r"[ \t]{2,}|\t", " ")
        evenly_spaced = text.str.replace_all(r" ?\n ?", "\n").str.strip_chars(" ").item()
        cells = _parsed(evenly_spaced.encode(), above, None, width)
    return _line_by_line(data, start, separator, width, path) if cells is None else cells


def _parsed(data: bytes, above: int, separator: str | None, width: int) -> pl.DataFrame | None:
    with suppress(pl.exceptions.PolarsError):
        cells = pl.read_csv(
            data,
            has_header=False,
            separator=separator or " ",
            schema={str(column): pl.String for column in range(width)},
            skip_lines=above,
            # Looking out for either takes as long as the rest of the parsing.
            comment_prefix="# " if b"#" in data else None,
            quote_char='"' if b'"' in data else None,
            null_values=[""],
        )
        if cells.to_series(-1).null_count():
            blank = pl.all().fill_null("").str.strip_chars(" \t\xa0\x1a") == ""
            cells = cells.filter(~pl.all_horizontal(blank))
        if separator or not any(column.null_count() for column in cells.iter_columns()):
            return cells
    return None


def _line_by_line(
    data: bytes, start: int, separator: str | None, width: int, path: Path
) -> pl.DataFrame:
    """Slow, but it mends a faulty row or names it."""
    lines, rows = decoded(data[start:], path).split("\n"), []
    for number, line in enumerate(lines, data.count(b"\n", 0, start) + 1):
        if has_content(line):
            row = split(line, separator)
            if any(row[width:]) or (len(row) < width and separator is None):
                raise FusionkitError(
                    f"{path}, line {number}: {len(row)} values, where the other rows have {width}. "
                    "If ids hold spaces, separate the columns with tabs."
                )
            rows.append("\0".join(row[:width]))
    parts = pl.Series(rows).str.split_exact("\0", width - 1).struct.unnest()
    return parts.select(pl.all().replace("", None))
