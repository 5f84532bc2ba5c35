import ctypes.util
import shutil
import subprocess
import tracemalloc

import numpy as np
import pytest
import soundfile
from scipy.signal import fftconvolve, lfilter
from sklearn.cluster import KMeans

from fusionkit import FusionkitError, load_system, recording_of, score_with, train
from fusionkit.testing import example_recording
from fusionkit_plugins.dsp import auditory
from fusionkit_plugins.extractors import amr_vad
from fusionkit_plugins.extractors.streams import cluster_borders
from support import component, features, fitted, frame_llrs

BACKGROUND = [example_recording(speaker, -speaker % 3) for speaker in range(12)]


def direct_spectrogram(samples):
    """Filter, rectify and integrate each channel, sample by sample."""
    samples, pole, rows = samples / np.sqrt(np.mean(samples**2)), np.exp(-1 / 64), []
    for peak in auditory.PEAKS:
        impulse = np.fft.irfft(auditory.cochlear_filter(peak, 8192))[:4096]
        rectified = np.maximum(fftconvolve(samples, impulse)[: len(samples)], 0)
        rows.append(lfilter([1 - pole], [1, -pole], rectified)[63::64])
    return np.array(rows).T


def spectrogram_of(samples):
    """What the fast model feeds to its cortical filters, which it never forms itself."""
    hop, parts = auditory.HOP_FRAMES, []
    for chunk, count in auditory._chunks(samples, auditory.block_count(samples) + 1):
        inputs = auditory._frame_inputs(chunk)
        integrated = np.fft.ifft(np.fft.fft(inputs) * auditory._leak(inputs.shape[1])).real
        parts.append(integrated[:, auditory._MARGIN_HOPS * hop :][:, : count * hop].T)
    return np.concatenate(parts)


