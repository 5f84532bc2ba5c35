"""A system: components wired together by a TOML file."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import attrs
import tomli_w

from fusionkit.core.components import (
    Classifier,
    Component,
    Degradation,
    Extractor,
    Fuser,
    QualityEstimator,
    Rejector,
    Router,
    setting,
)
from fusionkit.core.document import Document
from fusionkit.core.errors import FusionkitError, blame, raise_all, suggest
from fusionkit.core.registry import Registry
from fusionkit.core.settings import NONE, Builder, Place, as_table
from fusionkit.core.trials import AUDIO_ATTRIBUTES, ENROLMENT, matching

SCHEMA = 1
RESERVED_LEVELS = ("model", "test", "llr", "decision", "reason", "route", "fused")
_GROUPS = {
    "extractors": Extractor,
    "degradations": Degradation,
    "classifiers": Classifier,
    "quality": QualityEstimator,
    "rejectors": Rejector,
}
_STAGES: dict[str, tuple[Any, str]] = {
    "router": (Router | None, NONE),
    "fuser": (Fuser, "logistic"),
    "calibration": (Fuser | None, "duration"),
    "bounds": (Fuser | None, "elub"),
}


@attrs.frozen
class Decision:
    """The prior and the costs that turn an LLR into `target` or `nontarget`."""

    prior: float = setting(0.5, "The probability of a target before the evidence")
    cost_miss: float = setting(1.0, "The cost of rejecting a target")
    cost_false_alarm: float = setting(1.0, "The cost of accepting a non-target")

    def __attrs_post_init__(self) -> None:
        costs = (self.cost_miss, self.cost_false_alarm)
        if not 0 < self.prior < 1 or not all(0 < cost < math.inf for cost in costs):
            raise FusionkitError("The prior must lie between 0 and 1, and costs must be positive.")

    @property
    def threshold(self) -> float:
        return math.log(self.cost_false_alarm * (1 - self.prior) / (self.cost_miss * self.prior))


@attrs.frozen(kw_only=True)
class System:
    extractors: Mapping[str, Extractor]
    degradations: Mapping[str, Degradation]
    classifiers: Mapping[str, Classifier]
    quality: Mapping[str, QualityEstimator]
    router: Router | None
    fuser: Fuser
    calibration: Fuser | None
    bounds: Fuser | None
    rejectors: Mapping[str, Rejector]
    decision: Decision
    seed: int

    @property
    def attributes(self) -> tuple[str, ...]:
        measured = [f"{name}.{a}" for name, q in self.quality.items() for a in q.attributes]
        return (*AUDIO_ATTRIBUTES, *measured)

    def walk(self) -> Iterator[tuple[str, Component]]:
        """Every component in use, by the dotted path that leads to it."""
        for group in ("classifiers", "quality", "rejectors"):
            for name, component in getattr(self, group).items():
                yield from component.walk(f"{group}.{name}")
        for stage in _STAGES:
            if component := getattr(self, stage):
                yield from component.walk(stage)

    def values_naming(self, what: str) -> Iterator[tuple[Place, str]]:
        """The values of all settings that were declared with `names=what`."""
        for path, component in self.walk():
            for field in attrs.fields(type(component)):
                if field.metadata.get("names") == what:
                    value = getattr(component, field.name)
                    for item in value if isinstance(value, tuple) else [value]:
                        yield (*path.split("."), field.name), item

    def unknown_attributes(self, available: Iterable[str]) -> Iterator[tuple[Place, str]]:
        known = [name for plain in available for name in (plain, ENROLMENT + plain)]
        for place, pattern in self.values_naming("attributes"):
            if pattern != "*" and not matching([pattern], known):
                yield place, f"unknown attribute '{pattern}'. {suggest(pattern, known)}"

    def unmet_needs(self) -> Iterator[str]:
        """What the components need and this machine lacks."""
        for part in dict.fromkeys(part for _, part in self.walk()):
            try:
                with blame(part.name, "checking its needs"):
                    part.check()
            except FusionkitError as error:
                yield str(error)

    def tables(self) -> dict[str, Any]:
        """The system with every setting filled in, as a system file would hold it."""
        named: dict[Component, str] = {part: name for name, part in self.extractors.items()}
        named |= {part: name for name, part in self.degradations.items()}
        tables: dict[str, Any] = {"schema": SCHEMA, "seed": self.seed}
        for group in _GROUPS:
            if members := getattr(self, group):
                tables[group] = {name: as_table(part, named) for name, part in members.items()}
        for stage in (*_STAGES, "decision"):
            part = getattr(self, stage)
            tables[stage] = as_table(part, named) if part else {"use": NONE}
        return tables

    def toml(self) -> str:
        return tomli_w.dumps(self.tables())


def load_system(
    source: str | Path | Mapping[str, Any],
    overrides: Iterable[str] = (),
    registry: Registry | None = None,
) -> System:
    """A system from a TOML file, a preset's name or tables. The error lists every mistake."""
    registry = registry or Registry()
    if isinstance(source, Mapping):
        document = Document(_copied(source))
    elif Path(source).is_file():
        document = Document.read(Path(source))
    elif str(source) in registry.presets:
        document = Document.read(registry.presets[str(source)])
    else:
        hint = suggest(str(source), registry.presets)
        raise FusionkitError(f"'{source}' is neither a file nor a preset. {hint}")
    document.override(overrides)
    builder = Builder(document.tables, registry, document.folder_of)
    system = _assemble(document.tables, builder)
    raise_all(f"{document.locate(place)}: {text}" for place, text in builder.problems[:50])
    return system


