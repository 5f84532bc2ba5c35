"""A record of a plugin's code, taken at import so that a later edit cannot pass for what runs."""

import hashlib
import re
import sys
import uuid
from functools import cache
from pathlib import Path

_IMPORT = re.compile(r"^[ \t]*(?:from +(\.*)([\w.]*) +)?import +(\([^)]*\)|[^\n#;]*)", re.MULTILINE)


def source_record(module: str) -> frozenset[tuple[str, str]]:
    """`("file", checksum)` for the module and what it imports from beside it, and
    `("library", name)` for everything else that those files import."""
    package = module.partition(".")[0]
    if package == "fusionkit":
        return frozenset()
    if not (file := getattr(sys.modules.get(module), "__file__", None)) or not Path(file).is_file():
        # Code typed into a prompt has no file, so it shares its results with no other class.
        return frozenset({("file", uuid.uuid4().hex)})
    files, record = [Path(file)], set[tuple[str, str]]()
    root = files[0].parents[module.count(".") + (files[0].name == "__init__.py")]
    for path in files:
        source = path.read_bytes()
        entries, candidates = _read(path, source, root, package)
        record |= entries
        files += [found for found in candidates if found.is_file() and found not in files]
    return frozenset(record)


@cache
def _read(
    path: Path, source: bytes, root: Path, package: str
) -> tuple[set[tuple[str, str]], list[Path]]:
    """One file's entries, and the files that its imports may mean. Many plugins share helpers."""
    entries, candidates = {("file", hashlib.sha256(source).hexdigest())}, []
    for dots, origin, names in _IMPORT.findall(source.decode(errors="replace")):
        targets = [f"{origin}.{name}" for name in re.findall(r"[\w.]+", names)]
        for parts in (name.strip(".").split(".") for name in (origin, *targets) if name):
            if not dots and (parts[0] == "fusionkit" or parts[0] in sys.stdlib_module_names):
                continue
            stem = (path.parents[len(dots) - 1] if dots else root).joinpath(*parts)
            candidates.append(stem.with_suffix(".py"))
            if dots or parts[0] == package:
                candidates.append(stem / "__init__.py")
            else:
                entries.add(("library", parts[0]))
    return entries, [*dict.fromkeys(candidates)]
