"""The few facts in a file's header that FFmpeg does not pass on."""

import os
import re
import struct
from typing import IO, NamedTuple

# Programs that write WAV to a pipe put a huge length in the header.
_STREAMED_LENGTH = 0x7FF00000
_MOST_CHUNKS = 100
_LONGEST_OGG_PAGE = 65_307
_CHUNK_OR_TAG = re.compile(rb"\0?(?:ID3|TAG|APET|[\w ]{4}...\0)", re.DOTALL)


class WavData(NamedTuple):
    """The `seconds` that a cut WAV file should have, and whether one `goes_on` past its length."""

    found: bool = False
    seconds: float | None = None
    goes_on: bool = False


def wav_data(file: IO[bytes]) -> WavData:
    size, position, bytes_per_second = file.seek(0, os.SEEK_END), 12, 0
    for _ in range(_MOST_CHUNKS if _read(file, 0, 4) + _read(file, 8, 4) == b"RIFFWAVE" else 0):
        if len(header := _read(file, position, 8)) < 8:
            break
        name, length = struct.unpack("<4sI", header)
        position += 8
        if name == b"fmt ":
            bytes_per_second = int.from_bytes(_read(file, position + 8, 4), "little")
        if name == b"data":
            if size - position < length < _STREAMED_LENGTH and bytes_per_second:
                return WavData(True, seconds=length / bytes_per_second)
            # A recorder that stops without closing its file leaves an earlier length behind.
            more = length > 0 and size - position - length > 4096
            following = _read(file, position + length, 9) if more else b""
            return WavData(True, goes_on=more and not _CHUNK_OR_TAG.match(following))
        position += length + length % 2
    return WavData()


class OggEnd(NamedTuple):
    """Whether it is several files end to end, in each of which time starts anew, or is cut."""

    is_chained: bool = False
    is_cut: bool = False


def ogg_end(file: IO[bytes]) -> OggEnd:
    if not (first := _read(file, 0, 18)).startswith(b"OggS"):
        return OggEnd()
    size = file.seek(0, os.SEEK_END)
    tail = _read(file, max(size - _LONGEST_OGG_PAGE, 0), _LONGEST_OGG_PAGE)
    last = tail[tail.rfind(b"OggS\0") :]
    table = last[27 : 27 + sum(last[26:27])]
    # A page's bytes 14 to 18 number its stream, and its table lists the sizes of its parts.
    return OggEnd(first[14:18] != last[14:18], len(last) < 27 + len(table) + sum(table))


def is_mulaw_shorten(file: IO[bytes]) -> bool:
    head = _read(file, 0, 1024)
    return head.startswith(b"NIST_1A") and bool(re.search(rb"u-?law,embedded-shorten", head))


def has_header(file: IO[bytes]) -> bool:
    """Whether it begins as a usual format does, whatever its name promises."""
    return _read(file, 0, 4) in (b"RIFF", b".snd", b"NIST", b"FORM", b"OggS", b"fLaC", b"#!AM")


def opus_rate(header: bytes) -> int | None:
    """The rate that holds all of what was encoded. Opus itself always decodes at 48 kHz."""
    original = int.from_bytes(header[12:16], "little")
    return next((rate for rate in (8000, 12000, 16000, 24000) if 0 < original <= rate), None)


def _read(file: IO[bytes], position: int, size: int) -> bytes:
    file.seek(position)
    return file.read(size)
