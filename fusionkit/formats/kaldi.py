"""Kaldi data folders, and corpora made of them."""

import re
from collections.abc import Callable, Container, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import dropwhile
from pathlib import Path

import attrs
import numpy as np

from fusionkit.core.data import Corpus, Data
from fusionkit.core.errors import FusionkitError, examples, raise_all
from fusionkit.core.recording import Recording
from fusionkit.core.state import Array
from fusionkit.formats import vectors
from fusionkit.formats.audio import (
    SUFFIXES,
    Command,
    EncodedAudio,
    File,
    Selection,
    channel_number,
    recording_of,
)
from fusionkit.formats.text import Row, composed, number_in, read_rows
from fusionkit.formats.trial_lists import Id, places_of, read_trial_list, shown

_MOST_PROBLEMS = 10
_SPH2PIPE = re.compile(
    r"(?:\S*/)?sph2pipe(?P<options>(?:\s+-f\s*\w+|\s+-p|\s+-c\s*\d+)*)\s+(?P<path>[^-|][^|]*?)\s*\|"
)
_CHANNEL_SUFFIX = re.compile(r"(.*?)[\s,;]+channel=(\w+)", re.IGNORECASE)


@attrs.frozen(kw_only=True)
class Reading:
    """How to read data folders. `vectors` names the files of precomputed vectors to load."""

    channel: int | str | None = None
    allow_pipes: bool = False
    vectors: Sequence[str] = ()


def find_file(name: str, folder: Path) -> Path:
    """A listed file: beside the list, in the folder above it, or else from the current folder."""
    path = Path(name)
    for candidate in (path, Path(name.replace("\\", "/"))):
        for base in (folder, folder / "..", Path()):
            if (base / candidate).is_file():
                return base / candidate
    return path


def read_speakers(path: Path) -> dict[str, str]:
    """An `utt2spk` file."""
    rows = list(dropwhile(lambda row: len(row.cells) != 1, read_rows(path)))
    raise_all(
        row.error("expected `recording speaker`.") for row in rows[:999] if len(row.cells) != 1
    )
    return {row.key: row.rest for row in _distinct(rows, raise_all)}


def _distinct(rows: Sequence[Row], report: Callable[[list[str]], None]) -> list[Row]:
    first: dict[str, Row] = {}
    for row in rows:
        if first.setdefault(row.key, row).cells != row.cells:
            report([row.error(f"'{row.key}' is listed twice, differently.")])
    return list(first.values())


def _opened(source: Path | str) -> File | Command:
    return File.at(source) if isinstance(source, Path) else Command.of(source)