def direct_blocks(spectrogram):
    """A zero-padded two-dimensional transform for each filter, with nothing decimated."""
    frames = len(spectrogram)
    spectrum, outputs = np.fft.fft2(spectrogram, (2 * frames, 256))[:, :128], []
    for downward in (True, False):
        for rate in auditory.RATES:
            gains = np.r_[auditory.rate_filter(rate, 2 * frames), np.zeros(frames)]
            gains = gains if downward else np.roll(gains[::-1], 1).conj()
            for scale in auditory.SCALES:
                ratio = (np.arange(128) * 12 / 128 / scale) ** 2
                filtered = spectrum * np.outer(gains, ratio * np.exp(1 - ratio))
                outputs.append(np.abs(np.fft.ifft2(filtered, (2 * frames, 256)))[:frames, :128:4])
    hops = np.array(outputs).reshape(10, 6, frames // 16, 16, 32).mean(3)
    return np.moveaxis(hops[:, :, 1:] + hops[:, :, :-1], 2, 0) / 2


@pytest.mark.parametrize("take", [0, 1], ids=["clean", "noisy"])
def test_the_fast_model_agrees_with_the_direct_one_across_chunks(take):
    samples = np.concatenate([example_recording(s, take).samples(8000) for s in (0, 3, 6)])[
        : 136 * 1024
    ]
    slow = direct_spectrogram(samples)
    assert np.corrcoef(spectrogram_of(samples).ravel(), slow.ravel())[0, 1] > 0.98
    fast, direct = (
        np.concatenate(list(auditory.cortical_blocks(samples)))[8:-8],
        direct_blocks(slow)[8:-8],
    )
    assert np.corrcoef(fast.ravel(), direct.ravel())[0, 1] > 0.98
    assert np.linalg.norm(fast - direct) / np.linalg.norm(direct) < 0.15


@pytest.mark.parametrize(("rate", "scale"), [(4, 1), (16, 0.5), (8, 2), (2, 4)])
@pytest.mark.parametrize("downward", [True, False])
def test_a_moving_ripple_excites_its_rate_scale_and_direction(rate, scale, downward):
    octaves, seconds = np.linspace(0, 5.2, 300)[:, None], np.arange(32000) / 8000
    phases = np.random.default_rng(0).uniform(0, 2 * np.pi, octaves.shape)
    envelope = 1 + 0.9 * np.sin(
        2 * np.pi * (rate * seconds + (1 if downward else -1) * scale * octaves)
    )
    carriers = np.sin(2 * np.pi * 100 * 2**octaves * seconds + phases)

    def response(samples):
        return np.concatenate(list(auditory.cortical_blocks(samples.astype(np.float32))))[
            8:-8, ..., 8:-4
        ].mean((0, 3))

    gain = response((envelope * carriers).sum(0)) - response(carriers.sum(0))
    expected = auditory.RATES.index(rate) + (0 if downward else 5), auditory.SCALES.index(scale)
    assert np.unravel_index(gain.argmax(), gain.shape) == expected


@pytest.mark.parametrize(
    "settings", [{}, {"kernel": "linear", "compression": 1}, {"model": "hybrid"}]
)
def test_il_falls_with_noise_and_is_not_loudness(settings):
    model = component("extractor", "intelligibility", **settings)
    state, _ = fitted(model, BACKGROUND)
    voice = example_recording(21, 0).samples(8000)
    noise = np.random.default_rng(0).normal(0, voice.std(), len(voice)).astype(np.float32)
    clean, noisy, drowned = (
        model.block_values(state, voice + gain * noise).mean() for gain in (0, 2, 10)
    )
    assert clean > noisy > drowned and clean > 0 > drowned
    assert model.block_values(state, voice / 50).mean() == pytest.approx(clean, abs=1e-3)


def test_the_chains_memory_does_not_grow_with_the_recording():
    peaks = []
    for seconds in (40, 40, 200):
        samples = np.random.default_rng(0).standard_normal(8000 * seconds, np.float32)
        tracemalloc.start()
        assert sum(map(len, auditory.cortical_blocks(samples))) == auditory.block_count(samples)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.1 * peaks[1]


def test_stream_borders_are_those_of_k_means():
    values = np.random.default_rng(0).gamma(2, size=500)
    start = np.quantile(values, [0.1, 0.3, 0.5, 0.7, 0.9])[:, None]
    centres = KMeans(5, init=start, tol=0).fit(values[:, None]).cluster_centers_[:, 0]
    assert cluster_borders(values, 5) == pytest.approx((centres[1:] + centres[:-1]) / 2)
    assert len(cluster_borders(np.ones(9), 5)) == 0


def test_multistream_weighs_each_streams_mean_frame_llr():
    inner, streams = (
        {
            "use": "gmm",
            "ubm": {"use": "ubm", "components": 16, "frames": {"use": "mfcc", "keep": "none"}},
        },
        {"use": "streams", "ranking": "block-level"},
    )
    level = component("classifier", "multistream", inner=inner, streams=streams)
    state, bind = fitted(level, BACKGROUND)
    model, probe = (
        level.enroll(state, [bind(example_recording(21, 0))]),
        bind(example_recording(21, 3)),
    )
    found = probe.features(level.streams)
    ratios = frame_llrs(level.inner, state, model, probe)
    members = [found["stream"] == stream for stream in range(5)]
    assert np.all(np.diff([found["value"][mask].mean() for mask in members]) < 0)
    weights = np.array([0.45, 0.25, 0.15, 0.10, 0.05]) * [mask.sum() >= 25 for mask in members]
    expected = np.average([ratios[mask].mean() for mask in members], weights=weights)
    scores = score_with(
        level, state, [model], [probe, probe.cropped(1, 1.3)], np.array([[0, 0], [0, 1]])
    )
    assert scores[0, 0] == pytest.approx(expected, abs=1e-4) and np.isfinite(scores[1, 0])


@pytest.mark.skipif(
    not shutil.which("sox") or not ctypes.util.find_library("opencore-amrnb"),
    reason="needs sox and opencore-amr",
)
def test_the_amr_vad_equals_the_frame_types_that_sox_writes(tmp_path):
    voice = np.r_[np.zeros(16000), example_recording(0, 0).samples(8000)[:16000], np.zeros(16000)]
    pcm = ((voice + np.random.default_rng(0).normal(0, 1e-3, 48000)) * 32767).astype(np.int16)
    soundfile.write(tmp_path / "a.wav", pcm, 8000)
    subprocess.run(["sox", "-D", tmp_path / "a.wav", "-C", "7", tmp_path / "a.amr-nb"], check=True)
    packets, kinds = (tmp_path / "a.amr-nb").read_bytes()[6:], []
    while packets:
        kinds.append(packets[0] >> 3 & 15)
        packets = packets[{7: 32, 8: 6, 15: 1}[kinds[-1]] :]
    flags = amr_vad.speech_flags(pcm)
    assert flags.tolist() == [kind == 7 for kind in kinds] and 0.3 < flags.mean() < 0.7


def test_without_the_amr_library_the_message_says_what_to_install(monkeypatch):
    monkeypatch.setattr(ctypes.util, "find_library", lambda name: None)
    amr_vad._library.cache_clear()
    with pytest.raises(FusionkitError, match="libopencore-amrnb0"):
        train({"classifiers": {"a": {"use": "pruned", "keep": "amr-vad"}}}, "no corpus is read")


def test_il_ranks_speech_above_a_quiet_pause():
    model, rng = component("extractor", "intelligibility"), np.random.default_rng(0)

    def with_pause(speaker):
        voice = example_recording(speaker, -speaker % 3).samples(8000)[:40000]
        return np.r_[voice, rng.normal(0, 3e-4, 24000)].astype(np.float32)

    state, _ = fitted(model, [recording_of((with_pause(speaker), 8000)) for speaker in range(8)])
    values = model.block_values(state, with_pause(21))
    assert values[:36].min() > values[44:].max()


def test_context_keeps_a_turns_weak_sound_above_an_equal_one_in_a_pause():
    levels = np.repeat([1, 0.1, 1, 0.001, 0.1, 0.001], [16000, 3200, 16000, 16000, 3200, 16000])
    samples = levels * np.random.default_rng(0).normal(0, 0.1, len(levels))
    in_turn, in_pause = 220, 660
    alone, with_context = (
        features(component("extractor", "streams", ranking="block-level", context=s), samples, 8000)
        for s in (0, 1)
    )
    assert alone["stream"][in_turn] == alone["stream"][in_pause]
    assert with_context["stream"][in_turn] < with_context["stream"][in_pause]


def test_the_presets_features_leave_out_a_burst_and_are_not_shifted_by_it():
    mfcc = load_system("multistream").classifiers["acoustic"].inner.ubm.frames
    _, bind = fitted(mfcc, BACKGROUND)
    voice = example_recording(21, 0).samples(8000)
    rumble = lfilter([1], [1, -0.9], np.random.default_rng(0).normal(size=24000))
    burst = np.r_[voice, rumble * 2 * voice.std() / rumble.std()]
    clean, spoilt = (bind(recording_of((x, 8000))).features(mfcc) for x in (voice, burst))
    assert np.mean(spoilt["time"] > len(voice) // 80 + 20) < 0.02
    _, first, second = np.intersect1d(clean["time"], spoilt["time"], return_indices=True)
    assert len(first) > 0.8 * len(clean["time"])
    assert np.abs(clean["frames"][first] - spoilt["frames"][second]).mean() < 0.15
