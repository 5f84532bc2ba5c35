"""Tables that describe recordings or trials: conditions, quality values and speakers."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path

import attrs
import numpy as np
import polars as pl

from fusionkit.core.errors import FusionkitError, examples
from fusionkit.core.state import Array
from fusionkit.core.trials import ENROLMENT, Side, Trials
from fusionkit.formats.kaldi.lists import read_speakers
from fusionkit.formats.scores.layouts import HEADER_WORDS, column_named, header_layout
from fusionkit.formats.scores.matching import rows_in, without_repeats
from fusionkit.formats.scores.numbers import MISSING, numbers_in
from fusionkit.formats.scores.tables import TextTable, read_table
from fusionkit.formats.scores.trial_lists import Id, TrialList, places_of

UNKNOWN = "(unknown)"
_MOST_CATEGORIES = 30
_MEASURE = (
    r"^(?<number>[-+−]?[\d.,]*\d(?:[eE][-+]?\d+)?(?:[\s'’]\d{3}[\d.,]*)*)\s*(?<unit>[\p{L}%°/]*)$"
)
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
            rows = rows_in(without_repeats(own, log.info), listed, log.info)
        else:
            rows = self.rows_of_recordings(listed.tests)[listed.pairs[:, 1]]
        if (rows < 0).all():
            raise FusionkitError(f"{self.table.path} describes none of the tests in {listed.path}.")
        if len(lacking := np.flatnonzero(rows < 0)):
            such = examples(listed.named(lacking[:3]))
            log.warning("%s lacks %d trials, such as %s.", self.table.path, len(lacking), such)
        return rows

    def is_numeric(self, column: int) -> bool:
        """Whether most of its cells, or of its distinct values, are numbers, with any unit."""
        texts = self.table.texts(column).str.strip_chars().alias("text")
        texts, rows = texts.filter(~texts.str.to_lowercase().is_in(MISSING)).value_counts()
        numeric = texts.cast(pl.Float64, strict=False).is_not_null()
        units = texts.str.extract(_MEASURE, 2)
        # `1st` and `2nd` are names: no two of them share a unit.
        shared = units.drop_nulls().is_duplicated().any()
        numeric |= units.is_not_null() & ((units == "") | shared)
        share = int(rows.filter(numeric).sum()) / max(int(rows.sum()), 1)
        return bool(texts.is_empty() or share > 0.7 or numeric.sum() > 0.7 * len(texts))

    def measures(self, column: int) -> tuple[Array, str]:
        """Its numbers, and the unit that they all have, as in `1234 ms`."""
        texts = self.table.texts(column).str.strip_chars()
        parts = texts.str.extract_groups(_MEASURE).struct.unnest()
        units = parts["unit"].drop_nulls().unique(maintain_order=True)
        if len(units) > 1:
            first, row = ((parts["unit"] == unit).arg_true()[0] for unit in units[:2])
            raise self.table.error(row, f"'{texts[row]}' has another unit than '{texts[first]}'.")
        values = numbers_in(
            parts["number"].fill_null(texts), self.table.separator, self.table.error
        )
        return np.where(np.isfinite(values), values, np.nan), "".join(units)

    def attributes(self, trained: Sequence[str] | None = None) -> "Attributes":
        """Numbers as they are, and a column of text as a 0 or 1 for each of its values.

        With `trained`, just those attributes, so that each column is read as it was in training.
        """
        path, columns, found = self.table.path, self.value_columns, Attributes({}, {})
        if trained is not None:
            needed = {name if name in columns else name.partition("=")[0] for name in trained}
            if lacking := needed - columns.keys():
                raise FusionkitError(f"{path} lacks the columns {examples(sorted(lacking))}.")
            columns = {name: at for name, at in columns.items() if name in needed}
        for name, column in columns.items():
            if self.is_numeric(column) if trained is None else name in trained:
                found.values[name], found.units[name] = self.measures(column)
                continue
            values, places = categories(self.table.texts(column))
            own = {f"{name}={v}": n for n, v in enumerate(values) if v != UNKNOWN}
            if trained is None and len(own) > _MOST_CATEGORIES:
                log.warning(
                    "%s: '%s' is left out: it has %d different texts.", path, name, len(own)
                )
                continue
            kept = own if trained is None else [t for t in trained if t.startswith(f"{name}=")]
            if new := own.keys() - kept:
                log.warning("%s: training never saw %s.", path, examples(sorted(new)))
            found.values.update({value: (places == own.get(value, -1)) * 1.0 for value in kept})
        return found


@attrs.frozen
class Attributes:
    """A table's values for each row, and the unit of each column of numbers, or an empty text."""

    values: dict[str, Array]
    units: dict[str, str]


def categories(texts: pl.Series) -> tuple[list[str], Array]:
    folded = texts.str.strip_chars().fill_null(UNKNOWN).str.normalize("NFKC").str.to_lowercase()
    return folded.unique().sort().to_list(), folded.rank("dense").to_numpy().astype(int) - 1


def read_conditions(path: Path, listed: TrialList, by: str | None) -> tuple[list[str], Array]:
    """The names of the conditions, and each trial's. Numbers are grouped into quarters."""
    side = SideTable.read(path)
    names = side.value_columns
    default = next((name for name in names if name.lower() == "condition"), next(iter(names), ""))
    column, rows = column_named(side.table, by or default), side.rows_of_trials(listed)
    values, places = categories(side.table.texts(column))
    if len(values) > 12 and side.is_numeric(column):
        numbers = side.measures(column)[0]
        edges = np.unique(np.nanpercentile(numbers, [25, 50, 75]))
        values = [f"up to {edge:g}" for edge in edges] + [f"over {edges[-1]:g}"]
        places = np.where(np.isnan(numbers), len(values), np.searchsorted(edges, numbers))
    elif len(values) > 200:
        raise FusionkitError(
            f"{path}: '{by or default}' has too many values to break results down."
        )
    return [*values, UNKNOWN], np.where(rows < 0, len(values), places[rows])


def with_quality(trials: Trials, listed: TrialList, path: Path) -> Trials:
    return with_attributes(trials, listed, side := SideTable.read(path), side.attributes().values)


def with_trained_quality(
    trials: Trials, listed: TrialList, path: Path, trained: Sequence[str], units: Mapping[str, str]
) -> Trials:
    """With exactly the `trained` attributes, which must be in the same units."""
    side, tested = (
        SideTable.read(path),
        [name for name in trained if not name.startswith(ENROLMENT)],
    )
    found = side.attributes(tested)
    for name, unit in found.units.items():
        if units.get(name, "") != unit and not np.isnan(found.values[name]).all():
            was, now = (f"'{text}'" if text else "no unit" for text in (units.get(name), unit))
            raise FusionkitError(f"{path}: '{name}' has {now}, and in training it had {was}.")
    trials = with_attributes(trials, listed, side, {name: found.values[name] for name in tested})
    if len(tested) == len(trained):
        return attrs.evolve(trials, models=attrs.evolve(trials.models, quality={}))
    if not trials.models.quality:
        raise FusionkitError(f"{path} must describe the models too, as it did in training.")
    return trials


def with_attributes(
    trials: Trials, listed: TrialList, side: SideTable, values: Mapping[str, Array]
) -> Trials:
    if not values:
        raise FusionkitError(f"{side.table.path} has no column of quality values.")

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
