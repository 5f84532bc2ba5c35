"""The auditory spectrogram and its cortical analysis, computed by FFT a chunk at a time."""

from collections.abc import Iterator
from functools import cache

import numpy as np
import scipy.fft

from fusionkit import Array

RATE = 8000
FRAME = 64
HOP_FRAMES = 16
HOP_SECONDS = HOP_FRAMES * FRAME / RATE
RATES = (2, 4, 8, 16, 32)
SCALES = (0.25, 0.5, 1, 2, 4, 8)
CHANNELS, CHANNEL_STEP = 128, 4
PEAKS = 1.042 * 220 * 2 ** ((np.arange(CHANNELS) - 31) / 24)
# A cochlear filter after lateral inhibition: octaves from its peak, and decibels.
RESPONSE = (
    (-2, -1, -0.5, -0.25, -0.125, -0.0625, 0, 0.03, 0.0625, 0.125, 0.25, 0.5),
    (-59, -40, -26, -18, -10, -6, 0, -2, -12, -34, -38, -49),
)
_PEAK_GAIN = 0.9
_DECIMATIONS = (8, 8, 4, 2, 1)
_MARGIN_HOPS = 8
_CHUNK_HOPS = (32, 64, 128)


def cochlear_filter(peak: float, size: int) -> Array:
    """The minimum-phase response on the bins of a real FFT, by the folded cepstrum."""
    octaves = np.log2(np.maximum(np.fft.rfftfreq(size, 1 / RATE), 1e-3) / peak)
    cepstrum = np.fft.irfft(np.interp(octaves, *RESPONSE) * np.log(10) / 20 + np.log(_PEAK_GAIN))
    cepstrum[1 : size // 2] *= 2
    cepstrum[size // 2 + 1 :] = 0
    return np.asarray(np.exp(np.fft.rfft(cepstrum)))


@cache
def _bands(size: int) -> list[tuple[Array, list[tuple[int, Array]]]]:
    """Groups of channels with one transform length: frame weights, first bins and gains."""
    frames, groups = size // FRAME, dict[tuple[int, int], list[tuple[int, Array]]]()
    coarse = np.fft.rfftfreq(8192, 1 / RATE)
    for channel, peak in enumerate(PEAKS):
        low, high = (
            min(int(peak * 2**octaves * size / RATE), size // 2) for octaves in (-0.75, 0.15)
        )
        response, hertz = cochlear_filter(peak, 8192), np.arange(low, high) * RATE / size
        per_frame = -(-(high - low) // frames)
        per_frame = min(count for count in (1, 2, 3, 4, 6, 8, 12, 16) if count >= per_frame)
        gains = np.interp(hertz, coarse, response) * (2 * per_frame * frames / size / np.pi)
        # Small groups keep each transform within the processor's cache.
        groups.setdefault((per_frame, channel // 8), []).append((low, gains.astype(np.complex64)))
    return [(_frame_weights(per_frame), members) for (per_frame, _), members in groups.items()]


def _frame_weights(count: int) -> Array:
    weights = np.exp(np.arange(count) / count)
    return np.asarray(weights / weights.sum() * (1 - 1 / np.e), np.float32)


def _frame_inputs(chunk: Array) -> Array:
    """Channels × frames: what enters the leaky integrator. The envelope over π is the mean of a
    half-wave rectified signal."""
    spectrum, frames, rows = scipy.fft.rfft(chunk), len(chunk) // FRAME, []
    for weights, members in _bands(len(chunk)):
        shifted = np.zeros((len(members), len(weights) * frames), np.complex64)
        for row, (low, gains) in zip(shifted, members, strict=True):
            np.multiply(spectrum[low : low + len(gains)], gains, out=row[: len(gains)])
        envelopes = np.abs(scipy.fft.ifft(shifted, overwrite_x=True))
        rows.append((envelopes.reshape(-1, len(weights)) @ weights).reshape(len(members), frames))
    return np.concatenate(rows)


def _leak(frames: int) -> Array:
    return np.asarray(1 / (1 - np.exp(-1 - 2j * np.pi * np.fft.fftfreq(frames))))


def scale_filter(scale: float, cycles_per_octave: Array) -> Array:
    ratio = (cycles_per_octave / scale) ** 2
    return np.asarray(ratio * np.exp(1 - ratio))


@cache
def _scale_matrix() -> Array:
    """From the channels to the real, then the imaginary, parts at each scale and fourth channel."""
    spectra = np.fft.fft(np.eye(CHANNELS), 2 * CHANNELS)[:, :CHANNELS]
    densities = np.arange(CHANNELS) * 12 / CHANNELS
    filtered = [np.fft.ifft(spectra * scale_filter(s, densities), 2 * CHANNELS) for s in SCALES]
    matrix = np.hstack([part[:, :CHANNELS:CHANNEL_STEP] for part in filtered]).T
    return np.vstack([matrix.real, matrix.imag]).astype(np.float32)


def rate_filter(rate: float, frames: int) -> Array:
    """On the non-negative bins of a transform over this many frames, with its delay taken out."""
    cycles = rate * np.arange(frames) * FRAME / RATE
    impulse = cycles**2 * np.exp(-3.5 * cycles) * np.sin(2 * np.pi * cycles)
    response = np.fft.rfft(impulse - impulse.mean())[: frames // 2]
    hertz = np.arange(frames // 2) * RATE / FRAME / frames
    return np.asarray(response / np.abs(response).max() * np.exp(2j * np.pi * hertz * 0.57 / rate))


@cache
def _rate_filters(frames: int) -> list[tuple[Array, Array]]:
    """For each rate: its gains, with the integrator's folded in, and weights that average a hop."""
    filters = []
    for rate, decimation in zip(RATES, _DECIMATIONS, strict=True):
        gains = (rate_filter(rate, frames) * _leak(frames)[: frames // 2])[: frames // decimation]
        weights = np.full(HOP_FRAMES // decimation, 1 / HOP_FRAMES, np.float32)
        filters.append((gains.astype(np.complex64), weights))
    return filters


def cortical_hops(inputs: Array) -> Array:
    """Hops × signed rates (downward sweeps first) × scales × channels: mean magnitudes."""
    frames, parts = inputs.shape[1], _scale_matrix() @ inputs
    analytic = np.empty((len(parts) // 2, frames), np.complex64)
    analytic.real, analytic.imag = np.split(parts, 2)
    spectra = scipy.fft.fft(analytic, overwrite_x=True)
    # The opposite sweep lives on the negative bins. Conjugating them changes no magnitude.
    mirrored = np.roll(spectra[:, ::-1], 1, axis=1)[:, : frames // 2].conj()
    hops = []
    for side in (spectra, mirrored):
        for gains, weights in _rate_filters(frames):
            length = frames // HOP_FRAMES * len(weights)
            outputs = scipy.fft.ifft(side[:, : len(gains)] * gains, length, overwrite_x=True)
            hops.append(np.abs(outputs).reshape(-1, len(weights)) @ weights)
    shape = 2 * len(RATES), len(SCALES), CHANNELS // CHANNEL_STEP, frames // HOP_FRAMES
    return np.moveaxis(np.array(hops).reshape(shape), -1, 0)


def block_count(samples: Array) -> int:
    return max(len(samples) // (HOP_FRAMES * FRAME) - 1, 1)


def _chunks(samples: Array, hops: int) -> Iterator[tuple[Array, int]]:
    """Unit-variance stretches with a margin on both sides, and how many hops of each count."""
    hop, first = HOP_FRAMES * FRAME, 0
    gain = 1 / (np.sqrt(float(samples @ samples) / max(len(samples), 1)) + 1e-12)
    while first < hops:
        fitting = [size for size in _CHUNK_HOPS if size - 2 * _MARGIN_HOPS - 1 >= hops - first]
        size = min(fitting, default=_CHUNK_HOPS[-1])
        start = (first - _MARGIN_HOPS) * hop
        part = samples[max(start, 0) : start + size * hop] * np.float32(gain)
        before = max(-start, 0)
        # Mirroring the ends spares the recording an onset that it does not have.
        mode = "reflect" if len(part) > 1 else "constant"
        chunk = np.pad(part, (before, size * hop - before - len(part)), mode)  # type: ignore[call-overload]
        yield chunk, (count := min(size - 2 * _MARGIN_HOPS - 1, hops - first))
        first += count


def cortical_blocks(samples: Array) -> Iterator[Array]:
    """Runs of blocks × rates × scales × channels. A block is two hops: 256 ms, every 128 ms."""
    for chunk, count in _chunks(samples, block_count(samples)):
        hops = cortical_hops(_frame_inputs(chunk))[_MARGIN_HOPS : _MARGIN_HOPS + count + 1]
        yield (hops[:-1] + hops[1:]) / 2
