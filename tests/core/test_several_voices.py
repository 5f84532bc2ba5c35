"""Recordings with several voices, where people hum and so are easy to tell apart."""

import re
import shutil

import attrs
import numpy as np
import pytest
import soundfile
from scipy.special import logsumexp

import fusionkit
from fusionkit import FusionkitError, Recognizer, Workspace
from fusionkit.formats.turns.rttm import read_rttm
from fusionkit.runtime.workspace import IN_PROCESS
from support import write

TAKE, RATE = 6, 4000
PLUGIN = """
import attrs
import numpy as np

from fusionkit import Extractor, VectorClassifier, provides


def hertz(recording):
    samples = recording.samples(4000)
    seconds = samples[: len(samples) // 4000 * 4000].reshape(-1, 4000)
    return np.abs(np.fft.rfft(seconds)).argmax(1)


@attrs.frozen
class Hums(Extractor):
    name = "hums"
    gives = ("time", "voice", "faint")

    def extract(self, state, recording):
        voice = np.round(hertz(recording) / 100).repeat(100)
        peaks = np.abs(recording.samples(4000)[: 40 * len(voice)]).reshape(-1, 40).max(1)
        time, faint = (np.flatnonzero((peaks > peaks.max() / 4) == loud) for loud in (True, False))
        return {"time": time, "voice": voice[time], "faint": faint}


@attrs.frozen
class Height(VectorClassifier):
    name = "height"

    def embed(self, state, recording):
        return np.array([hertz(recording).mean()])

    def compare(self, state, models, vectors):
        return -np.log1p(np.abs(np.array([model["vector"] for model in models]) - vectors.T))


fusionkit_components = provides(Hums, Height)
"""
SYSTEM = {"classifiers": {"height": "height"}, "calibration": "none", "bounds": "none"}


def hum(person, take):
    """Each person hums near a pitch of their own, and each take a little differently."""
    hertz = 100 * (person + 2) + (take * 7 + person) % 11
    return np.sin(2 * np.pi * hertz * np.arange(TAKE * RATE) / RATE) / 2


@pytest.fixture(scope="module")
def plugin(tmp_path_factory):
    return write(tmp_path_factory.mktemp("plugin") / "hums.py", PLUGIN)


@pytest.fixture(scope="module")
def hums():
    def part(name, people):
        takes = [
            attrs.evolve(fusionkit.recording_of((hum(n, take), RATE)), speaker=str(n))
            for n in people
            for take in range(4)
        ]
        models, tests = takes[::4], [r for n, r in enumerate(takes) if n % 4]
        pairs = np.indices((len(models), len(tests))).reshape(2, -1).T
        labels = pairs[:, 0] == pairs[:, 1] // 3
        return fusionkit.Data(name, takes, {r.speaker: [r] for r in models}, tests, pairs, labels)

    return fusionkit.Corpus(part("background", [14, 15]), part("dev", range(4, 14)))


@pytest.fixture(scope="module")
def model(hums, plugin):
    """Without diarisation."""
    system = fusionkit.load_system(SYSTEM, registry=fusionkit.Registry([plugin]))
    return fusionkit.train(system, hums, workspace=IN_PROCESS)


@pytest.fixture(scope="module")
def folder(hums, plugin, tmp_path_factory):
    system = fusionkit.load_system(SYSTEM, ["diarisation.use=hums"], fusionkit.Registry([plugin]))
    folder = tmp_path_factory.mktemp("voices") / "model"
    fusionkit.save_model(fusionkit.train(system, hums, workspace=IN_PROCESS), folder)
    return folder


@pytest.fixture(scope="module")
def recognizer(folder, plugin):
    return Recognizer(fusionkit.load_model(folder, registry=fusionkit.Registry([plugin])))


@pytest.fixture(scope="module")
def talk(tmp_path_factory):
    """Writes a recording of takes end to end: `a0 b1` is speaker a's first and b's second."""
    out = tmp_path_factory.mktemp("talks")

    def made(script, silence=0):
        pieces = [hum("abcd".index(who), int(take)) for who, take in script.split()]
        if not (path := out / f"{script.replace(' ', '')}-{silence}.wav").exists():
            soundfile.write(path, np.concatenate([np.zeros(silence * RATE), *pieces]), RATE)
        return path

    return made


