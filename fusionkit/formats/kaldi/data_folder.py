"""A Kaldi data folder as recordings, enrolments and trials."""

from collections.abc import Sequence
from pathlib import Path

import attrs
import numpy as np

from fusionkit.core.errors import FusionkitError, examples, raise_all
from fusionkit.core.recording import Recording
from fusionkit.core.state import Array
from fusionkit.formats.data import Data
from fusionkit.formats.kaldi import vectors
from fusionkit.formats.kaldi.audio import Listed, listed_audio
from fusionkit.formats.kaldi.enrolments import enrolled
from fusionkit.formats.kaldi.lists import Lists, Reading, find_file, members
from fusionkit.formats.kaldi.sides import with_sides
from fusionkit.formats.kaldi.words import transcripts
from fusionkit.formats.scores.trial_lists import Id, TrialList, places_of, read_trial_list, shown
from fusionkit.formats.text import Row, composed

_MOST_PROBLEMS = 10


def read_data(
    folder: str | Path, reading: Reading | None = None, problems: list[str] | None = None
) -> Data:
    """Reads a Kaldi data folder. Mistakes in its lists are added to `problems`, or else raised."""
    lists = Lists(Path(folder), reading or Reading())
    data = Data(str(lists.folder), [])
    try:
        if not lists.folder.is_dir():
            raise FusionkitError(f"There is no data folder {lists.folder}.")
        tables = _vectors(lists)
        listed = _listed(lists, tables)
        try:
            trials = _trials(lists) if listed else None
        except FusionkitError as error:
            trials = None
            lists.problems.append(str(error))
        rows = enrolled(lists, {item.id for item in listed}) if trials else []
        named = [*(trials.tests if trials else ()), *(id for _, ids in rows for id in ids)]
        listed, sides = with_sides(lists, listed, named)
        recordings = _recordings(lists, listed, tables)
        data = attrs.evolve(data, recordings=list(recordings.values()))
        if trials:
            models = _enrolments(lists, rows, recordings, sides)
            data = _with_trials(lists, data, trials, models, sides)
    except FusionkitError as error:
        lists.problems.append(str(error))
    if (more := len(lists.problems) - _MOST_PROBLEMS) > 0:
        lists.problems[_MOST_PROBLEMS:] = [f"{folder}: and {more:,} more problems."]
    (raise_all if problems is None else problems.extend)(lists.problems)
    return data


def _listed(lists: Lists, tables: dict[str, dict[str, Array]]) -> list[Listed]:
    if (lists.folder / "wav.scp").is_file():
        listed = listed_audio(lists)
    else:
        listed = [Listed(id, id) for id in {id: 0 for table in tables.values() for id in table}]
    if not listed and not lists.problems:
        lists.problems.append(f"{lists.folder} has no recordings in wav.scp or segments.")
    return listed


def _recordings(
    lists: Lists, listed: Sequence[Listed], tables: dict[str, dict[str, Array]]
) -> dict[str, Recording]:
    speakers, words = _speakers(lists, {item.id for item in listed}), transcripts(lists, listed)
    return {
        item.id: Recording(
            item.id,
            item.audio,
            speakers.get(item.id),
            words[item.id] or None,
            {name: table[item.id] for name, table in tables.items() if item.id in table},
        )
        for item in listed
    }


def _speakers(lists: Lists, ids: set[str]) -> dict[str, str]:
    if rows := lists.rows("utt2spk", lambda row: row.key in ids):
        faulty = [row for row in rows if len(row.cells) != 1]
        lists.problems += [row.error("expected `recording speaker`.") for row in faulty]
        return {row.key: composed(row.rest) for row in rows}
    rows = lists.rows("spk2utt", lambda row: members(row, ids)[0] in ids)
    return {id: row.key for row in rows for id in members(row, ids)}


def _vectors(lists: Lists) -> dict[str, dict[str, Array]]:
    tables = {}
    for name in lists.reading.vectors:
        paths = [lists.folder / (name + suffix) for suffix in (*vectors.SUFFIXES, "")]
        if path := next(filter(Path.exists, paths), None):
            tables[name] = vectors.read_vectors(path, lambda ark: find_file(ark, lists.folder))
        else:
            lists.problems.append(
                f"{lists.folder} has no {name}.scp, .ark, .npz or .txt, and no folder {name}/."
            )
    return tables


def _trials(lists: Lists) -> TrialList | None:
    paths = [lists.folder / name for name in ("trials", "trials.gz")]
    path = next(filter(Path.is_file, paths), None)
    return read_trial_list(path, scored=False) if path else None


def _enrolments(
    lists: Lists,
    rows: Sequence[tuple[Row, list[Id]]],
    recordings: dict[str, Recording],
    sides: dict[Id, str],
) -> dict[str, list[Recording]]:
    models: dict[str, dict[str, Recording]] = {}
    for row, named in rows:
        ids = [sides.get(id) or shown(id) for id in named]
        if unknown := [f"'{id}'" for id in ids if id not in recordings]:
            lists.problems.append(row.error(f"unknown recording {examples(unknown)}."))
        known = models.setdefault(row.key, {})
        known |= {id: recordings[id] for id in ids if id in recordings}
    for model, row in {row.key: row for row, _ in rows}.items():
        if len(speakers := {r.speaker for r in models[model].values() if r.speaker}) > 1:
            lists.problems.append(row.error(f"'{model}' mixes {examples(sorted(speakers))}."))
    return {model: list(known.values()) for model, known in models.items()}


def _with_trials(
    lists: Lists,
    data: Data,
    trials: TrialList,
    enrolments: dict[str, list[Recording]],
    sides: dict[Id, str],
) -> Data:
    recordings = {recording.id: recording for recording in data.recordings}
    enrolments = {id: [recording] for id, recording in recordings.items()} | enrolments
    test_ids: list[Id] = [(sides[id],) if id in sides else (shown(id),) for id in trials.tests]
    model_names = _resolved(lists, trials.models, list(enrolments), trials.path, "model")
    test_names = _resolved(lists, test_ids, list(recordings), trials.path, "recording")
    models = {shown(id): enrolments[n] for id, n in zip(trials.models, model_names, strict=True)}
    tests = [
        attrs.evolve(recordings[name], id=shown(id))
        for id, name in zip(trials.tests, test_names, strict=True)
    ]
    return attrs.evolve(data, models=models, tests=tests, pairs=trials.pairs, labels=trials.labels)


def _resolved(lists: Lists, ids: list[Id], names: list[str], path: Path, what: str) -> list[str]:
    places = places_of(ids, [(name,) for name in names])
    if unknown := [shown(ids[row]) for row in np.flatnonzero(places < 0)]:
        lists.problems.append(f"{path}: unknown {what} {examples(unknown)}.")
    return [names[place] for place in places]
