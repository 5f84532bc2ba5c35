"""A system: components wired together, and how it decides."""

import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import attrs
import tomli_w

from fusionkit.core.builder import Place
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
from fusionkit.core.errors import FusionkitError, blame, suggest
from fusionkit.core.settings import NONE, as_table
from fusionkit.core.trials import AUDIO_ATTRIBUTES, ENROLMENT, matching

SCHEMA = 1
GROUPS = {
    "extractors": Extractor,
    "degradations": Degradation,
    "classifiers": Classifier,
    "quality": QualityEstimator,
    "rejectors": Rejector,
}
STAGES: dict[str, tuple[Any, str]] = {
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

    @property
    def names(self) -> dict[Component, str]:
        """The parts that others may refer to by name."""
        named = (*self.extractors.items(), *self.degradations.items())
        return {part: name for name, part in named}

    def walk(self) -> Iterator[tuple[str, Component]]:
        """Every component in use, by the dotted path that leads to it."""
        for group in ("classifiers", "quality", "rejectors"):
            for name, component in getattr(self, group).items():
                yield from component.walk(f"{group}.{name}")
        for stage in STAGES:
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
        named = self.names
        tables: dict[str, Any] = {"schema": SCHEMA, "seed": self.seed}
        for group in GROUPS:
            if members := getattr(self, group):
                tables[group] = {name: as_table(part, named) for name, part in members.items()}
        for stage in (*STAGES, "decision"):
            part = getattr(self, stage)
            tables[stage] = as_table(part, named) if part else {"use": NONE}
        return tables

    def toml(self) -> str:
        return tomli_w.dumps(self.tables())