def _copied(tables: Mapping[str, Any]) -> dict[str, Any]:
    return {key: _copied(v) if isinstance(v, Mapping) else v for key, v in tables.items()}


def _assemble(tables: dict[str, Any], builder: Builder) -> System:
    problems = builder.problems
    keys = ("schema", "seed", "decision", *_GROUPS, *_STAGES)
    for key in tables:
        if key not in keys:
            problems.append(((key,), f"unknown key '{key}'. {suggest(key, keys)}"))
    if tables.get("schema", SCHEMA) != SCHEMA:
        problems.append((("schema",), f"this release reads schema {SCHEMA} only."))
    if type(seed := tables.get("seed", 0)) is not int or seed < 0:
        problems.append((("seed",), "expected a whole number, 0 or more."))
    for group in _GROUPS:
        if not isinstance(tables.get(group, {}), Mapping):
            problems.append(((group,), f"expected named tables, such as [{group}.NAME]."))
            del tables[group]
    parts: dict[str, Any] = {group: {} for group in _GROUPS}
    for group, kind in _GROUPS.items():
        for name, spec in tables.get(group, {}).items():
            reserved = {"classifiers": RESERVED_LEVELS, "quality": ("audio", "enroll")}
            if name == "use":
                problems.append(((group, name), f"give the table a name, as in [{group}.NAME]."))
            elif not re.fullmatch(r"\w[\w-]*", name) or name in (NONE, *reserved.get(group, ())):
                message = "choose another name: letters, digits, '_' and '-', and no reserved word."
                problems.append(((group, name), message))
            elif built := builder.attempt(kind, spec, (group, name)):
                parts[group][name] = built
    for stage, (wanted, default) in _STAGES.items():
        parts[stage] = builder.attempt(wanted, tables.get(stage, default), (stage,))
    decision = builder.attempt(Decision, tables.get("decision", {}), ("decision",))
    system = System(**parts, decision=decision, seed=seed)
    # Without classifiers the system fuses score files, and a table brings the attributes.
    if "classifiers" in tables and len(system.quality) == len(tables.get("quality", {})):
        problems.extend(system.unknown_attributes(system.attributes))
    return system
