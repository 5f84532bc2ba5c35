"""What a component may use while it is fitted."""

from collections.abc import Callable, Iterator, Sequence
from typing import Protocol, TypeVar

import numpy as np

from fusionkit.core.component import Component
from fusionkit.core.recording import Recording
from fusionkit.core.state import State

Item = TypeVar("Item")
Result = TypeVar("Result")


class Shared(Protocol):
    """A state that reaches each worker once, however many tasks refer to it."""

    def get(self) -> State:
        """The state itself."""


class Context(Protocol):
    """The training data and the workers. `dev` is empty unless a classifier `learns_from_dev`."""

    background: Sequence[Recording]
    noise: Sequence[Recording]
    dev: Sequence[Recording]
    seed: int
    rng: np.random.Generator

    def state(self, component: Component) -> State:
        """What a part learns from the same data."""

    def map(
        self, work: Callable[[Item], Result], items: Sequence[Item], chunk: int = 8
    ) -> Iterator[Result]:
        """`work` on each item, on all workers, in order, with up to `chunk` items to a task."""

    def features(self, extractor: Component, recordings: Sequence[Recording]) -> Iterator[State]:
        """The extractor's output for each recording, computed on all workers."""

    def share(self, state: State) -> Shared:
        """A handle on large arrays, to pass to tasks in their place."""
