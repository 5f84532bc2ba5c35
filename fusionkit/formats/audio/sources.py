"""Files, commands and arrays as sources of one channel of samples."""

import hashlib
import io
import math
import os
import subprocess
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import cached_property
from pathlib import Path
from typing import IO, Any, TypeAlias

import attrs
import numpy as np

from fusionkit.core.errors import FusionkitError
from fusionkit.core.recording import Recording
from fusionkit.core.state import Array, digest, state_digest
from fusionkit.core.waveform import Sound
from fusionkit.formats.audio.decoding import (
    HEADERLESS,
    Block,
    Coding,
    MissingPartError,
    Track,
    open_track,
)
from fusionkit.formats.audio.headers import has_header
from fusionkit.formats.audio.reading import (
    MAX_CHANNELS,
    Opener,
    SeveralSignalsError,
    read_selection,
)
from fusionkit.formats.audio.selection import WORDS, Selection, selection_of, split_name
from fusionkit.formats.text import decoded, read_lines
from fusionkit.formats.turns.ctm import words_of_file
from fusionkit.runtime.files import file_digest

SUFFIXES = (
    *(".wav", ".flac", ".ogg", ".oga", ".opus", ".mp3", ".m4a", ".mp4"),
    *(".aac", ".amr", ".3gp", ".webm", ".sph", ".aif", ".aiff", ".au"),
    *(".wma", ".caf", ".mov", ".mkv", ".mka", ".avi", ".flv", ".mpg", ".ts", ".ac3", ".wv"),
    *HEADERLESS,
)
AudioInput: TypeAlias = str | Path | bytes | IO[bytes] | tuple[Array, int] | Recording
_BYTES = (bytes, bytearray, memoryview)


