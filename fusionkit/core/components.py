"""The seven kinds of component. A plugin subclasses one, as a frozen attrs class of settings."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Literal, TypeVar

import attrs
import numpy as np

from fusionkit.core.state import Array, State
from fusionkit.core.trials import Trials

if TYPE_CHECKING:
    from fusionkit.core.context import Context
    from fusionkit.core.recording import Recording

T = TypeVar("T")


def setting(
    default: T,
    description: str,
    *,
    minimum: float | None = None,
    maximum: float | None = None,
    names: Literal["attributes", "file", "vectors"] | None = None,
    local: bool = False,
) -> T:
    """A field of a component. `names` says what a text value refers to, so it can be checked.

    A `local` setting suits a machine and changes no result, so a trained model may override it.
    """
    metadata = {"description": description, "minimum": minimum, "maximum": maximum, "names": names}
    metadata["local"] = local or names == "file"
    return attrs.field(default=default, metadata=metadata, kw_only=True)


def uses(default: object, description: str, *, needs: str | None = None) -> Any:
    """A field that holds other components. The default is written as in a system file.

    `needs` names the array that is read from an extractor, to be checked against its `gives`.
    """
    metadata = {"description": description, "needs": needs}
    return attrs.field(default=default, metadata=metadata, kw_only=True)


@attrs.frozen
class Table:
    """Something that a component learned, in a form that the terminal and reports can show."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[object]]


@attrs.frozen
class Component(ABC):
    name: ClassVar[str]
    kind: ClassVar[str]
    state_version: ClassVar[int] = 1

    def parts(self) -> dict[str, Component]:
        """The components that this one works with, under names that stay the same."""
        found: dict[str, Component] = {}
        for field in attrs.fields(type(self)):
            value = getattr(self, field.name)
            if isinstance(value, Component):
                found[field.name] = value
            elif isinstance(value, tuple):
                parts = [item for item in value if isinstance(item, Component)]
                found |= {f"{field.name}.{index}": part for index, part in enumerate(parts)}
        return found

    def walk(self, place: str) -> Iterator[tuple[str, Component]]:
        """This component and all below it, each after its parts."""
        for name, part in self.parts().items():
            yield from part.walk(f"{place}.{name}")
        yield place, self

    @property
    def has_time_axis(self) -> bool:
        """Whether a part of a recording means something to this component."""
        return all(part.has_time_axis for part in self.parts().values())

    def describe(self, state: State) -> list[Table]:
        return []

    def check(self) -> None:  # noqa: B027
        """Raises FusionkitError if this machine lacks something that the component needs."""

    def verify(self, state: State) -> None:  # noqa: B027
        """Raises FusionkitError if a stored state cannot be used here, say for a changed file."""

    def migrate(self, state: State, version: int) -> State | None:
        """A state stored under an earlier `state_version`, in today's form."""
        return None


@attrs.frozen
class Learner(Component):
    """A component that may learn from recordings."""

    def fit(self, context: Context) -> State:
        return {}


@attrs.frozen
class Extractor(Learner):
    """Features that several components share.

    A `framewise` extractor returns `time`, the numbers of the 10 ms frames that it keeps, and
    arrays with one row for each. They are computed on the whole recording and then sliced.
    """

    kind = "extractor"
    framewise: ClassVar[bool] = False
    gives: ClassVar[tuple[str, ...]] = ()

    @abstractmethod
    def extract(self, state: State, recording: Recording) -> State: ...


@attrs.frozen
class Classifier(Learner):
    """One speech level."""

    kind = "classifier"

    @property
    def columns(self) -> tuple[str, ...]:
        return ("score",)

    @property
    def learns_from_dev(self) -> bool:
        """Whether `fit` reads `context.dev`. The fuser is then given out-of-fold scores."""
        parts = self.parts().values()
        return any(isinstance(part, Classifier) and part.learns_from_dev for part in parts)

    @abstractmethod
    def enroll(self, state: State, recordings: Sequence[Recording]) -> State:
        """A speaker's model. An empty one is no evidence, and never reaches `score`."""

    @abstractmethod
    def score(
        self, state: State, models: Sequence[State], probes: Sequence[Recording], pairs: Array
    ) -> Array:
        """One row for each (model, probe) row of `pairs`. NaN is no evidence."""


@attrs.frozen
class QualityEstimator(Learner):
    """Named attributes of one recording.

    An enrolment takes its recordings' mean, or their sum where a name ends in `seconds`.
    """

    kind = "quality"

    @property
    @abstractmethod
    def attributes(self) -> tuple[str, ...]: ...

    @abstractmethod
    def measure(self, state: State, recording: Recording) -> Sequence[float] | Array:
        """One value for each of `attributes`; NaN where it cannot be measured."""


@attrs.frozen
class Degradation(Learner):
    """Noise, a room or a channel, for training and tests."""

    kind = "degradation"

    @abstractmethod
    def apply(self, state: State, samples: Array, rate: int, rng: np.random.Generator) -> Array:
        """As many samples, at the same rate."""


@attrs.frozen
class Router(Component):
    """Which fusion serves a trial."""

    kind = "router"
    shrinkage: float = setting(
        100.0, "Each route's fusion also sees all trials, weighted as this many targets", minimum=1
    )

    @abstractmethod
    def fit(self, trials: Trials, rng: np.random.Generator) -> State: ...

    @abstractmethod
    def route(self, state: State, trials: Trials) -> Array:
        """Trials × routes weights, each row summing to one."""


@attrs.frozen
class Fuser(Component):
    """Scores to a calibrated natural-log likelihood ratio. Its scores are never missing."""

    kind = "fuser"

    @abstractmethod
    def fit(self, trials: Trials, weights: Array) -> State: ...

    @abstractmethod
    def fuse(self, state: State, trials: Trials) -> Array: ...

    def explain(self, state: State, trials: Trials) -> Array | None:
        """Trials × columns: what each score adds to the LLR."""
        return None


@attrs.frozen
class Rejector(Component):
    """When not to decide. With `voids_llr`, a rejected trial's LLR becomes 0."""

    kind = "rejector"
    decision: ClassVar[Literal["inconclusive", "atypical", "unusable"]] = "atypical"
    voids_llr: ClassVar[bool] = False

    def fit(self, trials: Trials) -> State:
        return {}

    @abstractmethod
    def reject(self, state: State, trials: Trials) -> Array:
        """For each trial a reason, or empty text."""


KINDS: tuple[type[Component], ...] = (
    Extractor,
    Classifier,
    QualityEstimator,
    Router,
    Fuser,
    Rejector,
    Degradation,
)
