"""Opens audio files of any supported format as blocks of samples."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

import attrs
import numpy as np
import soundfile

from fusionkit.core.errors import FusionkitError, UnusableAudioError
from fusionkit.core.state import Array

_BLOCK = 1 << 17
_SYSTEM_ERROR = 2
_CONVERT = "If it is audio, convert it with `ffmpeg -i FILE FILE.wav`"
# Playlist formats are left out: they would make FFmpeg open other files, or the network.
_CONTAINERS = "mov,matroska,amr,nistsphere,aac,asf,avi,caf,wv,ogg,wav,flac,mp3"
# Programs that write WAV to a pipe put a huge length in the header.
_STREAMED_LENGTH = 0x7FF00000


@attrs.frozen
class Stream:
    """`blocks` are samples × channels, from sample number `first`. `length` may be unknown."""

    rate: int
    channels: int
    length: int | None
    first: int
    blocks: Iterator[Array]


@contextmanager
def open_stream(file: IO[bytes], start_seconds: float = 0.0) -> Iterator[Stream]:
    """`file` is an unbuffered file on disk."""
    head = file.read(1024)
    file.seek(0)
    if not head:
        raise UnusableAudioError("the file is empty")
    sphere = head.startswith(b"NIST_1A")
    if sphere and b"ulaw,embedded-shorten" in head:
        raise UnusableAudioError(
            "µ-law shorten SPHERE cannot be decoded. Convert it with `sph2pipe -f wav -p`"
        )
    count = re.search(rb"sample_count -i (\d+)", head) if sphere else None
    declared = int(count[1]) if count else None
    try:
        # Given a Python object, soundfile swallows Ctrl-C and read errors, and sound looks damaged.
        sound = soundfile.SoundFile(os.dup(file.fileno()))
    except soundfile.SoundFileError:
        file.seek(0)
        with _ffmpeg_stream(file, declared) as stream:
            yield stream
        return
    with sound:
        first = 0
        try:
            _refuse_truncated(sound, declared)
            if start_seconds and sound.seekable():
                first = sound.seek(min(round(start_seconds * sound.samplerate), sound.frames))
            yield Stream(
                sound.samplerate, sound.channels, sound.frames, first, _blocks(sound, first)
            )
        except soundfile.SoundFileError as error:
            if getattr(error, "code", None) == _SYSTEM_ERROR:
                raise FusionkitError(f"Cannot read {file.name}: {error}") from error
            raise UnusableAudioError(f"the file is damaged or truncated ({error})") from error


def _refuse_truncated(sound: Any, declared: int | None) -> None:
    notes = sound.extra_info
    short = re.search(r"(?:data|SSND|Data Size)\s*: (\d+) \(should be (\d+)\)", notes)
    if (
        (short and int(short[2]) + 8 < int(short[1]) < _STREAMED_LENGTH)
        or (declared and sound.frames < declared)
        or sound.frames > 1 << 60
        or "end-of-stream" in notes.lower()
    ):
        raise UnusableAudioError(f"the file is truncated. {_CONVERT}")


def _blocks(sound: Any, position: int) -> Iterator[Array]:
    # numpy converts 16-bit samples several times faster than libsndfile, to the same values.
    whole = sound.subtype in ("PCM_16", "ULAW", "ALAW")
    while len(block := sound.read(_BLOCK, "int16" if whole else "float32", always_2d=True)):
        position += len(block)
        yield block * np.float32(2**-15) if whole else block
    # An MP3's length may be an estimate.
    if position < sound.frames * (0.9 if sound.format == "MP3" else 0.999):
        raise UnusableAudioError(f"the file is truncated. {_CONVERT}")


@contextmanager
def _ffmpeg_stream(file: IO[bytes], declared: int | None) -> Iterator[Stream]:
    import av

    def blocks(container: Any, track: Any) -> Iterator[Array]:
        converter, count = av.AudioResampler("fltp", rate=track.rate), 0
        for frame in container.decode(track):
            for converted in converter.resample(frame):
                count += converted.samples
                yield np.asarray(converted.to_ndarray()).T
        if declared and count < declared:
            raise UnusableAudioError(f"the file is truncated. {_CONVERT}")

    options = {"format_whitelist": _CONTAINERS, "protocol_whitelist": "none"}
    try:
        with av.open(file, "r", container_options=options) as container:
            if not container.streams.audio or not container.streams.audio[0].codec_context:
                raise UnusableAudioError(f"the file holds no sound that can be read. {_CONVERT}")
            track = container.streams.audio[0]
            length = container.duration and container.duration * track.rate // av.time_base
            yield Stream(track.rate, track.channels, length, 0, blocks(container, track))
    except (av.FFmpegError, ValueError, OSError) as error:
        raise UnusableAudioError(f"the file cannot be decoded. {_CONVERT}") from error
