"""Columns of numbers, as people and spreadsheets write them."""

from collections.abc import Callable

import numpy as np
import polars as pl

from fusionkit.core.errors import FusionkitError
from fusionkit.core.state import Array

MISSING = (
    *("", "nan", "-nan", "na", "n/a", "n.a.", "#n/a", "<na>", "null", "none"),
    *("unknown", "missing", "?", "-", "--", "–", "—"),
)
_GROUPED = r"^[-+]?[1-9]\d{{0,2}}({0}\d{{3}})+({1}\d+)?$"
_THOUSANDS_OR_DECIMAL = r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$"


def numbers_in(
    texts: pl.Series, separator: str | None, error: Callable[[int, str], FusionkitError]
) -> Array:
    """NaN where a cell is empty or says that it is missing. `error` names a row."""
    values = texts.cast(pl.Float64, strict=False)
    # Spreadsheets that part cells with semicolons may part thousands with points.
    if values.null_count() == texts.null_count() and separator != ";":
        return values.fill_null(np.nan).to_numpy(writable=True)

    def refuse(rows: pl.Series, problem: str) -> None:
        if rows.any():
            raise error(row := rows.arg_true()[0], f"'{texts[row]}' {problem}")

    cells = texts.str.strip_chars().str.replace("−", "-", literal=True)
    cells = cells.set(cells.str.to_lowercase().is_in(MISSING), None)
    spaced = cells.str.contains(_GROUPED.format(r"[\s'’]", "[.,]")).fill_null(False)
    cells = cells.str.replace_all(r"[\s'’]", "").zip_with(spaced, cells)
    for mark, other in ",.", ".,":
        marked = cells.filter(cells.str.contains(mark, literal=True))
        grouped = marked.str.contains(_GROUPED.format(f"[{mark}]", f"[{other}]"))
        if grouped.all() and not marked.str.contains(_THOUSANDS_OR_DECIMAL).all():
            cells = cells.str.replace_all(mark, "", literal=True)
    commas, points = (cells.str.contains(mark, literal=True) for mark in ",.")
    either = "could be a decimal or thousands"
    if points.any():
        refuse(commas, f"{either}, as the column also has points. Use one decimal mark only.")
    foreign = points if separator == ";" else commas
    whole_numbers_too = not foreign.all()
    if cells.filter(foreign).str.contains(_THOUSANDS_OR_DECIMAL).all() and (
        whole_numbers_too or separator == ","
    ):
        refuse(foreign, f"{either}. Save numbers with no mark between thousands.")
    values = cells.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    refuse(values.is_null() & cells.is_not_null(), "is not a number.")
    return values.fill_null(np.nan).to_numpy(writable=True)
