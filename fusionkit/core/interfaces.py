"""The seven kinds of component. A plugin subclasses one, as a frozen attrs class of settings."""

from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import ClassVar, Literal, NamedTuple

import attrs
import numpy as np

from fusionkit.core.component import Component, setting
from fusionkit.core.context import Context
from fusionkit.core.recording import Recording
from fusionkit.core.state import Array, State
from fusionkit.core.trials import Trials


@attrs.frozen
class Learner(Component):
    """A component that may learn from recordings."""

    def fit(self, context: Context) -> State:
        return {}

    def adapt(self, state: State, context: Context) -> State:
        """The state, moved towards a user's own recordings, which are `context.background`.

        They may have no `speaker`, repeat one, or hold the people who are compared later.
        """
        return state


@attrs.frozen
class Extractor(Learner):
    """Features of a recording, which several components may share. `gives` names its arrays.

    A `framewise` extractor returns `time`, the numbers of the 10 ms frames that it keeps, and
    arrays with one row for each. They are computed on the whole recording and then sliced.
    """

    kind = "extractor"
    framewise: ClassVar[bool] = False
    gives: ClassVar[tuple[str, ...]] = ()
    worth_caching: ClassVar[bool] = True

    def made_up_domain(self, state: State, rng: np.random.Generator) -> State:
        """A state under which recordings look as if from a domain that training never saw."""
        return state

    def open_session(self, state: State) -> State:
        """The state that `extract` is given. It is made once in each process, and may add live
        objects, such as a loaded network, which threads will share."""
        return state

    @abstractmethod
    def extract(self, state: State, recording: Recording) -> State:
        """The features of one recording, as named arrays."""

    def extract_batch(self, state: State, recordings: Sequence[Recording]) -> Iterable[State]:
        """`extract` for several recordings. Override it where that is faster than a loop."""
        return (self.extract(state, recording) for recording in recordings)


@attrs.frozen
class Classifier(Learner):
    """A way to score how alike a test is to an enrolled speaker."""

    kind = "classifier"

    @property
    def columns(self) -> tuple[str, ...]:
        """The names of its scores."""
        return ("score",)

    @property
    def resolutions(self) -> Mapping[object, tuple[str, ...]]:
        """For a classifier with a `values` setting that `search` may thin out: their columns."""
        return {}

    @property
    def learns_from_dev(self) -> bool:
        """Whether `fit` reads `context.dev`. The fuser is then given out-of-fold scores."""
        parts = self.parts().values()
        return any(isinstance(part, Classifier) and part.learns_from_dev for part in parts)

    def adapt(self, state: State, context: Context) -> State:
        """By default, only the classifiers inside this one adapt."""
        for name, key in self.part_states(state).items():
            if isinstance(part := self.parts()[name], Classifier) and key is not None:
                adapted = part.adapt(state[key] if key else state, context)
                state = {**state, key: adapted} if key else adapted
        return state

    @abstractmethod
    def enroll(self, state: State, recordings: Sequence[Recording]) -> State:
        """A speaker's model. An empty one is no evidence, and never reaches `score`."""

    @abstractmethod
    def score(
        self, state: State, models: Sequence[State], probes: Sequence[Recording], pairs: Array
    ) -> Array:
        """One row for each (model, probe) row of `pairs`. NaN is no evidence."""


class Meaning(NamedTuple):
    """An attribute in a reader's words: a short title, its unit, and a sentence on what it says.

    A `technical` one is part of a series that only the fusion reads. Reports list those apart.
    """

    title: str
    unit: str = ""
    explanation: str = ""
    technical: bool = False


# The attributes that every system has.
AUDIO_MEANINGS = {
    "audio.seconds": Meaning(
        "Length of sound", "s", "The time within 25 dB of the loudest moments."
    ),
    "audio.recordings": Meaning("Number of recordings", "", "Those that were used."),
}


@attrs.frozen
class QualityEstimator(Learner):
    """Named attributes of one recording, such as its SNR.

    An enrolment takes the mean over its recordings, or the sum for those that `additive` names.
    """

    kind = "quality"
    additive: ClassVar[tuple[str, ...]] = ()

    @property
    @abstractmethod
    def attributes(self) -> tuple[str, ...]:
        """The names of what it measures."""

    @property
    def meanings(self) -> Mapping[str, Meaning]:
        """The attributes in words, for reports. One that is left out is shown by its name."""
        return {}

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


class Simulation(NamedTuple):
    """The trials that training makes from dev's, beside shortened ones.

    `conditions` small groups of trials each go through one draw of `shared`, on both sides,
    and as many from the clearest recordings. A few go through `one_sided`, in the test only.
    `domains` more are scored in a made-up domain.
    """

    shared: Degradation | None
    one_sided: Degradation | None
    conditions: int
    domains: int


@attrs.frozen
class Router(Component):
    """A rule that sorts trials into routes, each with a fuser of its own."""

    kind = "router"
    shrinkage: float = setting(
        100.0, "Each route's fusion also sees all trials, weighted as this many targets", minimum=1
    )

    @abstractmethod
    def fit(self, trials: Trials, rng: np.random.Generator) -> State:
        """What it learns from labelled trials."""

    @abstractmethod
    def route(self, state: State, trials: Trials) -> Array:
        """Trials × routes weights, each row summing to one."""


@attrs.frozen
class Fuser(Component):
    """A map from scores, none of them missing, to a calibrated natural-log likelihood ratio."""

    kind = "fuser"

    @property
    def simulation(self) -> Simulation | None:
        """With one, `fit` is given simulated trials beside the real ones."""
        return None

    @abstractmethod
    def fit(self, trials: Trials, weights: Array) -> State:
        """What it learns from labelled trials, each of which has a weight."""

    @abstractmethod
    def fuse(self, state: State, trials: Trials) -> Array:
        """An LLR for each trial."""

    def explain(self, state: State, trials: Trials) -> Array | None:
        """Trials × columns: what each score adds to the LLR."""
        return None

    def llr_range(self, state: State) -> tuple[float, float]:
        """The lowest and the highest LLR that it gives."""
        return -np.inf, np.inf


@attrs.frozen
class Rejector(Component):
    """A rule for when not to decide. With `voids_llr`, a rejected trial's LLR becomes 0."""

    kind = "rejector"
    decision: ClassVar[Literal["inconclusive", "atypical", "unusable"]] = "atypical"
    voids_llr: ClassVar[bool] = False

    def fit(self, trials: Trials) -> State:
        """What it learns from labelled trials and their LLRs."""
        return {}

    def adapt(self, state: State, trials: Trials) -> State:
        """The state, allowing also for the labelled trials of a user's own recordings."""
        return state

    @abstractmethod
    def reject(self, state: State, trials: Trials) -> Array:
        """For each trial a reason, or empty text."""


KINDS = (Extractor, Classifier, QualityEstimator, Router, Fuser, Rejector, Degradation)
