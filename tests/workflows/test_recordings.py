import hashlib
import math
import stat
import subprocess

import attrs
import numpy as np
import pytest
import soundfile

import fusionkit
from fusionkit import Decision, FusionkitError, Speakers
from support import command, write


@pytest.fixture
def voice(corpus):
    return lambda speaker, take: corpus / "eval" / f"voice{speaker}-{take}.wav"


def test_compare_equals_the_scored_trial_from_paths_and_arrays(model, own_corpus, serial, voice):
    (own_corpus / "eval" / "text").unlink()
    write(own_corpus / "eval" / "trials", "voice30-0 voice30-3\n")
    [expected] = fusionkit.score(model, own_corpus / "eval", workspace=serial).llr
    result = fusionkit.compare(model, voice(30, 0), soundfile.read(voice(30, 3)))
    assert result.llr == pytest.approx(expected, abs=1e-4)
    assert sum(result.contributions.values()) == pytest.approx(result.llr)
    assert result.scores["words"] is None and result.contributions["words"] == 0


def test_compare_on_the_command_line_with_its_case_report(cli, results, voice, tmp_path, cache):
    text = write(tmp_path / "words.txt", "Saka, saki saku. " * 9)
    before = set(cache.rglob("*"))
    arguments = ["compare", results / "model", voice(30, 0), voice(30, 3), "--json"]
    found = cli(
        *arguments, "--transcript", text, "--transcript", text, "--report", tmp_path / "case.html"
    ).json
    assert found["log10_lr"] == pytest.approx(found["llr"] / math.log(10))
    assert found["decision"] == "target" and found["scores"]["words"] is not None
    assert found["quality"]["known"]["signal.bandwidth"] > 3000
    page = (tmp_path / "case.html").read_text("utf-8")
    for path in (voice(30, 0), voice(30, 3), results / "model" / "manifest.json"):
        assert hashlib.sha256(path.read_bytes()).hexdigest() in page
    assert "Tippett plot" in page and "support for the same speaker" in page
    assert cli(*arguments, "--prior", 1e-6).json["decision"] == "nontarget"
    assert set(cache.rglob("*")) == before


def test_enrolling_in_steps_equals_enrolling_at_once(model, voice, tmp_path):
    speakers = Speakers(model, tmp_path / "s")
    assert speakers.enroll("at once", voice(30, 0), voice(30, 1)) == 2
    assert [speakers.enroll("in steps", voice(30, take)) for take in (1, 0, 1)] == [1, 2, 2]
    assert speakers.verify("at once", voice(30, 2)) == speakers.verify("in steps", voice(30, 2))
    with pytest.raises(FusionkitError, match="Nothing was enrolled"):
        speakers.enroll("in steps", voice(30, 3), (np.zeros(8000), 8000))
    assert fusionkit.list_speakers(tmp_path / "s") == {"at once": 2, "in steps": 2}


def test_any_name_is_safe_and_files_are_private(cli, results, voice, tmp_path):
    store, names = (
        tmp_path / "deep" / "s",
        ["../../x", "CON", "a/b", "Zoë", "zoë", "x" * 400, "\x1b[2J"],
    )
    for name in names:
        cli("enroll", results / "model", name, voice(30, 0), "--speakers", store)
    assert set(cli("speakers", "list", "--speakers", store, "--json").json) == set(names)
    assert "\x1b" not in cli("speakers", "list", "--speakers", store).out
    assert [path.name for path in tmp_path.iterdir()] == ["deep"]
    assert not any(stat.S_IMODE(path.stat().st_mode) & 0o077 for path in [store, *store.rglob("*")])
    assert (
        "mean 'CON'"
        in cli(
            "verify", results / "model", "CONN", voice(30, 1), "--speakers", store, fails=True
        ).err
    )
    for name in names:
        cli("speakers", "remove", name, "--speakers", store)
    assert not list(store.rglob("*.npz"))


