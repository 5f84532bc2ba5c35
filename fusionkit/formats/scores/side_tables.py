"""Tables that describe recordings or trials: conditions, quality values and speakers."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path

import attrs
import numpy as np

from fusionkit.core.errors import FusionkitError, examples
from fusionkit.core.state import Array
from fusionkit.core.trials import Side, Trials
from fusionkit.formats.kaldi.lists import read_speakers
from fusionkit.formats.scores.joining import rows_in
from fusionkit.formats.scores.layouts import HEADER_WORDS, column_named, header_layout, kind_of
from fusionkit.formats.scores.tables import TextTable, read_table
from fusionkit.formats.scores.trial_lists import Id, TrialList, places_of

UNKNOWN = "(unknown)"
_MOST_CATEGORIES = 30
log = logging.getLogger(__name__)


@attrs.frozen(eq=False)
class SideTable:
    """A row for each trial if it has a model and a test column, and else for each recording."""

    table: TextTable
    id_columns: Mapping[str, list[int]]

    @classmethod
    def read(cls, path: Path) -> "SideTable":
        table = read_table(path, [*HEADER_WORDS, "id", "condition"], headed=True)
        if not table.header or table.width < 2:
            raise FusionkitError(f"{path} needs a header, a column of ids and one or more others.")
        roles = {r: c for r, c in header_layout(table).items() if r in ("model", "test", "side")}
        if "test" not in roles:
            roles = {"test": [0]}
        return cls(table, roles)

    @property
    def per_trial(self) -> bool:
        return "model" in self.id_columns

    @property
    def value_columns(self) -> dict[str, int]:
        ids = {columns[0] for columns in self.id_columns.values()}
        return {name: at for at, name in enumerate(self.table.header or ()) if at not in ids}

    def _tests(self) -> tuple[list[Id], Array]:
        return self.table.codes([*self.id_columns["test"], *self.id_columns.get("side", [])])

    def rows_of_recordings(self, ids: Sequence[Id]) -> Array:
        known, places = self._tests()
        row_of = np.empty(len(known), int)
        row_of[places] = np.arange(len(places))
        if self.table.cells.n_unique() > len(known):
            row = int(np.argmax(row_of[places] != np.arange(len(places))))
            raise self.table.error(row, f"'{known[places[row]][0]}' is listed twice, differently.")
        found = places_of(ids, known)
        return np.where(found < 0, -1, row_of[found])

    def rows_of_trials(self, listed: TrialList) -> Array:
        if self.per_trial:
            (models, first), (tests, second) = (
                self.table.codes(self.id_columns["model"]),
                self._tests(),
            )
            contents = {"row": self.table.cells.hash_rows().to_numpy()}
            own = TrialList(self.table.path, models, tests, np.c_[first, second], contents)
            rows = rows_in(own, listed, log.info)
        else:
            rows = self.rows_of_recordings(listed.tests)[listed.pairs[:, 1]]
        if (rows < 0).all():
            raise FusionkitError(f"{self.table.path} describes none of the tests in {listed.path}.")
        if len(lacking := np.flatnonzero(rows < 0)):
            such = examples(listed.named(lacking[:3]))
            log.warning("%s lacks %d trials, such as %s.", self.table.path, len(lacking), such)
        return rows

    def categories(self, column: int) -> tuple[list[str], Array]:
        texts = self.table.texts(column).str.strip_chars().fill_null(UNKNOWN)
        folded = texts.str.normalize("NFKC").str.to_lowercase().to_numpy().astype(str)
        names, places = np.unique(folded, return_inverse=True)
        return names.tolist(), places

    def attributes(self) -> dict[str, Array]:
        """Numbers as they are, and a column of text as a 0 or 1 for each of its values."""
        found = {}
        for name, column in self.value_columns.items():
            if kind_of(self.table, column) in ("real", "whole", "binary"):
                values = self.table.numbers(column)
                found[name] = np.where(np.isfinite(values), values, np.nan)
            elif len((categories := self.categories(column))[0]) <= _MOST_CATEGORIES:
                found |= {
                    f"{name}={v}": (categories[1] == n) * 1.0
                    for n, v in enumerate(categories[0])
                    if v != UNKNOWN
                }
        return found


def read_conditions(path: Path, listed: TrialList, by: str | None) -> tuple[list[str], Array]:
    """The names of the conditions, and each trial's. Numbers are grouped into quarters."""
    side = SideTable.read(path)
    names = side.value_columns
    default = next((name for name in names if name.lower() == "condition"), next(iter(names), ""))
    column, rows = column_named(side.table, by or default), side.rows_of_trials(listed)
    values, places = side.categories(column)
    if len(values) > 12 and kind_of(side.table, column) in ("real", "whole"):
        numbers = side.table.numbers(column)
        edges = np.unique(np.nanpercentile(numbers, [25, 50, 75]))
        values = [f"up to {edge:g}" for edge in edges] + [f"over {edges[-1]:g}"]
        places = np.where(np.isnan(numbers), len(values), np.searchsorted(edges, numbers))
    elif len(values) > 200:
        raise FusionkitError(
            f"{path}: '{by or default}' has too many values to break results down."
        )
    return [*values, UNKNOWN], np.where(rows < 0, len(values), places[rows])


