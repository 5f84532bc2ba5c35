"""Keeps an output from replacing a file that is someone else's."""

import os
from collections.abc import Iterable
from pathlib import Path

from fusionkit.core.errors import FusionkitError


def claim_output(
    path: Path, mark: bytes | None, inputs: Iterable[Path] = (), *, at_end: bool = False
) -> None:
    """Refuses an existing `path`, unless it is no input and starts with fusionkit's `mark`.

    With `at_end` the mark is looked for there, where a PDF keeps its maker's name.
    """
    if not path.exists():
        if blocker := next((p for p in path.parents if p.exists() and not p.is_dir()), None):
            raise FusionkitError(f"Cannot write {path}: {blocker} is a file.")
        return
    if any(os.path.exists(source) and path.samefile(source) for source in inputs):
        raise FusionkitError(f"{path} is also an input. Choose another name for the output.")
    if mark and path.is_file():
        with path.open("rb") as file:
            file.seek(max(path.stat().st_size - (1 << 16), 0) if at_end else 0)
            if mark in file.read(-1 if at_end else 1024):
                return
    raise FusionkitError(
        f"{path} already exists, and nothing shows that fusionkit wrote it. "
        "Choose another name, or remove it."
    )
