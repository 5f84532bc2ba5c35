"""A system file, a preset or tables to a system."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import attrs

from fusionkit.core.errors import FusionkitError, raise_all, suggest
from fusionkit.core.interfaces import Extractor
from fusionkit.core.registry import Registry
from fusionkit.core.systems.builder import Builder
from fusionkit.core.systems.settings import NONE
from fusionkit.core.systems.system import DIARISATION, GROUPS, SCHEMA, STAGES, Decision, System
from fusionkit.core.systems.toml_file import TomlFile

RESERVED_COLUMNS = ("model", "test", "llr", "decision", "reason", "route", "fused")


def load_system(
    source: str | Path | Mapping[str, Any],
    overrides: Iterable[str] = (),
    registry: Registry | None = None,
) -> System:
    """A system from a TOML file, a preset's name or tables. The error lists every mistake."""
    registry = registry or Registry()
    if isinstance(source, Mapping):
        document = TomlFile(_copied(source))
    elif Path(source).is_file():
        document = TomlFile.read(Path(source))
    elif str(source) in registry.presets:
        document = TomlFile.read(registry.presets[str(source)])
    else:
        hint = suggest(str(source), registry.presets)
        raise FusionkitError(f"'{source}' is neither a file nor a preset. {hint}")
    document.override(overrides)
    builder = Builder(document.tables, registry, document.folder_of)
    system = _assemble(document.tables, builder)
    raise_all(f"{document.locate(place)}: {text}" for place, text in builder.problems[:50])
    return attrs.evolve(system, file=Path(document.origin) if document.text else None)


def _copied(tables: Mapping[str, Any]) -> dict[str, Any]:
    return {key: _copied(v) if isinstance(v, Mapping) else v for key, v in tables.items()}


def _assemble(tables: dict[str, Any], builder: Builder) -> System:
    problems = builder.problems
    keys = ("schema", "seed", "decision", DIARISATION, *GROUPS, *STAGES)
    for key in tables:
        if key not in keys:
            problems.append(((key,), f"unknown key '{key}'. {suggest(key, keys)}"))
    if tables.get("schema", SCHEMA) != SCHEMA:
        problems.append((("schema",), f"this release reads schema {SCHEMA} only."))
    if type(seed := tables.get("seed", 0)) is not int or seed < 0:
        problems.append((("seed",), "expected a whole number, 0 or more."))
    for group in GROUPS:
        if not isinstance(tables.get(group, {}), Mapping):
            problems.append(((group,), f"expected named tables, such as [{group}.NAME]."))
            del tables[group]
    parts: dict[str, Any] = {group: {} for group in GROUPS}
    for group, kind in GROUPS.items():
        for name, spec in tables.get(group, {}).items():
            reserved = {"classifiers": RESERVED_COLUMNS, "quality": ("audio", "enroll")}
            if name == "use":
                problems.append(((group, name), f"give the table a name, as in [{group}.NAME]."))
            elif not re.fullmatch(r"\w[\w-]*", name) or name in (NONE, *reserved.get(group, ())):
                message = "choose another name: letters, digits, '_' and '-', and no reserved word."
                problems.append(((group, name), message))
            elif built := builder.attempt(kind, spec, (group, name)):
                parts[group][name] = built
    for stage, (wanted, default) in STAGES.items():
        parts[stage] = builder.attempt(wanted, tables.get(stage, default), (stage,))
    parts[DIARISATION] = _diariser(tables.get(DIARISATION, NONE), builder)
    decision = builder.attempt(Decision, tables.get("decision", {}), ("decision",))
    system = System(**parts, decision=decision, seed=seed)
    # Without classifiers the system fuses score files, and a table brings the attributes.
    if "classifiers" in tables and len(system.quality) == len(tables.get("quality", {})):
        problems.extend(system.unknown_attributes(system.attributes))
    return system


def _diariser(spec: Any, builder: Builder) -> Extractor | None:
    if isinstance(spec, Mapping) and spec.get("use") == NONE:
        return None
    found: Extractor | None = builder.attempt(Extractor | None, spec, (DIARISATION,))
    if found and not {"time", "voice"} <= set(found.gives):
        extractors = builder.registry.of_kind("extractor").items()
        able = [name for name, cls in extractors if "voice" in getattr(cls, "gives", ())]
        message = f"needs an extractor of 'time' and 'voice', unlike '{found.name}'."
        builder.problems.append(((DIARISATION,), f"{message} {suggest('', able)}"))
    return found
