"""A system: components wired together, and how it decides."""

import math
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import attrs
import tomli_w

from fusionkit.core.component import Component, setting
from fusionkit.core.errors import FusionkitError, blame, suggest
from fusionkit.core.interfaces import (
    Classifier,
    Degradation,
    Extractor,
    Fuser,
    QualityEstimator,
    Rejector,
    Router,
)
from fusionkit.core.systems.settings import NONE, Place, as_table
from fusionkit.core.trials import AUDIO_ATTRIBUTES, ENROLMENT, matching

SCHEMA = 1
DIARISATION = "diarisation"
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
    "adaptation": (Fuser | None, NONE),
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
        """The natural-log likelihood ratio at which the two decisions cost the same."""
        return math.log(self.cost_false_alarm * (1 - self.prior) / (self.cost_miss * self.prior))


@attrs.frozen(kw_only=True)
class System:
    """Components wired together, not yet trained. `file` is where it was read from.

    `diarisation` is an extractor of `time`, the frames that hold speech, and `voice`, a number for
    each. It may add `faint`, the frames of speech that it leaves out. Without it, every recording
    is taken to hold one voice.
    """

    extractors: Mapping[str, Extractor]
    degradations: Mapping[str, Degradation]
    classifiers: Mapping[str, Classifier]
    quality: Mapping[str, QualityEstimator]
    router: Router | None
    fuser: Fuser
    calibration: Fuser | None
    adaptation: Fuser | None
    bounds: Fuser | None
    rejectors: Mapping[str, Rejector]
    decision: Decision
    seed: int
    diarisation: Extractor | None = None
    file: Path | None = attrs.field(default=None, eq=False, repr=False)

    @property
    def attributes(self) -> tuple[str, ...]:
        """The names of the quality attributes that it measures."""
        measured = [f"{name}.{a}" for name, q in self.quality.items() for a in q.attributes]
        return (*AUDIO_ATTRIBUTES, *measured)

    @property
    def names(self) -> dict[Component, str]:
        """The parts that others may refer to by name."""
        named = (*self.extractors.items(), *self.degradations.items())
        return {part: name for name, part in named}

    @property
    def scorers(self) -> dict[str, Component]:
        """The sections that read recordings, by dotted path."""
        groups = ("classifiers", "quality")
        named = {f"{g}.{name}": part for g in groups for name, part in getattr(self, g).items()}
        return named | ({DIARISATION: self.diarisation} if self.diarisation else {})

    @property
    def fusion(self) -> dict[str, Component]:
        """The sections that turn scores into an answer, by dotted path."""
        stages = {stage: part for stage in STAGES if (part := getattr(self, stage))}
        return stages | {f"rejectors.{name}": part for name, part in self.rejectors.items()}

    def walk(self) -> Iterator[tuple[str, Component]]:
        """Every component in use, by the dotted path that leads to it."""
        for path, section in (self.scorers | self.fusion).items():
            yield from section.walk(path)

    def values_naming(self, what: str) -> Iterator[tuple[Place, str]]:
        """The values of all settings that were declared with `names=what`."""
        for path, component in self.walk():
            for name, value in component.values_naming(what):
                yield (*path.split("."), name), value

    def unknown_attributes(self, available: Iterable[str]) -> Iterator[tuple[Place, str]]:
        """The settings that name an attribute which is not `available`."""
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

    def tables(self, portable: bool = False) -> dict[str, Any]:
        """The system with every setting filled in, as a system file would hold it.

        `portable` gives the form that a saved model holds, without this machine's paths.
        """
        named = self.names
        tables: dict[str, Any] = {"schema": SCHEMA, "seed": self.seed}
        for group in GROUPS:
            if members := getattr(self, group):
                tables[group] = {n: as_table(part, named, portable) for n, part in members.items()}
        if self.diarisation:
            tables[DIARISATION] = as_table(self.diarisation, named, portable)
        for stage in (*STAGES, "decision"):
            part = getattr(self, stage)
            tables[stage] = as_table(part, named, portable) if part else {"use": NONE}
        return tables

    def toml(self, portable: bool = False) -> str:
        """The text of a system file with every setting filled in."""
        return tomli_w.dumps(self.tables(portable))
