"""Tables and messages for a terminal. Users' text is never read as markup or control codes."""

import math
import re
import sys
from collections.abc import Iterable

from fusionkit.core.component import Table

_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def printable(text: str) -> str:
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def without_surrogates(text: str) -> str:
    """Escapes the bytes of a file name that is not UTF-8, which could not be written otherwise."""
    return text.encode(errors="backslashreplace").decode()


def formatted(value: object) -> str:
    if isinstance(value, float):
        return "" if math.isnan(value) else f"{value:.3f}" if abs(value) < 1000 else f"{value:,.0f}"
    return f"{value:,}" if type(value) is int else "" if value is None else str(value)


def print_tables(tables: Iterable[Table]) -> None:
    import rich.table
    from rich import box
    from rich.console import Console

    width = None if sys.stdout.isatty() else 240
    console = Console(markup=False, highlight=False, emoji=False, width=width)
    for table in tables:
        grid = rich.table.Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
        for name in table.header:
            grid.add_column(printable(name), overflow="fold")
        for row in table.rows:
            grid.add_row(*(printable(formatted(value)) for value in row))
        console.print(printable(table.title), style="bold")
        console.print(grid)
        console.print()
