"""Decodes a track of any audio or video file with FFmpeg, to the end of what decodes."""

import errno
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from itertools import accumulate, chain
from typing import IO, Any, NamedTuple, TypeAlias

import numpy as np
import soxr

from fusionkit.core.errors import FusionkitError, UnusableAudioError
from fusionkit.core.state import Array
from fusionkit.formats.audio import headers

Coding: TypeAlias = tuple[str, int | None]
# Telephone switches write samples without a header, and name the coding in the file's ending.
HEADERLESS: dict[str, Coding] = {
    **dict.fromkeys((".ulaw", ".ul", ".mulaw", ".pcmu"), ("mulaw", 8000)),
    **dict.fromkeys((".alaw", ".al", ".pcma"), ("alaw", 8000)),
    **dict.fromkeys((".sln", ".slin"), ("s16le", 8000)),
    **{f".sln{kilohertz}": ("s16le", 1000 * kilohertz) for kilohertz in (16, 32, 48)},
    **{f".{coding}": (coding, None) for coding in ("gsm", "g722", "g729")},
}
# A seek is exact to the sample in the first, and in the second if they hold plain samples.
_INDEXED = ("flac", "wv", "ogg", "mp3", "mov")
_PLAIN = ("wav", "w64", "aiff", "au", "caf", "nistsphere", "mulaw", "alaw", "s16le")
# Playlist formats are left out: they would make FFmpeg open other files, or the network.
_FORMATS = (
    *_INDEXED,
    *_PLAIN,
    *("matroska", "asf", "avi", "flv", "mpeg", "mpegts", "mxf", "rm", "aac", "loas", "ac3", "eac3"),
    *("dts", "amr", "ape", "tta", "voc", "ircam", "dss", "qcp", "ilbc", "gsm", "g722", "g729"),
)
_UNDECODABLE = (
    "the file cannot be decoded. If it is audio, convert it with `ffmpeg -i FILE FILE.wav`; "
    "without a header, name its coding first, as in `ffmpeg -f s16le -ar 8000 -i FILE FILE.wav`"
)
_MIXED = "its number of channels changes, and the later ones were mixed"
_BLOCK = 1 << 17
# A lossy decoder needs some frames after a seek before its samples are right.
_LEAD_IN_SECONDS = 1.0
# Timestamps wobble by less than the first. In a broadcast, they start anew beyond the second.
_LEAST_GAP, _MOST_BROADCAST_GAP = 0.1, 10.0


class MissingPartError(FusionkitError):
    """A track or channel was asked for that is not there. The message follows the file's name."""


class Block(NamedTuple):
    """Samples × channels, and the number of the first of them in the file's own time."""

    first: int
    samples: Array


@contextmanager
def open_track(
    file: IO[bytes], number: int = 1, headerless: Coding | None = None
) -> Iterator["Track"]:
    """A sound track, counted from 1.

    `file` is a `FileIO` or `BytesIO`. In one written in Python, Ctrl-C would look like its end.
    """
    import av

    if not file.read(1):
        raise UnusableAudioError("the file is empty")
    if headers.is_mulaw_shorten(file):
        raise UnusableAudioError(
            "µ-law shorten SPHERE cannot be decoded. Convert it with `sph2pipe -f wav -p`, "
            "or let a sph2pipe line in wav.scp run with --allow-pipes"
        )
    wav, ogg = headers.wav_data(file), headers.ogg_end(file)
    options = {"protocol_whitelist": "none", "format_whitelist": ",".join(_FORMATS)}
    form, rate = headerless or ("wav" if wav.found else None, None)
    if form == "wav":
        # Larger packets, and a short search for other codings in them, make WAV five times faster.
        options |= {"max_size": "16384", "max_probe_packets": "1", "probesize": "4096"}
        options["ignore_length"] = str(int(wav.goes_on))
    if rate:
        options["sample_rate"] = str(rate)
    # Before version 19, PyAV stops at a tag that is not UTF-8.
    tags: Any = {"metadata_errors": "ignore"} if int(av.__version__.split(".")[0]) < 19 else {}
    file.seek(0)
    try:
        container = av.open(file, "r", form, container_options=options, **tags)
    except Exception as error:
        _raise_unless_damage(error)
        raise UnusableAudioError(_UNDECODABLE) from error
    with container:
        yield Track(container, number, wav, ogg)


def _raise_unless_damage(error: Exception) -> None:
    """A failing disk or a lack of memory is no property of the audio."""
    import av

    # A damaged header makes FFmpeg seek to an impossible place, and the file object raises.
    is_bad_seek = isinstance(error, OSError) and error.errno == errno.EINVAL
    # The index error is PyAV's, when a stream that the header did not list turns up.
    if not (
        is_bad_seek or isinstance(error, av.FFmpegError | ValueError | OverflowError | IndexError)
    ):
        raise error


