"""The built-in system files."""

from collections.abc import Iterable
from pathlib import Path

from fusionkit import hookimpl


@hookimpl
def fusionkit_presets() -> Iterable[Path]:
    return sorted(Path(__file__).parent.glob("*.toml"))
