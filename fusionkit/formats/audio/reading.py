"""Reads a selection from a stream of samples, within the limits."""

import math

import numpy as np
import soxr

from fusionkit.core.errors import FusionkitError, UnusableAudioError
from fusionkit.core.waveform import Sound
from fusionkit.formats.audio.decoding import Stream
from fusionkit.formats.audio.selection import Selection

MAX_HOURS = 4
MIN_RATE, MAX_RATE = 4000, 384_000
MAX_CHANNELS = 32
# Lossy codecs leave equal channels this far apart, in power.
_SAME_CHANNELS = 1e-3
_SLACK_SECONDS = 0.5


def read_selection(stream: Stream, part: Selection, highest_rate: int | None, name: str) -> Sound:
    _check(stream, part, name)
    rate = min(stream.rate, highest_rate or stream.rate)
    resampler = soxr.ResampleStream(stream.rate, rate, 1) if rate != stream.rate else None
    bounds = np.round(np.minimum(part.spans, 1e10) * stream.rate).astype(np.int64)
    position, count, output, power, difference = stream.first, 0, bytearray(), 0.0, 0.0
    for whole in stream.blocks:
        own = np.clip(bounds - position, 0, len(whole))
        position += len(whole)
        for first, last in own[own[:, 0] < own[:, 1]]:
            block, count = whole[first:last], count + last - first
            mono = np.ascontiguousarray(block[:, min(part.channel or 1, stream.channels) - 1])
            if stream.channels > 1 and not part.channel:
                power += float(np.square(block).sum())
                difference += float(np.square(block - block[:, :1]).sum())
            output += (resampler.resample_chunk(mono) if resampler else mono).tobytes()
        _check_length(count / stream.rate)
        if position >= bounds[-1, 1]:
            break
    start, end = part.spans[-1]
    if (end := start if end == math.inf else end) > position / stream.rate + _SLACK_SECONDS:
        raise UnusableAudioError(f"the segment ends after the file ({end:g} s)")
    if difference > _SAME_CHANNELS * power:
        raise FusionkitError(
            f"{name} has {stream.channels} different channels, which may be different people. "
            "Pick one with --channel, or with `channel=N` after its path."
        )
    if resampler:
        output += resampler.resample_chunk(np.empty(0, np.float32), last=True).tobytes()
    read = np.minimum(bounds, position) / stream.rate
    spans = tuple((start, end) for start, end in read.tolist() if start < end)
    return Sound(np.frombuffer(output, np.float32), rate, (), spans)


def _check(stream: Stream, part: Selection, name: str) -> None:
    if not MIN_RATE <= stream.rate <= MAX_RATE:
        raise UnusableAudioError(f"its rate, {stream.rate} Hz, is outside the limits, 4–384 kHz")
    if not 1 <= stream.channels <= MAX_CHANNELS:
        raise UnusableAudioError(f"it has {stream.channels} channels; the limit is 32")
    if part.channel and part.channel > stream.channels:
        raise FusionkitError(f"{name} has no channel {part.channel}, only {stream.channels}.")
    if (part.track or 1) > 1:
        raise FusionkitError(f"Only the first track of {name} can be read.")
    _check_length(part.within(0, (stream.length or 0) / stream.rate).seconds)


def _check_length(seconds: float) -> None:
    if seconds > MAX_HOURS * 3600:
        raise UnusableAudioError(f"it is longer than the limit of {MAX_HOURS} hours")
