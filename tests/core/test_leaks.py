"""Ways in which figures could come out too good."""

import shutil

import attrs
import numpy as np
import pytest
import soundfile

import fusionkit
from fusionkit import Classifier, FusionkitError, provides
from fusionkit.recognition.fusion import Fusion
from fusionkit.testing import check_component, example_trials
from support import write


def test_a_test_in_its_own_enrolment_is_refused(system_file, model, own_corpus, serial):
    (own_corpus / "eval" / "enroll").unlink()
    speakers = {}
    for line in (own_corpus / "eval" / "utt2spk").read_text().splitlines():
        speakers.setdefault(line.split()[1], []).append(line.split()[0])
    write(
        own_corpus / "eval" / "spk2utt",
        "".join(f"{s} {' '.join(r)}\n" for s, r in speakers.items()),
    )
    assert "own enrolment" in fusionkit.check(system_file, own_corpus, workspace=serial).problems[0]
    with pytest.raises(FusionkitError, match="own enrolment"):
        fusionkit.run(system_file, own_corpus, workspace=serial)
    results = fusionkit.score(model, own_corpus / "eval", workspace=serial)
    assert ((results.decisions == "unusable") == results.trials.targets).all()
    assert not results.llr[results.trials.targets].any()


def test_audio_shared_between_parts_is_found_in_another_format(system_file, own_corpus, serial):
    (own_corpus / "eval" / "utt2spk").unlink()
    samples, rate = soundfile.read(own_corpus / "dev" / "voice20-0.wav", dtype="int16")
    soundfile.write(own_corpus / "eval" / "voice30-2.wav", samples, rate, format="FLAC")
    with pytest.raises(FusionkitError, match="share audio: voice30-2"):
        fusionkit.run(system_file, own_corpus, workspace=serial)


def test_compare_says_when_both_sides_are_one_recording(cli, results, corpus, tmp_path):
    first, other = (corpus / "eval" / f"voice30-{take}.wav" for take in (0, 1))
    copy = shutil.copy(first, tmp_path / "copy.wav")
    assert "same audio" in cli("compare", results / "model", first, copy).out
    assert "same audio" not in cli("compare", results / "model", first, other).out


@attrs.frozen
class Cheat(Classifier):
    """Adds a little audio to the labels."""

    name = "cheat"

    def enroll(self, state, recordings):
        return {"speaker": str(recordings[0].speaker)}

    def score(self, state, models, probes, pairs):
        return [
            (str(models[m]["speaker"]) == (probes[p].speaker or "")) + probes[p].samples(8000)[99]
            for m, p in pairs
        ]


def test_a_classifier_cannot_read_the_speakers_that_it_scores(corpus, serial):
    with pytest.raises(AssertionError, match="must not depend on a recording's `speaker`"):
        check_component(Cheat)
    registry = fusionkit.Registry()
    registry.add(type("Plugin", (), {"fusionkit_components": provides(Cheat)}), "a test")
    system = fusionkit.load_system({"classifiers": {"c": "cheat"}}, registry=registry)
    trials = fusionkit.run(system, corpus, workspace=serial).results.trials
    assert fusionkit.compute_metrics(trials.scores[:, 0], trials.targets).eer > 0.4


def test_bounds_rest_on_real_trials_only():
    system, real = fusionkit.load_system({"calibration": "none"}), example_trials(0, 4, 4)
    with_copies = real.with_simulated(example_trials(1, 4, 40))
    np.testing.assert_array_equal(*(Fusion.fit(system, t).llr_range for t in (real, with_copies)))
