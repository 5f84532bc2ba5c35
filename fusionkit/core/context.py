"""What a component may use while it is fitted."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import TypeVar

import attrs
import numpy as np

from fusionkit.core.components import Classifier, Degradation, Extractor, Learner
from fusionkit.core.engine import Engine
from fusionkit.core.errors import blame
from fusionkit.core.files import file_digest
from fusionkit.core.keys import digest
from fusionkit.core.recording import Recording
from fusionkit.core.state import State, as_state
from fusionkit.core.store import Shared

Item = TypeVar("Item")
Result = TypeVar("Result")


@attrs.frozen(eq=False)
class Context:
    """`dev` is empty except for classifiers that say they learn from it."""

    engine: Engine
    background: Sequence[Recording]
    noise: Sequence[Recording] = ()
    dev: Sequence[Recording] = ()
    seed: int = 0
    fitting: str = ""

    @cached_property
    def rng(self) -> np.random.Generator:
        return np.random.default_rng([self.seed, *self.fitting.encode()])

    def state(self, component: Learner) -> State:
        """What the component learns here. It is fitted once, after the extractors that it holds."""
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
        """`work` on each item, on all workers, in order."""
        return self.engine.map(work, items, f"Fitting {self.fitting}", chunk)

    def features(self, extractor: Extractor, recordings: Sequence[Recording]) -> Iterator[State]:
        return self.map(partial(Recording.features, extractor=extractor), recordings, 48)

    def share(self, state: State) -> Shared:
        """For large arrays that many tasks read: pass them the result, and call its `get()`."""
        return self.engine.store.share(state)

    def _fit_key(self, component: Learner) -> tuple[object, ...]:
        files = [
            file_digest(Path(value)) if Path(value).is_file() else value
            for _, part in component.walk("")
            for field in attrs.fields(type(part))
            if field.metadata.get("names") == "file" and (value := getattr(part, field.name))
        ]
        data = [
            digest([(recording.key, recording.speaker) for recording in recordings])
            for recordings in (self.background, self.noise, self.dev)
        ]
        return "fit", self.engine.store.unfitted_key(component), files, data, self.seed
