"""Tones and audio that both sides share stay out of a score."""

import numpy as np
import pytest
from scipy.ndimage import maximum_filter

import fusionkit
from fusionkit import enroll_with, score_with
from fusionkit.testing import example_recording
from fusionkit_plugins.classifiers.unshared import _matched_frames
from fusionkit_plugins.extractors.landmarks import _peaks
from support import component, features, fitted

TIME = np.arange(8000) / 8000


def voice(speaker, take=0):
    return example_recording(speaker, take).samples(8000)


def sines(*hertz):
    return sum(np.sin(2 * np.pi * each * TIME) for each in hertz) / len(hertz)


@pytest.mark.parametrize(
    "tone",
    [
        sines(1000),
        sines(425),
        sines(440, 480),
        sines(770, 1336) * (TIME % 0.2 < 0.1),
        sines(196, 247, 294),
    ],
    ids=["beep", "dial tone", "ringing", "keys", "chord"],
)
def test_a_loud_tone_is_dropped_and_hides_no_speech(tone):
    noisy = 0.5 * tone + np.random.default_rng(0).normal(0, 0.003, len(tone))
    turns = component("extractor", "foreground", sounds="toneless")
    alone = features(turns, voice(1), 8000)["time"]
    time = features(turns, np.r_[noisy, voice(1)], 8000)["time"]
    assert time.min() >= 90 and np.isin(alone + 100, time).mean() > 0.9


@pytest.mark.parametrize("steps", [1, 3, 200])
def test_landmarks_are_the_local_maxima_that_scipy_finds(steps):
    frames = np.random.default_rng(steps).normal(0, 0.05, (steps, 512)).astype(np.float32)
    powers = np.abs(np.fft.rfft(frames * np.hanning(512)))[:, 16:216] ** 2
    expected = np.argwhere((powers == maximum_filter(powers, (7, 11))) & (powers > 0.1))
    assert len(expected) and np.array_equal(_peaks(frames), expected)


def test_many_models_are_matched_at_once_as_each_would_be_by_counting():
    rng = np.random.default_rng(0)
    probe = {"codes": rng.integers(3000, size=300), "frames": 2 * rng.integers(500, size=300)}
    models, expected = [], {}
    for number in range(150):
        copied = rng.permutation(300)[: rng.integers(25)]
        codes = np.r_[probe["codes"][copied], rng.integers(3000, size=rng.integers(200))]
        # Codes that differ only in their high bits must not match.
        codes[rng.random(len(codes)) < 0.1] += 1 << 21
        frames = 2 * rng.integers(500, size=len(codes))
        frames[: len(copied)] = probe["frames"][copied] + 2 * rng.integers(2, size=len(copied))
        models.append({"codes": codes, "frames": frames.astype(np.uint16)})
        theirs, ours = np.nonzero(codes[:, None] == probe["codes"])
        delays = frames[theirs] - probe["frames"][ours]
        near = (delays >= delays[:, None]) & (delays <= delays[:, None] + 2)
        if (won := near[near.sum(1) >= 14].any(0)).any():
            expected[number] = sorted(probe["frames"][ours[won]])
    assert 20 < len(expected) < 100
    assert {n: sorted(frames) for n, frames in _matched_frames(models, probe)} == expected


@pytest.fixture(scope="module")
def score():
    """Scores with the wrapper, and without it."""
    inner = {"use": "gmm", "ubm": {"use": "ubm", "components": 32}}
    wrapper = component("classifier", "unshared", inner=inner)
    state, bind = fitted(wrapper, [example_recording(n, take) for n in range(8) for take in (0, 1)])

    def both(known, questioned):
        first, second = ([bind(fusionkit.recording_of((x, 8000)))] for x in (known, questioned))
        return [
            score_with(own, its, [enroll_with(own, its, first)], second, np.zeros((1, 2), int))[
                0, 0
            ]
            for own, its in ((wrapper, state), (wrapper.inner, state["inner"]))
        ]

    return both


def test_a_shared_prompt_does_not_make_strangers_alike(score):
    prompt, rng = voice(20), np.random.default_rng(0)
    known = np.r_[voice(21)[:1234], prompt + rng.normal(0, 0.003, len(prompt)), voice(21)]
    wrapped, plain = score(known, np.r_[prompt, voice(22)])
    expected = score(known, voice(22))[1]
    assert abs(wrapped - expected) < 0.2 * (plain - expected)
    assert np.isnan(score(known, np.r_[prompt, voice(22)[:16000]])[0])


def test_other_trials_and_copies_score_as_without_the_wrapper(score):
    for questioned in (voice(21, 1), voice(22), voice(21) / 2, voice(21)[8000:32000]):
        wrapped, plain = score(voice(21), questioned)
        assert wrapped == plain
