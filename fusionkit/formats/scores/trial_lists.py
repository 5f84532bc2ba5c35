"""One score file, key or trial list, in any layout."""

import logging
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TypeAlias

import attrs
import numpy as np
import polars as pl

from fusionkit.core.errors import FusionkitError
from fusionkit.core.state import Array
from fusionkit.formats.scores.layouts import HEADER_WORDS, kind_of, layout_of
from fusionkit.formats.scores.numbers import MISSING
from fusionkit.formats.scores.scales import BASELESS_HEADERS
from fusionkit.formats.scores.tables import TextTable, plain_name, read_table
from fusionkit.formats.text import composed, number_in

# An id has several parts where a trial is also told by its side, or by other columns.
Id: TypeAlias = tuple[str, ...]
_ENDING = re.compile(
    r"\.(wav|flac|sph|ogg|oga|opus|mp3|m4a|mp4|aac|amr|webm|mkv|mov|3gp|wma|aiff?|au|caf|npy)$",
    re.IGNORECASE,
)
log = logging.getLogger(__name__)


@attrs.frozen(eq=False)
class TrialList:
    """The rows of a score file, key or list. `pairs` holds their places in `models` and `tests`.

    `spoofed` marks rows that are neither targets nor non-targets. `texts` are the columns that hold
    no score or label, where a file has more than ids.
    """

    path: Path
    models: list[Id]
    tests: list[Id]
    pairs: Array
    scores: Mapping[str, Array] = attrs.Factory(dict)
    labels: Array | None = None
    spoofed: Array | None = None
    texts: pl.DataFrame | None = None
    has_ids: bool = True

    def __len__(self) -> int:
        return len(self.pairs)

    def take(self, rows: Array) -> "TrialList":
        return attrs.evolve(
            self,
            pairs=self.pairs[rows],
            scores={name: values[rows] for name, values in self.scores.items()},
            labels=None if self.labels is None else self.labels[rows],
            spoofed=None if self.spoofed is None else self.spoofed[rows],
            texts=None if self.texts is None else self.texts[rows],
        )

    def conditions(self) -> dict[str, pl.Series]:
        """The columns of text that have few values."""
        columns = () if self.texts is None else self.texts.get_columns()
        return {c.name: c for c in columns if not c.null_count() and c.head(5000).n_unique() <= 200}

    def named(self, rows: Array) -> list[str]:
        pairs = self.pairs[rows].tolist()
        return [f"{shown(self.models[model])} {shown(self.tests[test])}" for model, test in pairs]


def shown(id: Id) -> str:
    return ":".join(id)


def places_of(ids: Sequence[Id], among: Sequence[Id]) -> Array:
    """Where each id stands in `among`, or -1. An ending such as `.wav` may be left off, or be
    another, as long as that leaves no choice.
    """
    if ids and among and len(ids[0]) != len(among[0]):
        # Outputs with one column for the id show its parts joined.
        ids, among = ([(shown(id),) for id in group] for group in (ids, among))
    exact = {id: number for number, id in enumerate(among)}
    places = np.array([exact.get(id, -1) for id in ids], np.int64)
    if (places < 0).any():
        stems, their_stems = [*map(_stem, ids)], [*map(_stem, among)]
        counts = Counter(stems), Counter(their_stems)
        unclaimed: dict[Id, list[int]] = {}
        for number in set(range(len(among))) - set(places.tolist()):
            unclaimed.setdefault(their_stems[number], []).append(number)
        for row in np.flatnonzero(places < 0).tolist():
            if len(found := unclaimed.get(stem := stems[row], [])) == 1:
                alone = counts[0][stem] == counts[1][stem] == 1
                if alone or stem in map(_folded, (ids[row], among[found[0]])):
                    places[row] = found[0]
    return places


def _folded(id: Id) -> Id:
    return composed(id[0]), *map(str.lower, id[1:])


def _stem(id: Id) -> Id:
    return _folded((_ENDING.sub("", id[0]), *id[1:]))


def read_trial_list(
    path: Path, columns: str | None = None, *, scored: bool, spoofs: bool = False
) -> TrialList:
    """With `scored`, it must hold scores. Otherwise it is a key, or a list without labels.

    Without `spoofs`, the label `spoof` is an error.
    """
    table = read_table(path, HEADER_WORDS, one_column=columns == "score")
    if columns == "matrix" or (not columns and _is_matrix(table, scored)):
        return _matrix(table, scored)
    layout = layout_of(table, columns, scored=scored)
    if scored and "score" not in layout:
        raise FusionkitError("--columns must name a score column.")
    has_ids = all(
        role in layout and table.texts(layout[role][0]).null_count() < len(table.cells)
        for role in ("model", "test")
    )
    if not has_ids and not scored and "label" not in layout:
        raise FusionkitError(f"{path} has no ids.")
    if has_ids:
        models, model_places = table.codes(layout["model"])
        tests, test_places = table.codes([*layout["test"], *layout.get("side", [])])
        pairs = np.array([model_places, test_places]).T
    else:
        models, tests, pairs = [("",)], [("",)], np.zeros((len(table.cells), 2), np.int32)
    labels = spoofed = None
    if "label" in layout:
        classes = table.labels(layout["label"][0], spoofs=spoofs)
        labels, spoofed = classes > 0, classes < 0
    elif "speaker" in layout and has_ids:
        speakers, places = table.codes(layout["speaker"])
        claimed, claims = table.codes(layout.get("claimed", layout["model"]))
        labels = places_of(speakers, claimed)[places] == claims
    names = [name or str(n) for n, name in enumerate(table.header or [""] * table.width, 1)]
    scores = {names[column]: table.numbers(column) for column in layout.get("score", []) if scored}
    for name in (name for name in scores if plain_name(name) in BASELESS_HEADERS.split()):
        log.warning("%s: '%s' names no base. Without --scale, it is a natural log.", path, name)
    values = {column for role in ("score", "label") for column in layout.get(role, [])}
    texts = {names[c]: table.texts(c) for c in range(table.width) if c not in values}
    described = pl.DataFrame(texts) if texts and (table.header or "condition" in layout) else None
    return TrialList(path, models, tests, pairs, scores, labels, spoofed, described, has_ids)


def _is_matrix(table: TextTable, scored: bool) -> bool:
    if not table.header or table.width < 3:
        return False
    if any(plain_name(name) in HEADER_WORDS for name in table.header[1:]):
        return False
    # A column of labels beside a few systems' scores, or scores where the ids should be.
    kinds = [kind_of(table, column) for column in range(min(table.width, 12))]
    if kinds[0] in ("real", "binary") or (scored and "binary" in kinds and len(table.cells) > 3):
        return False
    if 2 * kinds[1:].count("text") >= len(kinds[1:]):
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
        return TrialList(table.path, models, tests, pairs, labels=values > 0)
    same = places_of(tests, models)[pairs[:, 1]] == pairs[:, 0]
    return TrialList(
        table.path, models, tests, pairs, {"score": values}, same if same.any() else None
    )
