"""Tones and audio that both sides share stay out of a score."""

import numpy as np
import pytest

import fusionkit
from fusionkit import enroll_with, score_with
from fusionkit.testing import example_recording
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