def test_another_model_or_a_foreign_folder_is_refused(model, voice, tmp_path):
    Speakers(model, tmp_path / "s").enroll("a", voice(30, 0))
    other = Speakers(
        attrs.evolve(model, scorers=attrs.evolve(model.scorers, stored_id="other")), tmp_path / "s"
    )
    for call in (lambda: other.enroll("b", voice(31, 0)), lambda: other.identify(voice(31, 0))):
        with pytest.raises(FusionkitError, match=r"another model.*speakers rebuild"):
            call()
    assert other.rebuild() == 1
    expected = fusionkit.compare(model, voice(30, 0), voice(30, 1)).llr
    assert other.verify("a", voice(30, 1)).llr == pytest.approx(expected, abs=1e-3)
    with pytest.raises(FusionkitError, match="not a folder of enrolled speakers"):
        Speakers(model, write(tmp_path / "docs" / "a.txt", "").parent).enroll("a", voice(30, 0))


def test_processes_can_enrol_one_speaker_at_once(results, voice, tmp_path):
    running = [
        subprocess.Popen(
            command("enroll", results / "model", "a", voice(30, take), "--speakers", tmp_path / "s")
        )
        for take in range(3)
    ]
    assert [process.wait() for process in running] == [0, 0, 0]
    assert fusionkit.list_speakers(tmp_path / "s") == {"a": 3}


def test_identify_ranks_allows_for_the_number_enrolled_and_extracts_once(
    model, voice, tmp_path, monkeypatch
):
    speakers = Speakers(model, tmp_path / "s")
    for number in range(30, 35):
        speakers.enroll(str(number), voice(number, 0), voice(number, 1), voice(number, 2))
    found = speakers.identify(voice(32, 0), Decision(prior=0.9))
    assert found.speaker == "32"
    assert found.probability_of_none + sum(
        c.probability for c in found.candidates
    ) == pytest.approx(1)
    best = found.candidates[0].llr
    # At this prior the best LLR would pass for one enrolled speaker, but not for five.
    assert (
        speakers.identify(voice(32, 0), Decision(prior=1 / (1 + math.exp(best - 1)))).speaker
        is None
    )

    mfcc, calls = type(model.system.classifiers["acoustic"].ubm.frames), []
    extract = mfcc.extract
    monkeypatch.setattr(mfcc, "extract", lambda *arguments: calls.append(1) or extract(*arguments))
    assert len(speakers.identify((soundfile.read(voice(35, 0))[0][9:], 8000)).candidates) == 5
    assert len(calls) == 1


def test_quality_with_a_plot(cli, results, voice, tmp_path):
    [clean] = cli(
        "quality", results / "model", voice(30, 0), "--plot", tmp_path / "q.png", "--json"
    ).json
    noisy, broken = cli(
        "quality", results / "model", voice(30, 1), write(tmp_path / "x.wav", ""), "--json"
    ).json
    assert clean["signal.snr"] > noisy["signal.snr"] + 10
    assert broken["problem"] == "the file is empty"
    assert (tmp_path / "q.png").read_bytes().startswith(b"\x89PNG")


def test_degrade_a_file_and_a_folder(cli, corpus, voice, tmp_path):
    outputs = []
    for seed in (1, 1, 2):
        cli(
            "degrade",
            voice(30, 0),
            "--out",
            tmp_path / "d.wav",
            "--use",
            "room",
            "--use",
            "white-noise snr=10",
            "--seed",
            seed,
        )
        outputs.append((tmp_path / "d.wav").read_bytes())
    assert outputs[0] == outputs[1] != outputs[2]
    assert (
        "--voices"
        in cli(
            "degrade", voice(30, 0), "--out", tmp_path / "e.wav", "--use", "babble", fails=True
        ).err
    )
    cli(
        "degrade",
        corpus / "eval",
        "--out",
        tmp_path / "noisy",
        "--use",
        "babble snr=[0, 5]",
        "--voices",
        corpus / "background",
        "--jobs",
        1,
    )
    before, after = (
        fusionkit.read_data(folder) for folder in (corpus / "eval", tmp_path / "noisy")
    )
    assert [(r.id, r.speaker, r.words) for r in after.recordings] == [
        (r.id, r.speaker, r.words) for r in before.recordings
    ]
    assert (after.labels == before.labels).all() and after.tests[0].key != before.tests[0].key
