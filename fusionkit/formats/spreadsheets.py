"""What a table needs so that a spreadsheet opens it as it was meant."""

from pathlib import Path

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def separator_for(path: Path) -> str:
    return "," if path.suffix.lower() == ".csv" else "\t"


def as_text(cell: str) -> str:
    """The cell in a form that no spreadsheet runs as a formula."""
    return f"'{cell}" if cell.startswith(_FORMULA_STARTS) else cell
