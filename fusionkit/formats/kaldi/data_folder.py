"""A Kaldi data folder as recordings, enrolments and trials."""

import re
from pathlib import Path

import attrs
import numpy as np

from fusionkit.core.errors import FusionkitError, examples, raise_all
from fusionkit.core.recording import Recording
from fusionkit.core.state import Array
from fusionkit.formats.data import Data
from fusionkit.formats.kaldi import vectors
from fusionkit.formats.kaldi.audio import listed_audio
from fusionkit.formats.kaldi.lists import Lists, Reading, find_file, members
from fusionkit.formats.kaldi.words import transcripts
from fusionkit.formats.scores.trial_lists import Id, places_of, read_trial_list, shown
from fusionkit.formats.text import below_title, composed, read_rows

_MOST_PROBLEMS = 10


def read_data(
    folder: str | Path, reading: Reading | None = None, problems: list[str] | None = None
) -> Data:
    """One data folder. What is wrong in its lists is added to `problems`, or else raised."""
    lists = Lists(Path(folder), reading or Reading())
    data = Data(str(lists.folder), [])
    try:
        if not lists.folder.is_dir():
            raise FusionkitError(f"There is no data folder {lists.folder}.")
        recordings = _recordings(lists)
        data = attrs.evolve(data, recordings=list(recordings.values()))
        data = _with_trials(lists, data, recordings)
    except FusionkitError as error:
        lists.problems.append(str(error))
    if (more := len(lists.problems) - _MOST_PROBLEMS) > 0:
        lists.problems[_MOST_PROBLEMS:] = [f"{folder}: and {more:,} more problems."]
    (raise_all if problems is None else problems.extend)(lists.problems)
    return data


def _recordings(lists: Lists) -> dict[str, Recording]:
    tables = _vectors(lists)
    if (lists.folder / "wav.scp").is_file():
        listed = list(listed_audio(lists))
    else:
        listed = [(id, id, None) for table in tables.values() for id in table]
    if not listed and not lists.problems:
        lists.problems.append(f"{lists.folder} has no recordings in wav.scp or segments.")
    speakers, words = _speakers(lists, {id for id, _, _ in listed}), transcripts(lists, listed)
    return {
        id: Recording(
            id,
            audio,
            speakers.get(id),
            words[id] or None,
            {name: table[id] for name, table in tables.items() if id in table},
        )
        for id, _, audio in listed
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
        paths = [lists.folder / (name + suffix) for suffix in vectors.SUFFIXES]
        if path := next(filter(Path.is_file, paths), None):
            tables[name] = vectors.read_vectors(path, lambda ark: find_file(ark, lists.folder))
        else:
            lists.problems.append(f"{lists.folder} has no {name}.scp, {name}.ark or {name}.npz.")
    return tables


def _enrolments(lists: Lists, recordings: dict[str, Recording]) -> dict[str, list[Recording]]:
    name = "enroll" if (lists.folder / "enroll").is_file() else "spk2utt"
    path, models = lists.folder / name, dict[str, dict[str, Recording]]()
    rows = list(read_rows(path)) if path.is_file() else []
    for row in below_title(rows, lambda row: recordings.keys() & members(row, recordings)):
        ids = members(row, recordings)
        if unknown := [f"'{id}'" for id in ids if id not in recordings]:
            lists.problems.append(row.error(f"unknown recording {examples(unknown)}."))
        known = {id: recordings[id] for id in ids if id in recordings}
        models.setdefault(row.key, {}).update(known)
    for model, known in models.items():
        if len(speakers := {r.speaker for r in known.values() if r.speaker}) > 1:
            lists.problems.append(f"{path}: '{model}' mixes {examples(sorted(speakers))}.")
    return {model: list(known.values()) for model, known in models.items()}


def _with_trials(lists: Lists, data: Data, recordings: dict[str, Recording]) -> Data:
    paths = [lists.folder / name for name in ("trials", "trials.gz")]
    if not recordings or not (path := next(filter(Path.is_file, paths), None)):
        return data
    trials = read_trial_list(path, scored=False)
    enrolments = {id: [r] for id, r in recordings.items()} | _enrolments(lists, recordings)
    model_names = _resolved(lists, trials.models, list(enrolments), path, "model")
    test_names = _resolved(lists, trials.tests, list(recordings), path, "recording")
    models = {shown(id): enrolments[n] for id, n in zip(trials.models, model_names, strict=True)}
    tests = [
        attrs.evolve(recordings[name], id=shown(id))
        for id, name in zip(trials.tests, test_names, strict=True)
    ]
    return attrs.evolve(data, models=models, tests=tests, pairs=trials.pairs, labels=trials.labels)


def _resolved(lists: Lists, ids: list[Id], names: list[str], path: Path, what: str) -> list[str]:
    # A NIST trial names a file and a side, which Kaldi recipes join as `call7-B`.
    known: list[Id] = [(name,) for name in names]
    if len(ids[0]) > 1:
        known = [tuple(re.split(r"[-_](?=[abAB]$)", name)) for name in names]
    places = places_of(ids, known)
    if unknown := [shown(ids[row]) for row in np.flatnonzero(places < 0)]:
        lists.problems.append(f"{path}: unknown {what} {examples(unknown)}.")
    return [names[place] for place in places]