@attrs.define
class _FolderReader:
    folder: Path
    reading: Reading
    problems: list[str] = attrs.Factory(list)

    def rows(self, name: str, is_data: Callable[[Row], object]) -> list[Row]:
        """The list's rows, from the first that `is_data`: above it stand a title or a header."""
        if not (path := self.folder / name).is_file():
            return []
        rows = list(read_rows(path))
        data = list(dropwhile(lambda row: not is_data(row), rows))
        return _distinct(data or rows, self.problems.extend)

    def sources(self) -> dict[str, EncodedAudio | None]:
        found: dict[str, tuple[Path | str, int | None] | None] = {}

        def names_audio(row: Row) -> bool:
            path = find_file(row.rest, self.folder)
            return bool(re.search(r"\w\.\w|[/\\|]", row.rest)) or path.is_file()

        for row in self.rows("wav.scp", names_audio):
            found[row.key] = self._source(row)
        distinct = list({source[0] for source in found.values() if source})
        with ThreadPoolExecutor() as pool:
            opened = dict(zip(distinct, pool.map(_opened, distinct), strict=True))
        return {
            id: source and EncodedAudio(opened[source[0]], Selection(source[1]))
            for id, source in found.items()
        }

    def _source(self, row: Row) -> tuple[Path | str, int | None] | None:
        name, channel = row.rest, self.reading.channel
        if pipe := _SPH2PIPE.fullmatch(name):
            option = re.search(r"-c\s*(\d+)", pipe["options"])
            name, channel = pipe["path"].strip("'\""), option[1] if option else channel
        elif name.endswith("|"):
            if self.reading.allow_pipes:
                return name[:-1], channel_number(channel)
            self.problems.append(
                row.error("this is a shell command. To run it, add --allow-pipes.")
            )
            return None
        elif suffix := _CHANNEL_SUFFIX.fullmatch(name):
            name, channel = suffix[1], suffix[2]
        if not (path := find_file(name, self.folder)).is_file():
            self.problems.append(row.error(f"there is no file '{name}' for '{row.key}'."))
            return None
        return path, channel_number(channel)

    def segments(
        self, sources: dict[str, EncodedAudio | None]
    ) -> Iterator[tuple[str, str, EncodedAudio | None]]:
        """Each recording's id, the id of its file, and its audio."""
        rows = self.rows("segments", lambda row: row.cells and row.cells[0] in sources)
        if not (self.folder / "segments").is_file():
            yield from ((id, id, audio) for id, audio in sources.items())
        for row in rows:
            start, end = [number_in(cell) for cell in [*row.cells, "", "", ""][1:3]]
            if start is None or end is None or not (0 <= start < (1e9 if end == -1 else end) < 2e9):
                self.problems.append(row.error("expected `segment file start end`, in seconds."))
            elif row.cells[0] not in sources:
                self.problems.append(row.error(f"'{row.cells[0]}' is not in wav.scp."))
            elif audio := sources[row.cells[0]]:
                part = Selection(audio.selection.channel, start, None if end == -1 else end)
                yield row.key, row.cells[0], EncodedAudio(audio.source, part)
            else:
                yield row.key, row.cells[0], None

    def timed_words(self) -> dict[str, list[tuple[int, float, str]]]:
        """The channel, middle and text of each word in `ctm`, by file."""
        words: dict[str, list[tuple[int, float, str]]] = {}
        for row in read_rows(self.folder / "ctm") if (self.folder / "ctm").is_file() else ():
            start, duration = [number_in(cell) for cell in [*row.cells, "", "", ""][1:3]]
            if start is not None and duration is not None and len(row.cells) > 3:
                word = channel_number(row.cells[0]) or 1, start + duration / 2, row.cells[3]
                words.setdefault(row.key, []).append(word)
            elif words:
                self.problems.append(row.error("expected `file channel start duration word`."))
        return words

    def vectors(self) -> dict[str, dict[str, Array]]:
        tables = {}
        for name in self.reading.vectors:
            paths = [self.folder / (name + suffix) for suffix in vectors.SUFFIXES]
            if path := next(filter(Path.is_file, paths), None):
                tables[name] = vectors.read_vectors(path, lambda ark: find_file(ark, self.folder))
            else:
                self.problems.append(f"{self.folder} has no {name}.scp, {name}.ark or {name}.npz.")
        return tables

    def recordings(self) -> dict[str, Recording]:
        tables = self.vectors()
        if (self.folder / "wav.scp").is_file():
            listed = list(self.segments(self.sources()))
        else:
            listed = [(id, id, None) for table in tables.values() for id in table]
        if not listed and not self.problems:
            self.problems.append(f"{self.folder} has no recordings in wav.scp or segments.")
        ids = {id for id, _, _ in listed}
        speakers = {}
        for row in self.rows("utt2spk", lambda row: row.key in ids):
            speakers[row.key] = composed(row.rest)
            if len(row.cells) != 1:
                self.problems.append(row.error("expected `recording speaker`."))
        for row in (
            [] if speakers else self.rows("spk2utt", lambda row: _members(row, ids)[0] in ids)
        ):
            speakers |= dict.fromkeys(_members(row, ids), row.key)
        texts = {row.key: row.rest.split() for row in self.rows("text", lambda row: row.key in ids)}
        timed = self.timed_words()
        return {
            id: Recording(
                id,
                audio,
                speakers.get(id),
                tuple(texts.get(id) or _words_of(timed, id, file, audio)) or None,
                {name: table[id] for name, table in tables.items() if id in table},
            )
            for id, file, audio in listed
        }

    def enrolments(self, recordings: dict[str, Recording]) -> dict[str, list[Recording]]:
        name = "enroll" if (self.folder / "enroll").is_file() else "spk2utt"
        path, models = self.folder / name, dict[str, dict[str, Recording]]()
        rows = list(read_rows(path)) if path.is_file() else []
        below_title = dropwhile(lambda r: not recordings.keys() & _members(r, recordings), rows)
        for row in list(below_title) or rows:
            members = _members(row, recordings)
            if unknown := [f"'{id}'" for id in members if id not in recordings]:
                self.problems.append(row.error(f"unknown recording {examples(unknown)}."))
            known = {id: recordings[id] for id in members if id in recordings}
            models.setdefault(row.key, {}).update(known)
        for model, known in models.items():
            if len(speakers := {r.speaker for r in known.values() if r.speaker}) > 1:
                self.problems.append(f"{path}: '{model}' mixes {examples(sorted(speakers))}.")
        return {model: list(known.values()) for model, known in models.items()}

    def data(self) -> Data:
        data = Data(str(self.folder), [])
        try:
            if not self.folder.is_dir():
                raise FusionkitError(f"There is no data folder {self.folder}.")
            recordings = self.recordings()
            data = Data(str(self.folder), list(recordings.values()))
            return self._with_trials(data, recordings)
        except FusionkitError as error:
            self.problems.append(str(error))
            return data

    def _with_trials(self, data: Data, recordings: dict[str, Recording]) -> Data:
        paths = [self.folder / name for name in ("trials", "trials.gz")]
        if not recordings or not (path := next(filter(Path.is_file, paths), None)):
            return data
        trials = read_trial_list(path, scored=False)
        enrolments = {id: [r] for id, r in recordings.items()} | self.enrolments(recordings)
        model_names = self._resolved(trials.models, list(enrolments), path, "model")
        test_names = self._resolved(trials.tests, list(recordings), path, "recording")
        models = {
            shown(id): enrolments[n] for id, n in zip(trials.models, model_names, strict=True)
        }
        tests = [
            attrs.evolve(recordings[name], id=shown(id))
            for id, name in zip(trials.tests, test_names, strict=True)
        ]
        return attrs.evolve(
            data, models=models, tests=tests, pairs=trials.pairs, labels=trials.labels
        )

    def _resolved(self, ids: list[Id], names: list[str], path: Path, what: str) -> list[str]:
        # A NIST trial names a file and a side, which Kaldi recipes join as `call7-B`.
        known: list[Id] = [(name,) for name in names]
        if len(ids[0]) > 1:
            known = [tuple(re.split(r"[-_](?=[abAB]$)", name)) for name in names]
        places = places_of(ids, known)
        if unknown := [shown(ids[row]) for row in np.flatnonzero(places < 0)]:
            self.problems.append(f"{path}: unknown {what} {examples(unknown)}.")
        return [names[place] for place in places]