class Track:
    """One sound track of an open file, with the rate and channels of its first samples.

    `count` is the number of sound tracks in the file, and `estimate` a guess at its seconds.
    `notes` grow while it is read.
    """

    def __init__(
        self, container: Any, number: int, wav: headers.WavData, ogg: headers.OggEnd
    ) -> None:
        self._container, self._wav, self._ogg = container, wav, ogg
        self._form: str = container.format.name.split(",")[0]
        self.count = len(container.streams.audio)
        if not self.count:
            raise UnusableAudioError("the file holds no sound")
        if number > self.count:
            raise MissingPartError(f"has no sound track {number}, only {self.count}")
        self._stream, self._faults = container.streams.audio[number - 1], 0
        if not (codec := self._stream.codec_context):
            raise UnusableAudioError(f"the coding of its sound track {number} is not known")
        if codec.name == "flac":
            # Otherwise a damaged frame may decode, as loud noise.
            codec.options = {"err_detect": "crccheck+explode"}
        self._frames = self._decoded()
        if (first := next(self._frames, None)) is None:
            raise UnusableAudioError(_UNDECODABLE if self._faults else "it is too short (0.00 s)")
        self._first: Any = first
        self.rate: int = first.sample_rate
        self.channels: int = first.layout.nb_channels
        self.estimate: float = (container.duration or 0) / 1e6
        self.notes: list[str] = []
        is_opus = codec.name.endswith("opus")
        self.useful_rate = (is_opus and headers.opus_rate(codec.extradata or b"")) or self.rate

    @cached_property
    def declared(self) -> float | None:
        """The seconds that the file's header states. FFmpeg's estimates from a bit rate are not."""
        stream = self._stream
        own = float(stream.duration * stream.time_base) if stream.duration else None
        if self._form == "wav":
            return self._wav.seconds
        if self._form in ("aiff", "au", "nistsphere", "flac", "wv", "mov"):
            return own
        if self._form == "mp3":
            # An estimate would fit the file's size.
            promised = (own or 0) * (stream.codec_context.bit_rate or 0) / 8
            return own if promised > 1.01 * self._container.size else None
        if self._form not in ("matroska", "flv"):
            return None
        if tag := re.fullmatch(r"(\d+):(\d+):(\d+\.?\d*)", stream.metadata.get("DURATION", "")):
            end = 3600 * int(tag[1]) + 60 * int(tag[2]) + float(tag[3])
        else:
            end = self.estimate if len(self._container.streams) == 1 else 0
        return end - (self._first.time or 0) if end else None

    def lasts_over(self, seconds: float) -> bool:
        """An answer without decoding, after which the track cannot be read."""
        lengths = (packet.duration or 0 for packet in self._packets())
        limit = int(seconds / self._stream.time_base)
        return any(length > limit for length in accumulate(lengths))

    def blocks(self, start: float) -> Iterator[Block]:
        """The samples from `start` seconds or earlier. What does not decode is left out."""
        sought = self._seek(start - _LEAD_IN_SECONDS)
        frames = self._frames if sought else chain([self._first], self._frames)
        origin, now, faults = self._first.time or 0.0, 0.0, self._faults
        run: list[Any] = []
        run_start, run_form = 0.0, None
        for frame in frames:
            lag = 0.0 if frame.pts is None else frame.time - origin - now
            if lag < -_LEAST_GAP or (lag > _MOST_BROADCAST_GAP and self._form.startswith("mpeg")):
                origin, lag = origin + lag, 0.0
            gap = lag if sought or lag > (_LEAST_GAP if faults == self._faults else 0.002) else 0.0
            form = frame.sample_rate, frame.layout.nb_channels, frame.format.name
            if run and (gap or form != run_form or (now - run_start) * form[0] >= _BLOCK):
                yield self._block(run, run_start)
                run = []
            now, faults, sought = now + gap, self._faults, False
            if not run:
                run_start, run_form = now, form
            run.append(frame)
            now += frame.samples / form[0]
        if run:
            yield self._block(run, run_start)
        if self.declared is None and (self._faults > faults or self._ogg.is_cut):
            self.notes.append(f"the file is cut short or damaged: it was read up to {now:.1f} s")

    def _seek(self, seconds: float) -> bool:
        stream = self._stream
        is_plain = self._form in _PLAIN and stream.codec_context.name.startswith("pcm_")
        if seconds <= 0 or self._first.pts is None or not (is_plain or self._form in _INDEXED):
            return False
        if self._ogg.is_chained:
            return False
        # Where a seek fails, as past the end of a cut file, reading starts from the beginning.
        for offset in (int(min(seconds, 1e7) / stream.time_base), 0):
            try:
                self._container.seek(self._first.pts + offset, stream=stream)
                break
            except Exception as error:
                _raise_unless_damage(error)
        self._frames = self._decoded()
        return True

    def _packets(self) -> Iterator[Any]:
        try:
            yield from self._container.demux(self._stream)
        except Exception as error:
            _raise_unless_damage(error)
            self._faults += 1

    def _decoded(self) -> Iterator[Any]:
        import av

        for packet in self._packets():
            try:
                yield from packet.decode()
            except av.FFmpegError:
                self._faults += 1

    def _block(self, frames: list[Any], start: float) -> Block:
        """Frames of one form, as floats with the track's rate and channels."""
        values = np.concatenate([frame.to_ndarray() for frame in frames], axis=1)
        rate, channels = frames[0].sample_rate, frames[0].layout.nb_channels
        values = values.T if frames[0].format.is_planar else values.reshape(-1, channels)
        samples = values.astype(np.float32, copy=False)
        if values.dtype.kind == "u":
            samples -= 128
        if values.dtype.kind != "f":
            samples *= 2.0 ** (1 - 8 * values.itemsize)
        if channels != self.channels:
            if channels > 1 and _MIXED not in self.notes:
                self.notes.append(_MIXED)
            samples = samples.mean(1, keepdims=True).repeat(self.channels, 1)
        if rate != self.rate:
            samples = soxr.resample(np.ascontiguousarray(samples), rate, self.rate)
        return Block(round(start * self.rate), samples)
