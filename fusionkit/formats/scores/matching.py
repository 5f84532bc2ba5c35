"""Which rows of two lists of trials are the same trial."""

from collections.abc import Callable, Sequence

import attrs
import numpy as np
import polars as pl

from fusionkit.core.errors import FusionkitError, examples
from fusionkit.core.state import Array
from fusionkit.formats.scores.trial_lists import TrialList, places_of


def counted(trials: TrialList, rows: Array) -> str:
    such = f" (such as {examples(trials.named(rows[:3]))})" if trials.has_ids else ""
    return f"{len(rows):,} of {len(trials):,} trials{such}"


def _numbered(file: TrialList, among: TrialList) -> Array:
    """A number for each of the file's trials by the other list's ids, or −1."""
    absent = -len(among.models) * len(among.tests)
    kind = np.int32 if -absent < 1 << 30 else np.int64
    if file is among:
        return np.asarray(file.pairs[:, 0] * kind(len(file.tests)) + file.pairs[:, 1])
    models, tests = places_of(file.models, among.models), places_of(file.tests, among.tests)
    for places in (models, tests):
        if len(np.unique(found := places[places >= 0])) < len(found):
            raise FusionkitError(
                f"{file.path} spells an id in two ways, such as with two endings, and "
                f"{among.path} does not say which it means."
            )
    numbers: Array = np.where(models < 0, absent, models * len(among.tests)).astype(kind)[
        file.pairs[:, 0]
    ]
    numbers += np.where(tests < 0, absent, tests).astype(kind)[file.pairs[:, 1]]
    return np.asarray(np.maximum(numbers, -1, out=numbers))


def without_repeats(
    file: TrialList, note: Callable[[str], None], *, by_condition: bool = False
) -> TrialList:
    """Equal rows count once. With `by_condition`, rows of different conditions are not equal."""
    trials = _numbered(file, file)
    if not file.has_ids or np.diff(np.sort(trials)).all():
        return file
    conditions = [*file.conditions().values()] if by_condition else []
    values = [*file.scores.values(), *(v for v in (file.labels, file.spoofed) if v is not None)]
    first, new = (
        pl.DataFrame({str(n): column for n, column in enumerate([trials, *others])})
        .to_struct()
        .is_first_distinct()
        .to_numpy()
        for others in (conditions, [*conditions, *values])
    )
    if len(conflicts := np.flatnonzero(new & ~first)):
        raise FusionkitError(
            f"{file.path}: {counted(file, conflicts)} are duplicates with other values. "
            "If more columns tell trials apart, name them, as in --columns test=NAME+NAME."
        )
    if len(repeats := np.flatnonzero(~first)):
        note(f"{file.path}: {counted(file, repeats)} are duplicates, and count once.")
    return file.take(np.flatnonzero(first))


def rows_in(file: TrialList, listed: TrialList, note: Callable[[str], None]) -> Array:
    """For each listed trial, its row in a file without repeats, or −1."""
    wanted, given = _numbered(listed, listed), _numbered(file, listed)
    if (size := len(listed.models) * len(listed.tests)) <= 8 * len(listed):
        # Where most models meet most tests, an array of every pair is ten times as fast as a join.
        row_of = np.full(size + 1, -1, np.int32)
        row_of[given] = np.arange(len(file), dtype=np.int32)
        rows = row_of[wanted]
    else:
        theirs = pl.DataFrame({"trial": given, "row": np.arange(len(file), dtype=np.int32)})
        joined = pl.DataFrame({"trial": wanted}).join(
            theirs, "trial", "left", maintain_order="left"
        )
        rows = joined["row"].fill_null(-1).to_numpy()
    if rows.max() < 0:
        raise FusionkitError(
            f"{file.path} and {listed.path} have no trial in common. They start with "
            f"'{file.named(np.array([0]))[0]}' and '{listed.named(np.array([0]))[0]}'. "
            "If the model and the test are swapped, say so with --columns."
        )
    used = np.zeros(len(file) + 1, bool)
    used[rows] = True
    if len(unlisted := np.flatnonzero(~used[:-1])):
        note(f"{file.path}: {counted(file, unlisted)} are not in {listed.path.name}.")
    return rows


def union(files: Sequence[TrialList]) -> TrialList:
    """The trials of the first file, and then those that only later ones have."""
    merged = files[0]
    for file in files[1:]:
        models, tests = (
            known + [theirs[n] for n in np.flatnonzero(places_of(theirs, known) < 0)]
            for known, theirs in ((merged.models, file.models), (merged.tests, file.tests))
        )
        merged = TrialList(merged.path, models, tests, merged.pairs)
        known, given = _numbered(merged, merged), _numbered(file, merged)
        if not (shared := np.isin(given, known)).any():
            raise FusionkitError(f"{file.path} and {merged.path} have no trial in common.")
        pairs = np.divmod(np.r_[known, np.unique(given[~shared])], len(tests))
        merged = attrs.evolve(merged, pairs=np.column_stack(pairs).astype(np.int32))
    return merged
