"""What plugins there are, and their settings, taken from the code."""

import inspect
import json
from collections.abc import Mapping
from typing import Any, get_args

import attrs

from fusionkit.core.component import Component, Table
from fusionkit.core.errors import FusionkitError, suggest
from fusionkit.core.interfaces import KINDS
from fusionkit.core.registry import Registry
from fusionkit.core.systems.settings import is_choice

_HEADINGS = {
    "extractor": "extractors.{}",
    "classifier": "classifiers.{}",
    "quality": "quality.{}",
    "rejector": "rejectors.{}",
    "degradation": "degradations.{}",
    "router": "router",
    "fuser": "fuser",
}


def in_order(registry: Registry) -> list[type[Component]]:
    kinds = [kind.kind for kind in KINDS]
    return sorted(registry.components.values(), key=lambda cls: (kinds.index(cls.kind), cls.name))


def list_plugins(registry: Registry | None = None) -> list[dict[str, str]]:
    """The kind, name, origin and summary of every component, preset and ready model."""
    registry = registry or Registry()
    rows = [
        (c.kind, c.name, registry.origins[c], inspect.getdoc(c) or "") for c in in_order(registry)
    ]
    for name, path in sorted(registry.presets.items()):
        first = path.read_text("utf-8").partition("\n")[0]
        rows.append(("preset", name, registry.origins[path], first[2:] if first[:1] == "#" else ""))
    for name, path in sorted(registry.models.items()):
        rows.append(("model", name, registry.origins[path], "Trained, and ready to use."))
    return [
        {"kind": kind, "name": name, "origin": origin, "summary": text.partition("\n")[0]}
        for kind, name, origin, text in rows
    ]


def toml_value(value: Any) -> str:
    if isinstance(value, Mapping):
        return "{ " + ", ".join(f"{key} = {toml_value(item)}" for key, item in value.items()) + " }"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(toml_value, value))}]"
    return json.dumps("none" if value is None else value, ensure_ascii=False, default=str)


def settings_table(cls: type[Component]) -> Table:
    rows = []
    for field in attrs.fields(cls):
        literals = [t for t in (field.type, *get_args(field.type)) if is_choice(t)]
        choices = f" ({', '.join(get_args(literals[0]))})" if literals else ""
        default = "" if field.default is attrs.NOTHING else toml_value(field.default)
        rows.append([field.name, default, field.metadata.get("description", "") + choices])
    return Table(cls.name, ("setting", "default", "meaning"), rows)


def describe_plugin(name: str, registry: Registry | None = None) -> str:
    """TOML, ready to copy: a preset's whole file, or a component with its defaults explained."""
    registry = registry or Registry()
    texts = [registry.presets[name].read_text("utf-8")] if name in registry.presets else []
    if name in registry.models:
        texts.append((registry.models[name] / "system.toml").read_text("utf-8"))
    for cls in in_order(registry):
        if cls.name == name:
            about = [
                f"The {cls.kind} '{name}', from {registry.origins[cls]}.",
                *(inspect.getdoc(cls) or "").splitlines(),
            ]
            lines = [
                *(f"# {line}".rstrip() for line in about),
                f"[{_HEADINGS[cls.kind].format(name)}]",
                f'use = "{name}"',
            ]
            lines += [
                f"{key} = {value}  # {meaning}".rstrip("# ")
                for key, value, meaning in settings_table(cls).rows
            ]
            # Beside a preset of the same name, it is shown as a comment, so the file still loads.
            texts.append(
                "".join(f"{'# ' * (bool(texts) and line[0] != '#')}{line}\n" for line in lines)
            )
    if not texts:
        names = [row["name"] for row in list_plugins(registry)]
        raise FusionkitError(f"No plugin or preset is called '{name}'. {suggest(name, names)}")
    return "\n".join(texts)