def _members(row: Row, known: Container[str]) -> list[str]:
    return [id for cell in row.cells for id in ([cell] if cell in known else cell.split())] or [""]


def _words_of(
    timed: dict[str, list[tuple[int, float, str]]], id: str, file: str, audio: EncodedAudio | None
) -> list[str]:
    if id != file and id in timed:
        return [word for _, _, word in timed[id]]
    if not timed or audio is None:
        return []
    part, words = audio.selection, timed.get(file)
    if words is None and isinstance(audio.source, File):
        words = timed.get(audio.source.path.stem)
    channels = {channel for channel, _, _ in words or []}
    return [
        word
        for channel, middle, word in words or []
        if (channel == part.channel or (len(channels) == 1 and (file in timed or not part.channel)))
        and part.start <= middle < (part.end or np.inf)
    ]


def read_data(
    folder: str | Path, reading: Reading | None = None, problems: list[str] | None = None
) -> Data:
    """One data folder. What is wrong in its lists is added to `problems`, or else raised."""
    reader = _FolderReader(Path(folder), reading or Reading())
    data = reader.data()
    if (more := len(reader.problems) - _MOST_PROBLEMS) > 0:
        reader.problems[_MOST_PROBLEMS:] = [f"{folder}: and {more:,} more problems."]
    (raise_all if problems is None else problems.extend)(reader.problems)
    return data


def audio_files(folder: Path) -> list[Path]:
    """Audio at any depth, without hidden files."""
    return sorted(
        path
        for path in folder.rglob("*")
        if path.suffix.lower() in SUFFIXES
        and path.is_file()
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
    )


def read_noise(folder: Path) -> list[Recording]:
    """A folder of noise. Its channels are not people, so the first serves."""
    return [recording_of(path, channel=1) for path in audio_files(folder)]


def read_corpus(
    folder: str | Path, reading: Reading | None = None, problems: list[str] | None = None
) -> Corpus:
    """`background/`, `dev/`, and `eval/` and `noise/` where they exist."""
    folder, found = Path(folder), list[str]()
    if not (folder / "background").is_dir() and not (folder / "dev").is_dir():
        raise FusionkitError(
            f"{folder} is not a corpus: it needs background/ and dev/. "
            "`fusionkit prepare` makes one from a folder of recordings."
        )
    names = ["background", "dev"] + (["eval"] if (folder / "eval").is_dir() else [])
    parts = {name: read_data(folder / name, reading, found) for name in names}
    (raise_all if problems is None else problems.extend)(found)
    return Corpus(**parts, noise=read_noise(folder / "noise"))
