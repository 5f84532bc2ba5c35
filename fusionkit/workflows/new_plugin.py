"""Writes an installable plugin package to start from."""

import importlib.util
import keyword
import re
from pathlib import Path
from string import Template

from fusionkit.core.errors import FusionkitError
from fusionkit.core.registry import Registry
from fusionkit.core.systems.loading import RESERVED_COLUMNS
from fusionkit.runtime.files import atomic_folder

_FILES = {
    "pyproject.toml": "pyproject.toml",
    "plugin.py": "src/$module/__init__.py",
    "system.toml": "system.toml",
    "test.py": "tests/test_$module.py",
    "README.md": "README.md",
}


def new_plugin(name: str, parent: str | Path = ".") -> Path:
    """Writes an installable plugin package to `parent/name`, and returns that folder.

    It holds a working classifier, a system file and a test.
    """
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9]*([-_][A-Za-z0-9]+)*", name):
        raise FusionkitError(
            "A plugin's name is letters and digits, joined by '-', as in my-level."
        )
    module = name.lower().replace("-", "_")
    taken = {*Registry().of_kind("classifier"), *RESERVED_COLUMNS, "acoustic", "none", "use"}
    if name in taken or keyword.iskeyword(module):
        raise FusionkitError(f"The name '{name}' is taken. Choose another.")
    installed = importlib.util.find_spec(module)
    if installed and installed.origin:
        raise FusionkitError(f"A Python module called '{module}' exists. Choose another name.")
    values = {"name": name, "module": module, "cls": module.title().replace("_", "") + "Level"}
    with atomic_folder(target := Path(parent) / name) as folder:
        for source, destination in _FILES.items():
            path = folder / Template(destination).substitute(values)
            path.parent.mkdir(parents=True, exist_ok=True)
            template = (Path(__file__).parent / "templates" / f"{source}.txt").read_text("utf-8")
            path.write_text(Template(template).substitute(values), "utf-8")
    return target
