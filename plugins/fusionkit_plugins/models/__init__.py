"""The built-in trained models."""

from collections.abc import Iterable
from pathlib import Path

from fusionkit import hookimpl


@hookimpl
def fusionkit_models() -> Iterable[Path]:
    return [Path(__file__).parent / "general"]