def test_a_faint_voice_keeps_its_speaker_from_being_cleared_and_never_matches(recognizer, model):
    known = {who: recognizer.enroll((hum(n, 0), RATE)) for n, who in enumerate("abcd")}
    call = np.r_[hum(0, 1), hum(2, 1), hum(3, 1) / 10], RATE
    alone = fusionkit.compare(model, (hum(3, 0), RATE), (hum(3, 1), RATE)).llr
    faint, absent = (recognizer.verify(known[who], call) for who in "db")
    assert alone > 0 and faint.llr == pytest.approx(min(alone + np.log(0.02), 0), abs=0.02)
    assert sum(faint.contributions.values()) == pytest.approx(faint.llr)
    assert "Much fainter speech at 12-18 s" in " ".join(faint.notes)
    without = recognizer.verify(known["b"], (call[0][: 2 * TAKE * RATE], RATE))
    assert (absent.llr, absent.decision) == (pytest.approx(without.llr, abs=0.02), "nontarget")
    assert faint.llr > absent.llr + 1
    # However low the threshold is set, the faint voice alone makes no target.
    lenient = fusionkit.Decision(prior=1 / (1 + np.exp(faint.llr - 0.5)))
    assert recognizer.verify(known["d"], call, lenient).decision == "inconclusive"
    found = recognizer.identify({who: known[who] for who in "bd"}, call, lenient)
    assert found.outcome == "undecided" and found.reason.endswith("resembles the speaker d")


def test_a_speakers_echo_does_not_get_another_voice_enrolled(recognizer, tmp_path):
    people = fusionkit.Speakers(recognizer, tmp_path / "people")
    people.enroll("d", (hum(3, 0), RATE))
    with pytest.raises(FusionkitError, match="clearly another voice"):
        people.enroll("d", (np.r_[hum(0, 1), hum(3, 1) / 10], RATE))


@pytest.mark.parametrize(("script", "own"), [("a1 b1", 1), ("b1 c1 a1", 3), ("b1 c1", None)])
def test_the_ratio_is_the_mean_of_those_of_the_voices_picked_by_hand(
    recognizer, model, talk, script, own
):
    known, path = talk("a0"), talk(script, silence=3)
    spans = [(3.0 + n * TAKE, 3.0 + (n + 1) * TAKE) for n in range(len(script.split()))]
    alone = [fusionkit.compare(model, known, f"{path} spans={a}-{b}") for a, b in spans]
    result, llrs = recognizer.compare(known, path), [found.llr for found in alone]
    assert result.llr == pytest.approx(logsumexp(llrs) - np.log(len(llrs)), abs=0.02)
    assert [voice.llr for voice in result.voices] == pytest.approx(llrs, abs=0.02)
    assert [voice.turns for voice in result.voices] == [(span,) for span in spans]
    assert result.voice_count == len(spans)
    assert result.decision == ("target" if own else "nontarget")
    assert sum(result.contributions.values()) == pytest.approx(result.llr)
    best = alone[result.best_voice - 1]
    assert result.quality["questioned"] == pytest.approx(best.quality["questioned"], rel=0.02)
    if own:
        assert result.best_voice == own
        assert f"The most alike is voice {own}, at {spans[own - 1][0]:g}-" in result.notes[-1]


def test_the_decision_follows_the_mean_and_not_the_best_voice(recognizer, talk):
    result = recognizer.compare(talk("a0"), talk("a1 b1"))
    between = (result.llr + result.voices[0].llr) / 2
    strict = fusionkit.Decision(prior=1 / (1 + np.exp(between)))
    assert recognizer.compare(talk("a0"), talk("a1 b1"), strict).decision == "nontarget"


def test_a_voice_without_a_figure_is_never_cleared(recognizer, talk):
    @attrs.frozen
    class Refuses(fusionkit.Rejector):
        name, decision, voids_llr = "refuses", "unusable", True

        def reject(self, state, trials):
            return np.where(trials.scores[:, 0] == score, "odd", "")

    score = recognizer.compare(talk("a0"), talk("a1 b1")).scores["height"]
    system = attrs.evolve(recognizer.model.system, rejectors={"odd": Refuses()})
    states = {**recognizer.model.fusion.states, "rejectors.odd": {}}
    fusion = attrs.evolve(recognizer.model.fusion, system=system, states=states)
    guarded = Recognizer(attrs.evolve(recognizer.model, fusion=fusion))
    result = guarded.compare(talk("a0"), talk("a1 b1"))
    assert result.voices[1].llr < 0
    assert (result.llr, result.decision, result.reason) == (0, "unusable", "odd")


def test_one_voice_is_scored_exactly_as_without_diarisation(recognizer, model, hums):
    found, plain = (Recognizer(own).score(hums.dev) for own in (recognizer.model, model))
    assert np.array_equal(found.llr, plain.llr)
    assert (found.voices.counts == 1).all()
    assert plain.voices is None


