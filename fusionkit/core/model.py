"""A trained system."""

from collections.abc import Mapping
from functools import cached_property
from pathlib import Path

import attrs

from fusionkit.core.components import Extractor, Table
from fusionkit.core.engine import Engine
from fusionkit.core.errors import FusionkitError, blame
from fusionkit.core.keys import digest
from fusionkit.core.scorer import Scorer
from fusionkit.core.state import State, state_digest
from fusionkit.core.system import System


@attrs.frozen(eq=False)
class Model:
    """`validation` holds cross-validated dev LLRs. Without classifiers, it fuses score files."""

    system: System
    back_end: State
    extractors: Mapping[Extractor, State] = attrs.Factory(dict)
    levels: Mapping[str, State] = attrs.Factory(dict)
    estimators: Mapping[str, State] = attrs.Factory(dict)
    validation: State = attrs.Factory(dict)
    stored_id: str | None = attrs.field(default=None, repr=False)
    manifest: Path | None = attrs.field(default=None, repr=False)

    @cached_property
    def id(self) -> str:
        """Tells models apart. Once stored it is kept, so that no later release can change it."""
        if self.stored_id:
            return self.stored_id
        states = [*self.extractors.values(), self.levels, self.estimators, self.back_end]
        return digest(self.system.tables(), [state_digest(state) for state in states])

    def scorer(self, engine: Engine) -> Scorer:
        if not self.system.classifiers:
            raise FusionkitError("This is a fusion of score files. Use it with `fuse apply`.")
        store, system = engine.store, self.system
        for extractor, state in self.extractors.items():
            store.add(extractor, state)
        return Scorer(
            store,
            {name: (c, store.share(self.levels[name])) for name, c in system.classifiers.items()},
            {name: (q, store.share(self.estimators[name])) for name, q in system.quality.items()},
        )

    def describe(self) -> list[Table]:
        """What each component says of what it learned."""
        system, fusion = self.system, self.back_end["fusion"]
        routes = fusion["fusions"]["0"]
        described = [
            *((name, c, self.levels[name]) for name, c in system.classifiers.items()),
            *((name, q, self.estimators[name]) for name, q in system.quality.items()),
            ("router", system.router, fusion["router"]),
            *(
                (f"route {int(route) + 1}" if system.router else "fuser", system.fuser, state)
                for route, state in routes.items()
            ),
            ("calibration", system.calibration, self.back_end.get("calibration", {})),
            ("bounds", system.bounds, self.back_end.get("bounds", {})),
            *((n, r, self.back_end["rejectors"][n]) for n, r in system.rejectors.items()),
        ]
        tables = []
        for name, component, state in described:
            if component:
                with blame(component.name, "describing itself"):
                    found = component.describe(state)
                tables += [attrs.evolve(table, title=f"{table.title} ({name})") for table in found]
        return tables
