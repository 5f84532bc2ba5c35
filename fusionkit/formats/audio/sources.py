"""Files, commands and arrays as sources of one channel of samples."""

import hashlib
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cached_property
from pathlib import Path
from typing import IO, TypeAlias

import attrs
import numpy as np
import soxr

from fusionkit.core.errors import FusionkitError, UnusableAudioError
from fusionkit.core.recording import Recording
from fusionkit.core.state import Array, digest, state_digest
from fusionkit.core.waveform import Sound
from fusionkit.formats.audio.decoding import Stream, open_stream
from fusionkit.runtime.files import file_digest

MAX_HOURS = 4
MIN_RATE, MAX_RATE = 4000, 384_000
MAX_CHANNELS = 32
SUFFIXES = (
    *(".wav", ".flac", ".ogg", ".oga", ".opus", ".mp3", ".m4a", ".mp4"),
    *(".aac", ".amr", ".3gp", ".webm", ".sph", ".aif", ".aiff", ".au"),
)
AudioInput: TypeAlias = str | Path | bytes | IO[bytes] | tuple[Array, int] | Recording
# Lossy codecs leave equal channels this far apart, in power.
_SAME_CHANNELS = 1e-3
_SEGMENT_SLACK_SECONDS = 0.5


@attrs.frozen
class Selection:
    """A channel, counted from 1, and a stretch in seconds."""

    channel: int | None = None
    start: float = 0.0
    end: float | None = None

    def read(self, stream: Stream, highest_rate: int | None, name: str) -> Sound:
        self._check(stream, name)
        rate = min(stream.rate, highest_rate or stream.rate)
        resampler = soxr.ResampleStream(stream.rate, rate, 1) if rate != stream.rate else None
        first = round(self.start * stream.rate)
        last = first + MAX_HOURS * 3600 * stream.rate + 1
        last = last if self.end is None else min(last, round(self.end * stream.rate))
        position, output, power, difference = stream.first, bytearray(), 0.0, 0.0
        for whole in stream.blocks:
            block = whole[max(first - position, 0) : last - position]
            position += len(whole)
            mono = np.ascontiguousarray(block[:, min(self.channel or 1, stream.channels) - 1])
            if stream.channels > 1 and not self.channel:
                power += float(np.square(block).sum())
                difference += float(np.square(block - block[:, :1]).sum())
            output += (resampler.resample_chunk(mono) if resampler else mono).tobytes()
            if position >= last:
                break
        self._check_length((min(position, last) - first) / stream.rate)
        if self.end is not None and position < last - _SEGMENT_SLACK_SECONDS * stream.rate:
            raise UnusableAudioError(f"the segment ends after the file ({self.end:g} s)")
        if difference > _SAME_CHANNELS * power:
            raise FusionkitError(
                f"{name} has {stream.channels} different channels, which may be different people. "
                "Pick one with --channel, or with `channel=N` after its path in wav.scp."
            )
        if resampler:
            output += resampler.resample_chunk(np.empty(0, np.float32), last=True).tobytes()
        return Sound(np.frombuffer(output, np.float32), rate)

    def _check(self, stream: Stream, name: str) -> None:
        if not MIN_RATE <= stream.rate <= MAX_RATE:
            raise UnusableAudioError(
                f"its rate, {stream.rate} Hz, is outside the limits, 4–384 kHz"
            )
        if not 1 <= stream.channels <= MAX_CHANNELS:
            raise UnusableAudioError(f"it has {stream.channels} channels; the limit is 32")
        if self.channel and self.channel > stream.channels:
            raise FusionkitError(f"{name} has no channel {self.channel}, only {stream.channels}.")
        self._check_length((self.end or (stream.length or 0) / stream.rate) - self.start)

    @staticmethod
    def _check_length(seconds: float) -> None:
        if seconds > MAX_HOURS * 3600:
            raise UnusableAudioError(f"it is longer than the limit of {MAX_HOURS} hours")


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
    def at(cls, path: Path) -> "File":
        if not path.is_file():
            raise FusionkitError(f"There is no file {path}.")
        return cls(path.absolute(), _stamp(path), file_digest(path))

    @property
    def size(self) -> int:
        return self.stamp[0]

    def open(self) -> IO[bytes]:
        try:
            if _stamp(self.path) != self.stamp:
                raise FusionkitError(f"{self.path} changed during the run. Run it again.")
            return self.path.open("rb", buffering=0)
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

    def open(self) -> AbstractContextManager[IO[bytes]]:
        return _on_disk(_output_of(self.line))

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

    def open(self) -> AbstractContextManager[IO[bytes]]:
        return _on_disk(self.content)

    def __str__(self) -> str:
        return "The audio"