def test_a_list_gets_the_answers_of_compare_and_names_the_voices(recognizer, talk, tmp_path):
    scripts = ["a0", "b0", "a1 b1", "c1", "c2 d2 b2", "a2 b2 a3 b3"]
    paths = {script.replace(" ", ""): talk(script) for script in scripts}
    write(tmp_path / "data/wav.scp", "".join(f"{id} {path}\n" for id, path in paths.items()))
    write(tmp_path / "data/enroll", "a a0\nb b0\n")
    pairs = [(model, test) for model in "ba" for test in list(paths)[2:]]
    write(tmp_path / "data/trials", "".join(f"{model} {test}\n" for model, test in pairs))
    expected = [recognizer.compare(paths[f"{model}0"], paths[test]) for model, test in pairs]
    for _ in ("cold", "from the cache"):
        workspace, out = Workspace(cache=tmp_path / "cache", jobs=1), tmp_path / "scores.tsv"
        results = fusionkit.score(recognizer.model, tmp_path / "data", out, workspace=workspace)
        assert results.llr == pytest.approx([own.llr for own in expected])
        assert results.voices.counts.tolist() == [2, 1, 3, 2] * 2
        assert results.voices.best.tolist() == [own.best_voice or 1 for own in expected]
        assert results.best_voice(3).turns == ((6, 12), (18, 24))
    rows = [line.split("\t")[-3:] for line in out.read_text().splitlines()]
    assert rows[0] == ["voices", "best_voice", "matched_spans"]
    assert rows[1:5] == [
        ["2", "2", "6-12"],
        ["1", "1", ""],
        ["3", "3", "12-18"],
        ["2", "2", "6-12,18-24"],
    ]
    key = [f"{m} {test} {'target' if m in test else 'nontarget'}\n" for m, test in pairs]
    (read,) = fusionkit.evaluate(out, write(tmp_path / "key", "".join(key))).llrs.values()
    assert sorted(read) == pytest.approx(sorted(results.llr), abs=1e-5)


@pytest.mark.parametrize(
    ("scripts", "spans"),
    [
        (["b0 a0 a1 a2 a3 a4"], ["6-36"]),
        (["a0", "b0 a1"], ["0-", "6-12"]),
        (["a0", "a1 b0 b1 b2 b3 b4"], ["0-", "0-6"]),
        (["a0 b0", "c0 a1"], ["0-6", "6-12"]),
    ],
    ids=["dominant", "shared", "shared beats dominant", "shared by conversations"],
)
def test_the_clear_voice_of_an_enrolment_is_used(recognizer, model, talk, scripts, spans):
    picked = [f"{talk(script)} spans={span}" for script, span in zip(scripts, spans, strict=True)]
    found, by_hand = recognizer.enroll(*map(talk, scripts)), Recognizer(model).enroll(*picked)
    assert "is enrolled" in found.notes[-1]
    for test in ("a4", "b4", "c4"):
        scores = [recognizer.verify(own, talk(test)).scores for own in (found, by_hand)]
        assert scores[0] == pytest.approx(scores[1], abs=0.01)


@pytest.mark.parametrize(
    "scripts", [["a0 b0"], ["a0 b0", "b1 a1"], ["c0", "a0 b0"]], ids=["alone", "both", "neither"]
)
def test_an_ambiguous_enrolment_is_refused_with_a_way_out(recognizer, talk, scripts):
    result = recognizer.compare([*map(talk, scripts)], talk("a4"))
    assert (result.llr, result.decision) == (0, "unusable")
    assert "voice 2, 6 s in all, at 6-12 s" in result.reason
    words = re.search(r'"FILE (spans=.*?)"', result.reason)[1]
    assert recognizer.compare(f"{talk('a0 b0')} {words}", talk("a4")).decision == "target"


def test_diarize_writes_turns_that_pick_a_voice(cli, folder, plugin, talk, tmp_path):
    first, other = talk("a0 b0 a1 b1", silence=2), tmp_path / "other" / talk("a0").name
    other.parent.mkdir()
    shutil.copy(talk("b0 a0"), other)
    soundfile.write(silent := tmp_path / "silent.wav", np.zeros(8000), 8000)
    out, plot, own = tmp_path / "turns.rttm", tmp_path / "turns.svg", ("--plugin", plugin)
    run = cli(
        "diarize", folder, first, talk("a0"), other, silent, "--out", out, "--plot", plot, *own
    )
    assert "silent" in run.err
    assert read_rttm(out)[first.stem] == [
        (2 + n * TAKE, 2 + (n + 1) * TAKE, f"voice{n % 2 + 1}") for n in range(4)
    ]
    assert "voice2, 12 s" in plot.read_text()
    for path, label in ((first, "voice1"), (other, "voice2")):
        known = f"{path} turns={out} label={label} "
        known += "spans=0-8" * (path == first)
        assert cli("compare", folder, known, talk("a4"), "--json", *own).json["llr"] > 0
    assert "already exists" in cli("diarize", folder, first, "--out", out, *own, fails=True).err


def test_diarisation_can_be_switched_off_and_is_asked_for_by_name(folder, plugin, model, talk):
    off = fusionkit.load_model(folder, ["diarisation.use=none"], fusionkit.Registry([plugin]))
    pair = talk("a0 b0"), talk("a1 c1")
    assert fusionkit.compare(off, *pair).llr == fusionkit.compare(model, *pair).llr != 0
    with pytest.raises(FusionkitError, match=r"no \[diarisation\] table"):
        fusionkit.diarize(model, pair[0])
    with pytest.raises(FusionkitError, match="needs an extractor of 'time' and 'voice'"):
        fusionkit.load_system("gmm-ubm", ["diarisation.use=pitch"])
