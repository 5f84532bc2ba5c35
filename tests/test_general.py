"""The ready model on real recordings that are unlike its training data."""

import shutil

import numpy as np
import pytest

import fusionkit
import strangers
from support import NETWORK, SHARED, needs_shared

pytestmark = [needs_shared, pytest.mark.slow]
CHILDREN = SHARED / "domains" / "children"


@pytest.fixture(scope="module", autouse=True)
def network():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FUSIONKIT_NETWORK", str(NETWORK))
        yield


@pytest.fixture(scope="module")
def general(network, serial):
    return fusionkit.Recognizer("general", serial)


def listed(domain, tests_each=2):
    return strangers.sample(
        fusionkit.read_data(SHARED / "domains" / domain / "adapt"), tests_each, 10
    )


@pytest.mark.parametrize(
    ("domain", "cllr"), [("accented", 0.2), ("children", 0.25), ("emotion", 0.6)]
)
def test_strangers_of_one_kind_are_not_taken_for_one_speaker(general, domain, cllr):
    results = general.score(listed(domain, 8 if domain == "emotion" else 2))
    assert strangers.misled(results) <= 0.01 and strangers.refused(results) <= 0.02
    assert fusionkit.compute_metrics(results.llr, results.trials.targets).cllr < cllr


@pytest.mark.parametrize("sound", ["beep", "music", "prompt"])
def test_nor_are_strangers_who_share_a_sound(general, sound):
    sounds = strangers.shared_sounds(listed("accented").tests[0])
    results = general.score(strangers.after(sounds[sound], listed("children", 1)))
    assert strangers.misled(results) <= 0.01


@pytest.mark.skipif(not shutil.which("ffmpeg"), reason="needs the ffmpeg command")
def test_nor_are_strangers_behind_one_vocoder(general):
    data = strangers.through(*strangers.PROCESSING["robot vocoder"], listed("accented", 1))
    assert strangers.misled(general.score(data)) <= 0.01


@pytest.mark.skipif(not shutil.which("ffmpeg"), reason="needs the ffmpeg command")
def test_through_a_radio_codec_an_answer_is_better_than_none(general):
    data = strangers.through(*strangers.PROCESSING["Codec 2"], listed("accented", 1))
    results = general.score(data)
    assert fusionkit.compute_metrics(results.llr, results.trials.targets).cllr < 1


def test_a_speaker_far_below_the_other_is_neither_cleared_nor_matched(general):
    clips = {}
    for recording in fusionkit.read_data(SHARED / "domains" / "accented" / "adapt").recordings:
        clips.setdefault(recording.speaker, []).append(recording.samples(16000))
    people, llrs = [*clips.values()][:12], []
    for loud, quiet in zip(people[::2], people[1::2], strict=True):
        call = np.concatenate([loud[0], quiet[1] / 8, loud[1], quiet[2] / 8, loud[2]])
        llrs.append(general.compare((quiet[0], 16000), (call, 16000)).llr)
    assert np.abs(llrs).max() < np.log(10)


def test_two_boys_from_the_command_line(cli):
    first, again, other = (
        CHILDREN / "eval/audio" / f"{n}.opus" for n in ("0005-000", "0005-001", "0054-015")
    )
    same, different = (cli("compare", "general", first, b, "--json").json for b in (again, other))
    assert same["llr"] > np.log(10) > different["llr"]
