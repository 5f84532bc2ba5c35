"""Reads a selection from a file's tracks as one channel, within the limits."""

import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, suppress
from typing import Protocol, TypeAlias

import attrs
import numpy as np
import soxr

from fusionkit.core.errors import UnusableAudioError
from fusionkit.core.state import Array
from fusionkit.core.waveform import Sound
from fusionkit.formats.audio.decoding import Block, MissingPartError
from fusionkit.formats.audio.selection import Selection
from fusionkit.formats.audio.signals import Listener, Signal, only_signal

MAX_HOURS = 4
MIN_RATE, MAX_RATE = 4000, 384_000
MAX_CHANNELS = 32
# Lists round their times, and encoders pad the lengths that they declare.
_SEGMENT_SLACK_SECONDS, _LENGTH_SLACK_SECONDS = 0.5, 0.25


class Samples(Protocol):
    """What is read of a `Track`. An array offers the same."""

    rate: int
    useful_rate: int
    channels: int
    count: int
    estimate: float
    notes: list[str]

    @property
    def declared(self) -> float | None: ...

    def lasts_over(self, seconds: float) -> bool: ...

    def blocks(self, start: float) -> Iterator[Block]: ...


Opener: TypeAlias = Callable[[int], AbstractContextManager[Samples]]


class SeveralSignalsError(UnusableAudioError):
    """Its channels or tracks differ, and none was chosen."""


def read_selection(open_track: Opener, part: Selection, highest_rate: int | None) -> Sound:
    """`open_track` opens the track of a number. Without a choice, there must be one signal."""
    sound, signals, tracks = _read(open_track, part, highest_rate)
    for number in range(2, 1 if part.track else tracks + 1):
        # Phones add a spatial track in a coding of their own, beside the ordinary one.
        with suppress(UnusableAudioError, MissingPartError):
            other = attrs.evolve(part, track=number)
            signals |= _read(open_track, other, MIN_RATE, listen=True)[1]
    if len(signals) < 2:
        return sound
    if (chosen := only_signal(list(signals.values()))) is None:
        raise SeveralSignalsError(_choices(list(signals)))
    if chosen == 0:
        return sound
    del sound
    track, channel = list(signals)[chosen]
    return _read(open_track, attrs.evolve(part, track=track, channel=channel), highest_rate)[0]


def _choices(places: list[tuple[int, int]]) -> str:
    if (tracks := len({track for track, _ in places})) > 1:
        return (
            f"it has {tracks} sound tracks that are not all one signal, and may be different "
            "people. Pick one with `track=N` after its path"
        )
    return (
        f"it has {len(places)} different channels, which may be different people. "
        "Pick one with --channel, or with `channel=N` after its path"
    )


def _read(
    open_track: Opener, part: Selection, highest_rate: int | None, *, listen: bool = False
) -> tuple[Sound, dict[tuple[int, int], Signal], int]:
    """The chosen or first channel; each signal that is a candidate; and the number of tracks."""
    number, channel = part.track or 1, part.channel or 1
    with open_track(number) as track:
        _check(track, part)
        if part.within(0, track.estimate).seconds > MAX_HOURS * 3600:
            with open_track(number) as again:
                if again.lasts_over(part.spans[0][0] + MAX_HOURS * 3600):
                    raise _too_long()
        channels = [channel] if part.channel else list(range(1, track.channels + 1))
        listen = listen or len(channels) > 1 or (track.count > 1 and not part.track)
        listener = Listener(track.rate, len(channels)) if listen else None
        rate = min(track.useful_rate, highest_rate or track.rate)
        resampler = soxr.ResampleStream(track.rate, rate, 1) if rate != track.rate else None
        cutter, output = _Cutter(part, track.rate), bytearray()
        for block in cutter.selected(track.blocks(part.spans[0][0])):
            mono = np.ascontiguousarray(block[:, channel - 1])
            output += (resampler.resample_chunk(mono) if resampler else mono).data
            if listener:
                listener.add(mono[:, None] if part.channel else block)
        if resampler:
            output += resampler.resample_chunk(np.empty(0, np.float32), last=True).data
        notes = (*track.notes, *cutter.shortfall(track.declared or 0))
    spans = tuple((first / track.rate, last / track.rate) for first, last in cutter.taken)
    signals = zip(channels, listener.signals(), strict=True) if listener else ()
    sound = Sound(np.frombuffer(output, np.float32), rate, notes, spans)
    return sound, {(number, own): signal for own, signal in signals}, track.count


class _Cutter:
    """Cuts the selected spans out of blocks, and keeps account of what it got."""

    def __init__(self, part: Selection, rate: int) -> None:
        self._part, self._rate, self._end, self._length = part, rate, 0, 0
        self.taken: list[list[int]] = []

    def selected(self, blocks: Iterator[Block]) -> Iterator[Array]:
        bounds = np.round(np.minimum(self._part.spans, 1e10) * self._rate).astype(np.int64)
        for start, samples in blocks:
            # Rounding must not open a gap between blocks, nor make them overlap.
            start = self._end if abs(start - self._end) <= 2 else start
            self._end = start + len(samples)
            inside = np.clip(bounds, start, self._end)
            for first, last in inside[inside[:, 0] < inside[:, 1]].tolist():
                if self.taken and self.taken[-1][1] == first:
                    self.taken[-1][1] = last
                else:
                    self.taken.append([first, last])
                self._length += last - first
                if self._length > MAX_HOURS * 3600 * self._rate:
                    raise _too_long()
                yield samples[first - start : last - start]
            if self._end >= bounds[-1, 1]:
                return

    def shortfall(self, declared: float) -> list[str]:
        """A note of how much was read, if it is less than the file should hold."""
        end, read = self._end / self._rate, self._length / self._rate
        start, stop = self._part.spans[-1]
        if (stop := start if stop == math.inf else stop) > max(
            end, declared
        ) + _SEGMENT_SLACK_SECONDS:
            raise UnusableAudioError(f"the segment ends after the file ({stop:g} s)")
        wanted = self._part.within(0, max(end, declared)).seconds
        has_gaps = self._part.within(0, end).seconds - read > 0.01 + len(self.taken) / self._rate
        if not has_gaps and wanted - read <= _LENGTH_SLACK_SECONDS:
            return []
        fault = "damaged or has gaps" if has_gaps else "cut short or damaged"
        note = f"the file is {fault}: {read:.1f} s of {wanted:.1f} s were read"
        if not read:
            raise UnusableAudioError(note)
        return [note]


def _check(track: Samples, part: Selection) -> None:
    if not MIN_RATE <= track.rate <= MAX_RATE:
        raise UnusableAudioError(f"its rate, {track.rate} Hz, is outside the limits, 4–384 kHz")
    if not 1 <= track.channels <= MAX_CHANNELS:
        raise UnusableAudioError(f"it has {track.channels} channels; the limit is 32")
    if track.count > MAX_CHANNELS and not part.track:
        raise UnusableAudioError(f"it has {track.count} sound tracks; the limit is 32")
    if part.channel and part.channel > track.channels:
        raise MissingPartError(f"has no channel {part.channel}, only {track.channels}")


def _too_long() -> UnusableAudioError:
    return UnusableAudioError(f"it is longer than the limit of {MAX_HOURS} hours")
