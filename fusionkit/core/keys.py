"""Cache keys. They follow source code, settings and content, and never a path."""

import ast
import hashlib
import json
import sys
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path

import attrs

from fusionkit.core.components import Component

# Raise this when a change outside the plugins, such as to decoding, alters what they are given.
ENGINE_VERSION = 2


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, default=str).encode()).hexdigest()[:40]


def recipe(component: Component, key_of: Callable[[Component], str]) -> str:
    """A key for the component's code and settings, with `key_of` standing for each part."""
    plain = {
        field.name: value
        for field in attrs.fields(type(component))
        if not _holds_components(value := getattr(component, field.name))
        and not field.metadata.get("local")
    }
    parts = {name: key_of(part) for name, part in component.parts().items()}
    return digest(ENGINE_VERSION, component.name, source_digest(type(component)), plain, parts)


def _holds_components(value: object) -> bool:
    return any(isinstance(v, Component) for v in (value if isinstance(value, tuple) else [value]))


@cache
def source_digest(cls: type) -> str:
    """Covers the modules of the class and its bases, and what they import from beside them."""
    seen: dict[Path, str] = {}
    for base in cls.__mro__:
        module = sys.modules[base.__module__]
        package = base.__module__.partition(".")[0]
        if package == "fusionkit" or package in sys.stdlib_module_names:
            continue
        if not (file := getattr(module, "__file__", None)):
            # Code typed into a prompt has no file, so it shares its cache with no other class.
            return digest(id(cls), hash(base.__module__ + cls.__qualname__))
        path = Path(file)
        root = path.parents[base.__module__.count(".") + (path.name == "__init__.py")]
        pending = [path]
        while pending:
            if (path := pending.pop()) not in seen:
                seen[path], imports = _parsed(path, path.read_bytes())
                pending.extend(_local_files(imports, path, root, package))
    return digest(cls.__qualname__, sorted(seen.values()))


@cache
def _parsed(path: Path, source: bytes) -> tuple[str, list[tuple[int, str]]]:
    if path.suffix != ".py":
        return hashlib.sha256(source).hexdigest(), []
    tree = ast.parse(source)
    imports: list[tuple[int, str]] = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            imports += [(0, alias.name) for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            names = ["", *(alias.name for alias in node.names)]
            imports += [(node.level, f"{node.module or ''}.{name}".strip(".")) for name in names]
    # The tree leaves out comments and layout, which change no result.
    return digest(ast.dump(tree)), imports


def _local_files(
    imports: list[tuple[int, str]], importer: Path, root: Path, package: str
) -> Iterator[Path]:
    for level, name in imports:
        if level or name.partition(".")[0] == package or "." not in name:
            stem = (importer.parents[level - 1] if level else root).joinpath(*name.split("."))
            candidates = [stem.with_suffix(".py")]
            if level or name.partition(".")[0] == package:
                candidates.append(stem / "__init__.py")
            yield from filter(Path.is_file, candidates)
