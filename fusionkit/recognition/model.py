"""A trained system, in two halves."""

from collections.abc import Mapping
from functools import cached_property
from pathlib import Path

import attrs

from fusionkit.core.component import Table
from fusionkit.core.errors import blame
from fusionkit.core.interfaces import Extractor
from fusionkit.core.state import State, digest
from fusionkit.core.systems.system import System
from fusionkit.recognition.fusion import Fusion
from fusionkit.runtime.keys import trained_id


@attrs.frozen(eq=False)
class Scorers:
    """The first half of a model: its extractors, classifiers and quality estimators.

    `states` holds what each learned, by its path in the system. Enrolled speakers depend on this
    half alone.
    """

    system: System
    states: Mapping[str, State]
    stored_id: str | None = attrs.field(default=None, repr=False)

    @cached_property
    def id(self) -> str:
        """Once stored it is kept, so that no later release can change it."""
        sections = self.system.scorers
        own = {path: self.states[path] for path in self.states if path.startswith(tuple(sections))}
        return self.stored_id or trained_id(sections, own)

    @property
    def extractors(self) -> dict[Extractor, State]:
        """Each extractor's state, after those of its parts."""
        parts = ((path, part) for path, part in self.system.walk() if path in self.states)
        return {part: self.states[path] for path, part in parts if isinstance(part, Extractor)}

    def with_extractors(self, states: Mapping[Extractor, State]) -> "Scorers":
        """A copy with new states for these extractors, at every path that leads to one."""
        walked = self.system.walk()
        new = {p: states[c] for p, c in walked if isinstance(c, Extractor) and c in states}
        return Scorers(self.system, {**self.states, **new})


@attrs.frozen
class Origin:
    """The data that a model learned from.

    `checksums` holds the first 16 digits of each recording's `Measurement.checksum`. An adapted
    model also names the id of the model that it came from, and the data that adapted it.
    """

    checksums: tuple[str, ...] = attrs.field(default=(), converter=tuple[str, ...])
    adapted_from: str = ""
    adapted_on: str = ""
    labelled: bool = False
    warnings: tuple[str, ...] = attrs.field(default=(), converter=tuple[str, ...])

    def holds(self, checksum: str) -> bool:
        """Whether the recording with this checksum was in its data."""
        return checksum[:16] in self.checksums


@attrs.frozen(eq=False)
class Model:
    """A trained system: scorers, which read recordings, and the fusion of their scores.

    A fusion of score files has no scorers, and `score_files` describes its inputs.
    `validation` holds cross-validated dev LLRs, and `manifest` is the file that it was read from.
    """

    scorers: Scorers | None
    fusion: Fusion
    validation: State = attrs.Factory(dict)
    score_files: State = attrs.Factory(dict)
    origin: Origin = attrs.Factory(Origin)
    stored_id: str | None = attrs.field(default=None, repr=False)
    manifest: Path | None = attrs.field(default=None, repr=False)

    @property
    def system(self) -> System:
        """The settings that it was trained with."""
        return self.fusion.system

    @property
    def id(self) -> str:
        """A checksum of its settings and of all that it learned."""
        halves = self.scorers and self.scorers.id, self.fusion.id
        return self.stored_id or digest(halves, attrs.astuple(self.origin))

    def describe(self) -> list[Table]:
        """What each component says of what it learned."""
        states = {**(self.scorers.states if self.scorers else {}), **self.fusion.states}
        tables = []
        for path, part in (self.system.scorers | self.system.fusion).items():
            named = {path.rpartition(".")[2]: states[path]} if path in states else {}
            if path == "fuser":
                routes = [state for name, state in states.items() if name.startswith("fuser@0.")]
                named = {f"route {number}": state for number, state in enumerate(routes, 1)}
                named = named if self.system.router else {"fuser": routes[0]}
            for name, state in named.items():
                with blame(part.name, "describing itself"):
                    found = part.describe(state)
                tables += [attrs.evolve(table, title=f"{table.title} ({name})") for table in found]
        return tables