def _stamp(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns


@attrs.frozen(eq=False)
class File:
    """A file's bytes as they were when it was listed."""

    path: Path
    stamp: tuple[int, int]
    checksum: str

    @classmethod
    def at(cls, path: Path, checksum: str | None = None) -> "File":
        if not os.path.isfile(path):
            raise FusionkitError(f"There is no file {path}.")
        try:
            checksum = file_digest(path) if checksum is None else checksum
            return cls(path.absolute(), _stamp(path), checksum)
        except OSError as error:
            raise FusionkitError(f"Cannot read {path}: {error.strerror}.") from error

    @property
    def size(self) -> int:
        return self.stamp[0]

    @cached_property
    def headerless(self) -> Coding | None:
        """The coding and rate that its ending names, if it has no header to do so."""
        if not (named := HEADERLESS.get(self.path.suffix.lower())):
            return None
        with self.open() as file:
            return None if has_header(file) else named

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        try:
            if _stamp(self.path) != self.stamp:
                raise FusionkitError(f"{self.path} changed during the run. Run it again.")
            with io.FileIO(self.path) as file:
                # FFmpeg would take a hint from the name, and results must follow content alone.
                file.name = ""
                yield file
        except OSError as error:
            raise FusionkitError(f"Cannot read {self.path}: {error.strerror}.") from error

    def __str__(self) -> str:
        return str(self.path)


@attrs.frozen(eq=False)
class Command:
    """A shell command that prints audio. It is only ever made on the user's explicit request."""

    line: str
    size: int
    checksum: str

    @classmethod
    def of(cls, line: str) -> "Command":
        output = _output_of(line)
        return cls(line, len(output), hashlib.sha256(output).hexdigest())

    def open(self) -> IO[bytes]:
        return io.BytesIO(_output_of(self.line))

    def __str__(self) -> str:
        return self.line


@attrs.frozen(eq=False)
class Upload:
    """A file's bytes, in memory."""

    content: bytes = attrs.field(repr=False)

    @property
    def size(self) -> int:
        return len(self.content)

    @cached_property
    def checksum(self) -> str:
        return hashlib.sha256(self.content).hexdigest()

    def open(self) -> IO[bytes]:
        return io.BytesIO(self.content)

    def __str__(self) -> str:
        return "The audio"


def _output_of(line: str) -> bytes:
    done = subprocess.run(line, shell=True, capture_output=True, stdin=subprocess.DEVNULL)
    if done.returncode:
        raise FusionkitError(f"`{line}` failed: {done.stderr.decode(errors='replace')[-300:]}")
    return done.stdout


@attrs.frozen(eq=False)
class EncodedAudio:
    """A part of a file. One that is `listed` among many is unusable where it needs a choice."""

    source: File | Command | Upload
    selection: Selection = Selection()
    listed: bool = False

    @cached_property
    def digest(self) -> str:
        return digest(self.source.checksum, self.selection.key, *self._headerless or ())

    @property
    def _headerless(self) -> Coding | None:
        return self.source.headerless if isinstance(self.source, File) else None

    @property
    def size(self) -> int:
        seconds = self.selection.seconds
        return self.source.size if seconds == math.inf else int(seconds * 32_000)

    def read(self, highest_rate: int | None) -> Sound:
        return _read(self._track, self.selection, highest_rate, str(self.source), self.listed)

    def check(self) -> int:
        """Raises unless its start decodes, and gives its number of channels."""
        with self._track(self.selection.track or 1) as track:
            return track.channels

    @contextmanager
    def _track(self, number: int) -> Iterator[Track]:
        with self.source.open() as file, open_track(file, number, self._headerless) as track:
            yield track


@attrs.frozen(eq=False)
class ArrayAudio:
    """Samples, or samples × channels."""

    samples: Array
    rate: int
    selection: Selection = Selection()

    @cached_property
    def digest(self) -> str:
        content = state_digest({"samples": np.ascontiguousarray(self.samples)})
        return digest(content, self.rate, self.selection.key)

    @property
    def size(self) -> int:
        return self.samples.nbytes

    def read(self, highest_rate: int | None) -> Sound:
        block = self.samples.astype(np.float32, copy=False)
        block = block[:, None] if block.ndim == 1 else block
        if (self.selection.track or 1) > 1:
            raise FusionkitError("An array has no tracks. Pick a channel.")
        track = nullcontext(_ArrayTrack(block, self.rate))
        return _read(lambda _: track, self.selection, highest_rate, "The array")


class _ArrayTrack:
    count, declared = 1, None

    def __init__(self, samples: Array, rate: int) -> None:
        self._samples, self.rate, self.useful_rate = samples, rate, rate
        self.channels, self.estimate = samples.shape[1], len(samples) / max(rate, 1)
        self.notes: list[str] = []

    def lasts_over(self, seconds: float) -> bool:
        return self.estimate > seconds

    def blocks(self, start: float) -> Iterator[Block]:
        return iter([Block(0, self._samples)])


def _read(
    open_track: Opener, part: Selection, highest_rate: int | None, name: str, listed: bool = False
) -> Sound:
    try:
        return read_selection(open_track, part, highest_rate)
    except MissingPartError as error:
        raise FusionkitError(f"{name} {error}.") from error
    except SeveralSignalsError as error:
        if listed:
            raise
        raise FusionkitError(f"{name} {str(error).removeprefix('it ')}.") from error


def recording_of(
    audio: AudioInput,
    *,
    channel: int | str | None = None,
    track: int | None = None,
    spans: str | Iterable[Sequence[Any]] | None = None,
    turns: str | Path | None = None,
    label: str | None = None,
    tier: str | None = None,
    file: str | None = None,
    transcript: str | Path | None = None,
) -> Recording:
    """A recording from a path, a file's bytes, an open binary file, or `(samples, rate)`.

    The keywords select a part of it: a `channel` or `track`, counted from 1; `spans`, as pairs of
    seconds in the file's own time; or one `label` of `turns`, which is an RTTM file (of several
    files: `file`), a Praat TextGrid (of several tiers: `tier`) or an Audacity label track. The same
    words may follow a path, as in `"call.wav channel=2 spans=1.5-9,20-31"`, and then come first.

    `transcript` is the words of the selected part, or the `Path` of a text file of them. From a
    `.ctm` file, the words inside the selection are taken.
    """
    if spans is not None and not isinstance(spans, str):
        spans = ",".join(f"{span[0]:.9f}-{span[1]:.9f}".removesuffix("inf") for span in spans)
    given = zip(WORDS, (channel, track, spans, turns, label, tier, file), strict=True)
    words = {word: str(value) for word, value in given if value is not None}
    if isinstance(audio, Recording):
        if words.keys() - {"channel"}:
            raise FusionkitError(f"Select a part of {audio.id} in the call that first opens it.")
        return audio
    names: list[str] = []
    source: EncodedAudio | ArrayAudio
    if isinstance(audio, str | Path):
        path, own = split_name(str(audio))
        id, names = str(audio), [path.stem, path.name, str(path)]
        source = EncodedAudio(File.at(path), selection_of(words | own, names))
    elif isinstance(content := getattr(audio, "read", lambda: audio)(), _BYTES):
        id, source = "bytes", EncodedAudio(Upload(bytes(content)), selection_of(words))
    else:
        id, source = "array", ArrayAudio(*_samples_and_rate(audio), selection_of(words))
    return Recording(id, source, words=_words(transcript, names, source.selection) or None)


def _samples_and_rate(audio: object) -> tuple[Array, int]:
    if not isinstance(audio, tuple) or len(audio) != 2 or np.ndim(audio[0]) not in (1, 2):
        raise FusionkitError(
            "Give audio as a path, bytes, a binary file, or (samples, sample_rate)."
        )
    samples = np.array(audio[0], np.float32)
    if samples.ndim == 2 and samples.shape[0] <= MAX_CHANNELS < samples.shape[1]:
        samples = samples.T
    return samples, int(audio[1])


def _words(transcript: str | Path | None, names: Sequence[str], part: Selection) -> tuple[str, ...]:
    if isinstance(transcript, Path):
        if transcript.suffix.lower() == ".ctm":
            return words_of_file(transcript, names, part.channel, part.spans)
        transcript = decoded(read_lines(transcript), transcript)
    return tuple((transcript or "").split())