def with_quality(trials: Trials, listed: TrialList, path: Path) -> Trials:
    side = SideTable.read(path)
    if not (values := side.attributes()):
        raise FusionkitError(f"{path} has no column of quality values.")

    def at(rows: Array) -> dict[str, Array]:
        return {name: np.where(rows < 0, np.nan, column[rows]) for name, column in values.items()}

    trial_rows = side.rows_of_trials(listed)
    if side.per_trial:
        tests = trials.tests
        speakers = None if tests.speakers is None else tests.speakers[tests.index]
        spread = Side(np.arange(len(trials)), tests.ids[tests.index], at(trial_rows), speakers)
        return attrs.evolve(trials, tests=spread)
    enrolled = side.rows_of_recordings(listed.models)
    return attrs.evolve(
        trials,
        tests=attrs.evolve(trials.tests, quality=at(side.rows_of_recordings(listed.tests))),
        models=attrs.evolve(trials.models, quality=at(enrolled) if (enrolled >= 0).any() else {}),
    )


def with_speakers(trials: Trials, listed: TrialList, utt2spk: Path | None) -> Trials:
    """Ids are one speaker where `utt2spk` says so, or where a chain of target trials joins them."""
    from scipy import sparse
    from scipy.sparse.csgraph import connected_components

    ids = [*listed.models, *listed.tests]
    shared = places_of(listed.models, listed.tests)
    targets = listed.pairs[trials.targets] + np.array([0, len(listed.models)])
    links = [targets, np.c_[np.arange(len(shared)), shared + len(listed.models)][shared >= 0]]
    count = len(ids)
    if utt2spk:
        known = read_speakers(utt2spk)
        names, numbers = np.unique(list(known.values()), return_inverse=True)
        places = np.r_[
            tuple(
                places_of(group, [(id,) for id in known]) for group in (listed.models, listed.tests)
            )
        ]
        if (places < 0).all():
            raise FusionkitError(f"{utt2spk} names none of the recordings in {listed.path}.")
        links.append(np.c_[np.arange(count), count + numbers[places]][places >= 0])
        count += len(names)
    ends = np.concatenate(links)
    graph = sparse.coo_array((np.ones(len(ends)), (ends[:, 0], ends[:, 1])), (count, count))
    speakers = connected_components(graph, directed=False)[1][: len(ids)]
    return attrs.evolve(
        trials,
        models=attrs.evolve(trials.models, speakers=speakers[: len(listed.models)]),
        tests=attrs.evolve(trials.tests, speakers=speakers[len(listed.models) :]),
    )
