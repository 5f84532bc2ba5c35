"""What the lists in a Kaldi data folder have in common."""

import os
from collections.abc import Callable, Container, Sequence
from pathlib import Path

import attrs

from fusionkit.core.errors import raise_all
from fusionkit.formats.text import Row, below_title, read_rows


@attrs.frozen(kw_only=True)
class Reading:
    """How to read data folders. `vectors` names the files of precomputed vectors to load."""

    channel: int | str | None = None
    allow_pipes: bool = False
    vectors: Sequence[str] = ()


def find_file(name: str, folder: Path) -> Path:
    """A listed file: beside the list, in the folder above it, or else from the current folder."""
    path = Path(name)
    for candidate in (path, Path(name.replace("\\", "/"))):
        for base in (folder, folder / "..", Path()):
            if os.path.isfile(base / candidate):
                return base / candidate
    return path


def read_speakers(path: Path) -> dict[str, str]:
    """An `utt2spk` file."""
    rows = below_title(list(read_rows(path)), lambda row: len(row.cells) == 1)
    raise_all(
        row.error("expected `recording speaker`.") for row in rows[:999] if len(row.cells) != 1
    )
    return {row.key: row.rest for row in _distinct(rows, raise_all)}


def _distinct(rows: Sequence[Row], report: Callable[[list[str]], None]) -> list[Row]:
    first: dict[str, Row] = {}
    for row in rows:
        if first.setdefault(row.key, row).cells != row.cells:
            report([row.error(f"'{row.key}' is listed twice, differently.")])
    return list(first.values())


@attrs.define
class Lists:
    """The lists of one folder. What is wrong in them is collected in `problems`."""

    folder: Path
    reading: Reading
    problems: list[str] = attrs.Factory(list)

    def rows(self, name: str, is_data: Callable[[Row], object]) -> list[Row]:
        """The list's rows, without a title or a header above the first that `is_data`."""
        if not (path := self.folder / name).is_file():
            return []
        return _distinct(below_title(list(read_rows(path)), is_data), self.problems.extend)


def members(row: Row, known: Container[str]) -> list[str]:
    """The ids that follow the row's key."""
    return [id for cell in row.cells for id in ([cell] if cell in known else cell.split())] or [""]
