"""One score file, key or trial list, in any layout."""

from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import TypeAlias

import attrs
import numpy as np

from fusionkit.core.errors import FusionkitError
from fusionkit.core.state import Array
from fusionkit.formats.audio.sources import SUFFIXES
from fusionkit.formats.scores.layouts import HEADER_WORDS, layout_of
from fusionkit.formats.scores.tables import MISSING, TextTable, plain_name, read_table
from fusionkit.formats.text import composed, number_in

# An id has several parts where a trial is also told by its side, or by other columns.
Id: TypeAlias = tuple[str, ...]


@attrs.frozen(eq=False)
class TrialList:
    """`pairs` holds each row's place in `models` and `tests`. `groups` are other text columns."""

    path: Path
    models: list[Id]
    tests: list[Id]
    pairs: Array
    scores: Mapping[str, Array] = attrs.Factory(dict)
    labels: Array | None = None
    groups: Mapping[str, tuple[list[Id], Array]] = attrs.Factory(dict)
    signs: Array | None = None
    has_ids: bool = True

    def __len__(self) -> int:
        return len(self.pairs)

    def take(self, rows: Array) -> "TrialList":
        return attrs.evolve(
            self,
            pairs=self.pairs[rows],
            scores={name: values[rows] for name, values in self.scores.items()},
            labels=None if self.labels is None else self.labels[rows],
            groups={name: (ids, places[rows]) for name, (ids, places) in self.groups.items()},
            signs=None if self.signs is None else self.signs[rows],
        )

    def named(self, rows: Array) -> list[str]:
        pairs = self.pairs[rows].tolist()
        return [f"{shown(self.models[model])} {shown(self.tests[test])}" for model, test in pairs]


def shown(id: Id) -> str:
    return ":".join(id)


def places_of(ids: Sequence[Id], among: Sequence[Id]) -> Array:
    """Where each id stands in `among`, or -1. An ending such as `.wav` may be left off."""
    if ids and among and len(ids[0]) != len(among[0]):
        # Outputs with one column for the id show its parts joined.
        ids, among = ([(shown(id),) for id in group] for group in (ids, among))
    exact = {id: number for number, id in enumerate(among)}
    places = np.array([exact.get(id, -1) for id in ids], np.int64)
    if (places < 0).any():
        unclaimed: dict[Id, list[int]] = {}
        for number in set(range(len(among))) - set(places.tolist()):
            unclaimed.setdefault(_stem(among[number]), []).append(number)
        for row in np.flatnonzero(places < 0).tolist():
            found = unclaimed.get(stem := _stem(ids[row]), [])
            if len(found) == 1 and stem in (_folded(ids[row]), _folded(among[found[0]])):
                places[row] = found[0]
    return places


def _folded(id: Id) -> Id:
    return composed(id[0]), *(part.lower() for part in id[1:])


def _stem(id: Id) -> Id:
    suffix = PurePosixPath(id[0]).suffix
    name = id[0].removesuffix(suffix) if suffix.lower() in SUFFIXES else id[0]
    return _folded((name, *id[1:]))


def read_trial_list(path: Path, columns: str | None = None, *, scored: bool) -> TrialList:
    """With `scored`, it must hold scores. Otherwise it is a key, or a list without labels."""
    table = read_table(path, HEADER_WORDS)
    if columns == "matrix" or (not columns and _is_matrix(table)):
        return _matrix(table, scored)
    layout = layout_of(table, columns, scored=scored)
    if scored and "score" not in layout:
        raise FusionkitError("--columns must name a score column.")
    has_ids = "model" in layout and "test" in layout
    if has_ids:
        models, model_places = table.codes(layout["model"])
        tests, test_places = table.codes([*layout["test"], *layout.get("side", [])])
        pairs = np.c_[model_places, test_places]
    else:
        models, tests, pairs = [("",)], [("",)], np.zeros((len(table.cells), 2), np.int32)
    labels = table.labels(layout["label"][0]) if "label" in layout else None
    if labels is None and "speaker" in layout and has_ids:
        speakers, places = table.codes(layout["speaker"])
        labels = places_of(speakers, models)[places] == pairs[:, 0]
    signs = None
    if "decision" in layout and "reason" in (table.header or ()):
        decisions = table.texts(layout["decision"][0])
        signs = decisions.replace_strict({"target": 1, "nontarget": -1}, default=0).to_numpy()
    names = table.header or [str(column + 1) for column in range(table.width)]
    scores = {names[column]: table.numbers(column) for column in layout.get("score", []) if scored}
    values = {column for role in ("score", "label") for column in layout.get(role, [])}
    groups = {
        names[column]: table.codes([column])
        for column in range(table.width if table.header else 0)
        if column not in values
        and not table.texts(column).null_count()
        and table.texts(column).head(5000).n_unique() <= 200
    }
    return TrialList(path, models, tests, pairs, scores, labels, groups, signs, has_ids)


def _is_matrix(table: TextTable) -> bool:
    if not table.header or table.width < 3:
        return False
    if any(plain_name(name) in HEADER_WORDS for name in table.header[1:]):
        return False
    cells = [(cell or "").strip().lower() for cell in table.cells.row(0)[1:]]
    return all(cell in MISSING or number_in(cell) is not None for cell in cells)


def _matrix(table: TextTable, scored: bool) -> TrialList:
    """Models in rows and tests in columns. Equal ids, if there are any, mark the targets."""
    # Ids that are numbers make the header look like data.
    names = [(name or "").strip() for name in (table.header or table.cells.row(0))[1:]]
    if not table.header:
        if not all(name.isdecimal() for name in names) or len(set(names)) < len(names):
            raise FusionkitError(f"{table.path}: a matrix needs the tests' ids in its first row.")
        table = attrs.evolve(table, cells=table.cells[1:], skipped=table.skipped + 1)
    models, rows = table.codes([0])
    tests: list[Id] = sorted({(name,) for name in names})
    columns = places_of([(name,) for name in names], tests).astype(np.int32)
    pairs = np.c_[np.repeat(rows, len(columns)), np.tile(columns, len(rows))]
    read = table.numbers if scored else table.labels
    values = np.column_stack([read(column) for column in range(1, table.width)]).ravel()
    if not scored:
        return TrialList(table.path, models, tests, pairs, labels=values)
    same = places_of(tests, models)[pairs[:, 1]] == pairs[:, 0]
    return TrialList(
        table.path, models, tests, pairs, {"score": values}, same if same.any() else None
    )
