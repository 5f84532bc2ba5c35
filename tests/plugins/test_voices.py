import csv
import tracemalloc
from functools import cache

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import adjusted_rand_score

import fusionkit
from fusionkit_plugins.learning.window_groups import window_groups
from support import NETWORK, SHARED, component, fitted, needs_shared

RATE, STEP = 16000, 0.4


def windows_of(turns, rng, window_count=12):
    """Each voice's windows scatter around a point, at a cosine of about 0.5 with each other."""
    voices = np.repeat(turns, window_count)
    centres = rng.standard_normal((voices.max() + 1, 192))
    return centres[voices] + rng.standard_normal((len(voices), 192)), voices


@given(st.lists(st.integers(0, 4), min_size=1, max_size=40), st.integers(0, 99))
def test_the_number_of_groups_is_found(turns, seed):
    windows, voices = windows_of(turns, np.random.default_rng(seed))
    assert adjusted_rand_score(voices, window_groups(windows, STEP, 0.03, 2)) == 1


def test_a_short_turn_is_found_in_two_hours_without_comparing_all_windows():
    turns = np.arange(1500) % 3
    turns[1000] = 3
    windows, voices = windows_of(turns, np.random.default_rng(0))
    tracemalloc.start()
    groups = window_groups(windows, STEP, 0.03, 2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert adjusted_rand_score(voices, groups) == 1
    assert peak < 3 * windows.nbytes


def test_a_network_without_windows_is_a_mistake():
    with pytest.raises(fusionkit.FusionkitError, match="needs windows"):
        component("extractor", "voices", network="network")


@cache
def speech(number):
    """Half a minute of one dev speaker, at the standard level."""
    with (SHARED / "corpus" / "utterances.tsv").open() as file:
        rows = [row for row in csv.DictReader(file, delimiter="\t") if row["part"] == "dev"]
    sessions = {row["speaker"]: row["session"] for row in rows if int(row["end"]) > 40 * RATE}
    path = SHARED / "corpus" / "speech" / f"{[*sessions.values()][number]}.opus"
    return fusionkit.recording_of(soundfile.read(path, 30 * RATE)).samples(RATE)


@pytest.fixture(scope="module")
def diarize():
    """Each 10 ms frame's voice, or -1, with the network kept to the loudest voice."""
    network = {"use": "network", "model": str(NETWORK), "keep": "foreground"}
    voices = component("extractor", "voices", network=network | {"window": 1.2, "hop": STEP})
    _, bind = fitted(voices)

    def labels(samples):
        noise = np.random.default_rng(0).normal(0, 3e-4, len(samples))
        found = bind(fusionkit.recording_of((samples + noise, RATE))).features(voices)
        frames = np.full(len(samples) // 160, -1)
        frames[found["time"]] = found["voice"]
        return frames

    return labels


def conversation(decibels, turns=3):
    """Everyone speaks for 4 s in turn. Gives the samples, and each frame's speaker."""
    order = [(who, turn) for turn in range(turns) for who in range(len(decibels))]
    pieces = [speech(w)[4 * n * RATE :][: 4 * RATE] * 10 ** (decibels[w] / 20) for w, n in order]
    return np.concatenate(pieces), np.repeat([who for who, _ in order], 400)


@needs_shared
@pytest.mark.slow
@pytest.mark.parametrize(("decibels", "turns"), [((0, 0), 3), ((0, -7), 3), ((0, -2, 2, 0), 6)])
def test_real_voices_are_counted_and_told_apart(diarize, decibels, turns):
    """Two of the four are alike, and with 12 s each they pass for one."""
    samples, speakers = conversation(decibels, turns)
    found = diarize(samples)
    voices = [np.bincount(found[(speakers == n) & (found >= 0)]).argmax() for n in set(speakers)]
    assert sorted(voices) == sorted(set(found) - {-1})
    assert np.mean(np.take(voices, speakers) == found) > 0.8


@needs_shared
@pytest.mark.slow
@pytest.mark.parametrize("behind", ["babble", "echo", "a change of level"])
def test_one_real_voice_stays_one(diarize, behind):
    if behind == "echo":
        samples = conversation((0, -14))[0]
    elif behind == "babble":
        samples = speech(0)[: 20 * RATE] + sum(speech(n)[: 20 * RATE] for n in range(1, 6)) / 6
    else:
        samples = speech(0)[: 24 * RATE] * np.repeat([1, 0.4, 1, 0.4], 6 * RATE)
    assert len(set(diarize(samples)) - {-1}) == 1


@needs_shared
@pytest.mark.parametrize("seconds", [0.26, 1.0, 2.5])
def test_a_moment_of_speech_or_noise_is_at_most_one_voice(diarize, seconds):
    count = int(seconds * RATE)
    for samples in (speech(0)[RATE:][:count], np.zeros(count)):
        assert len(set(diarize(samples)) - {-1}) <= 1