@contextmanager
def _on_disk(content: bytes) -> Iterator[IO[bytes]]:
    with tempfile.TemporaryFile(buffering=0) as file:
        with open(file.fileno(), "wb", closefd=False) as writer:
            writer.write(content)
        file.seek(0)
        yield file


def _output_of(line: str) -> bytes:
    done = subprocess.run(line, shell=True, capture_output=True, stdin=subprocess.DEVNULL)
    if done.returncode:
        raise FusionkitError(f"`{line}` failed: {done.stderr.decode(errors='replace')[-300:]}")
    return done.stdout


@attrs.frozen(eq=False)
class EncodedAudio:
    source: File | Command | Upload
    selection: Selection = Selection()

    @cached_property
    def digest(self) -> str:
        return digest(self.source.checksum, attrs.astuple(self.selection))

    @property
    def size(self) -> int:
        if self.selection.end is None:
            return self.source.size
        return int((self.selection.end - self.selection.start) * 32_000)

    def read(self, highest_rate: int | None) -> Sound:
        with self.source.open() as file, open_stream(file, self.selection.start) as stream:
            return self.selection.read(stream, highest_rate, str(self.source))


@attrs.frozen(eq=False)
class ArrayAudio:
    """Samples, or samples × channels."""

    samples: Array
    rate: int
    selection: Selection = Selection()

    @cached_property
    def digest(self) -> str:
        content = state_digest({"samples": np.ascontiguousarray(self.samples)})
        return digest(content, self.rate, attrs.astuple(self.selection))

    @property
    def size(self) -> int:
        return self.samples.nbytes

    def read(self, highest_rate: int | None) -> Sound:
        block = self.samples.astype(np.float32, copy=False)
        block = block[:, None] if block.ndim == 1 else block
        stream = Stream(self.rate, block.shape[1], len(block), 0, iter([block]))
        return self.selection.read(stream, highest_rate, "The array")


def channel_number(channel: int | str | None) -> int | None:
    """From a number that counts from 1, or from `a`, `b`, `left` or `right`."""
    if channel is None:
        return None
    text = str(channel).strip().lower()
    number = {"a": 1, "b": 2, "left": 1, "right": 2}.get(text) or (text.isdecimal() and int(text))
    if not number:
        raise FusionkitError(f"'{channel}' is not a channel. Use 1, 2, ... or a, b, left, right.")
    return number


def recording_of(
    audio: AudioInput, *, channel: int | str | None = None, transcript: str | None = None
) -> Recording:
    """A recording from a path, a file's bytes, an open binary file, or `(samples, rate)`."""
    if isinstance(audio, Recording):
        return audio
    words = tuple(transcript.split()) if transcript else None
    selection = Selection(channel_number(channel))
    if isinstance(audio, str | Path):
        return Recording(str(audio), EncodedAudio(File.at(Path(audio)), selection), words=words)
    read = getattr(audio, "read", None)
    if isinstance(content := read() if read else audio, bytes | bytearray):
        return Recording("bytes", EncodedAudio(Upload(bytes(content)), selection), words=words)
    if not isinstance(audio, tuple) or len(audio) != 2 or np.ndim(audio[0]) not in (1, 2):
        raise FusionkitError(
            "Give audio as a path, bytes, a binary file, or (samples, sample_rate)."
        )
    samples = np.array(audio[0], np.float32)
    if samples.ndim == 2 and samples.shape[0] <= MAX_CHANNELS < samples.shape[1]:
        samples = samples.T
    return Recording("array", ArrayAudio(samples, int(audio[1]), selection), words=words)
