"""Fits components, each once, and gives them their `Context`."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain

import attrs
import numpy as np

from fusionkit.core.component import Component
from fusionkit.core.context import Item, Result
from fusionkit.core.errors import blame
from fusionkit.core.interfaces import Classifier, Degradation, Extractor, Learner
from fusionkit.core.recording import Recording
from fusionkit.core.state import State, as_state, digest
from fusionkit.runtime.engine import Engine
from fusionkit.runtime.feature_store import FeatureStore, SharedState

_BATCH_RECORDINGS = 16


@attrs.define(eq=False)
class FittingContext:
    """The `Context` of the component called `fitting`."""

    engine: Engine
    background: Sequence[Recording]
    noise: Sequence[Recording] = ()
    dev: Sequence[Recording] = ()
    seed: int = 0
    fitting: str = ""
    rng: np.random.Generator = attrs.field(init=False)

    def __attrs_post_init__(self) -> None:
        self.rng = np.random.default_rng([self.seed, *self.fitting.encode()])

    def state(self, component: Component) -> State:
        assert isinstance(component, Learner)
        store = self.engine.store
        if component in store.fitted:
            return store.state(component)
        for _, part in list(component.walk(""))[:-1]:
            if isinstance(part, Extractor | Degradation):
                self.state(part)
        on_dev = isinstance(component, Classifier) and component.learns_from_dev
        own = attrs.evolve(self, dev=self.dev if on_dev else (), fitting=component.name)

        def fit() -> State:
            with blame(component.name, "fitting"):
                return as_state(component.fit(own))

        learns = type(component).fit is not Learner.fit
        state = store.cached(own._fit_key(component), fit) if learns else {}
        if isinstance(component, Extractor | Degradation):
            store.add(component, state)
        return state

    def map(
        self, work: Callable[[Item], Result], items: Sequence[Item], chunk: int = 8
    ) -> Iterator[Result]:
        return self.engine.map(work, items, f"Fitting {self.fitting}", chunk)

    def features(self, extractor: Component, recordings: Sequence[Recording]) -> Iterator[State]:
        starts = range(0, len(recordings), _BATCH_RECORDINGS)
        batches = [recordings[start : start + _BATCH_RECORDINGS] for start in starts]
        work = partial(_features, self.engine.store, extractor)
        return chain.from_iterable(self.map(work, batches, 3))

    def share(self, state: State) -> SharedState:
        return self.engine.store.share(state)

    def _fit_key(self, component: Learner) -> tuple[object, ...]:
        data = [
            digest([(recording.key, recording.speaker) for recording in recordings])
            for recordings in (self.background, self.noise, self.dev)
        ]
        return "fit", self.engine.store.unfitted_key(component), data, self.seed


def _features(store: FeatureStore, extractor: Component, batch: Sequence[Recording]) -> list[State]:
    for _, part in extractor.walk(""):
        if isinstance(part, Extractor):
            store.extract_batch(part, batch)
    return [recording.features(extractor) for recording in batch]
