import gzip
import shutil
import sys
import tomllib

import attrs
import numpy as np
import pytest
import soundfile

import fusionkit
from fusionkit import FusionkitError, Workspace
from fusionkit.runtime.fitting import FittingContext
from fusionkit.runtime.workspace import IN_PROCESS
from support import SMALL_SYSTEM, component, harmonic, write

COUNTING = """
import attrs, numpy as np
from fusionkit import *
from fusionkit import Classifier, Extractor, provides, setting, uses

@attrs.frozen
class Level(Extractor):
    name = "level"
    log: str = setting("", "A file that gets a line for each call")
    def extract(self, state, recording):
        with open(self.log, "a") as file:
            file.write(recording.key + "\\n")
        return {"value": np.abs(np.diff(recording.samples(8000))).mean() * GAIN}

@attrs.frozen
class Near(Classifier):
    name = "near"
    level: Extractor = uses("level", "The feature")
    power: int = setting(1, "The distance's power")
    def enroll(self, state, recordings):
        return recordings[0].features(self.level)
    def score(self, state, models, probes, pairs):
        values = [(models[m]["value"], probes[p].features(self.level)["value"]) for m, p in pairs]
        return [-abs(a - b) ** self.power for a, b in values]

GAIN = 100
fusionkit_components = provides(Level, Near)
""".replace("from fusionkit import *\n", "")


def counting_system(tmp_path, source=COUNTING):
    tables = {
        "extractors": {"level": {"use": "level", "log": str(tmp_path / "calls")}},
        "classifiers": {"one": "near", "two": {"use": "near", "power": 2}},
        "calibration": "none",
    }
    return fusionkit.load_system(
        tables, registry=fusionkit.Registry([write(tmp_path / "p.py", source)])
    )


def test_a_shared_feature_is_computed_once_even_after_the_corpus_moves(own_corpus, tmp_path):
    system, workspace = counting_system(tmp_path), Workspace(cache=tmp_path / "cache", jobs=2)
    fusionkit.train(system, own_corpus, workspace=workspace)
    calls = (tmp_path / "calls").read_text().split()
    assert len(calls) == len(set(calls)) == 16 * 4
    moved = shutil.move(own_corpus, tmp_path / "elsewhere")
    fusionkit.train(system, moved, workspace=attrs.evolve(workspace, jobs=1))
    assert (tmp_path / "calls").read_text().split() == calls


def test_an_edited_plugin_gives_fresh_scores(corpus, serial, tmp_path):
    raw = []
    for source in (COUNTING, COUNTING.replace("GAIN = 100", "GAIN = 200")):
        model = fusionkit.train(counting_system(tmp_path, source), corpus, workspace=serial)
        raw.append(fusionkit.score(model, corpus / "eval", workspace=serial).trials.scores[:, 0])
    np.testing.assert_allclose(raw[1], 2 * raw[0], rtol=1e-4, atol=1e-6)


def test_a_plugins_key_follows_the_code_that_was_imported(tmp_path, monkeypatch):
    from fusionkit.runtime.keys import source_digest

    def imported():
        cls = fusionkit.Registry([plugin]).components["extractor", "level"]
        del sys.modules[cls.__module__], sys.modules["own_helper"]
        return cls

    monkeypatch.syspath_prepend(tmp_path)
    write(tmp_path / "own_helper.py", "GAIN = 1")
    plugin = write(tmp_path / "p.py", "import own_helper\n" + COUNTING)
    before, used_late = source_digest(imported()), imported()
    write(tmp_path / "own_helper.py", "GAIN = 22")
    assert source_digest(used_late) == before != source_digest(imported())


def test_new_content_in_a_plugins_file_or_a_new_library_gives_fresh_features(tmp_path, monkeypatch):
    source = """
import attrs, fusionkit, rich
@attrs.frozen
class Weighted(fusionkit.Extractor):
    name = "weighted"
    weights: str = fusionkit.setting("", "A file", names="file")
    def extract(self, state, recording):
        import importlib.metadata, pathlib
        return {"text": pathlib.Path(self.weights).read_text() + importlib.metadata.version("rich")}
fusionkit_components = fusionkit.provides(Weighted)
"""
    cls = fusionkit.Registry([write(tmp_path / "p.py", source)]).components["extractor", "weighted"]
    extractor, found = cls(weights=str(tmp_path / "weights")), []
    for weights, version in (("a", "1"), ("b", "1"), ("b", "2")):
        write(tmp_path / "weights", weights)
        versions = {"rich": version}
        monkeypatch.setattr("importlib.metadata.version", lambda name, v=versions: v.get(name, "0"))
        with Workspace(cache=tmp_path / "cache", jobs=1).open() as engine:
            FittingContext(engine, []).state(extractor)
            recording = engine.store.bind(fusionkit.recording_of((harmonic(120), 8000)))
            found.append(str(recording.features(extractor)["text"]))
    assert found == ["a1", "b1", "b2"]


def test_a_second_model_on_one_store_has_its_own_features(model, corpus):
    ubm = model.system.classifiers["acoustic"].ubm
    states = model.scorers.extractors
    moved = states | {ubm: {**states[ubm], "means": states[ubm]["means"] + 1}}
    recording = fusionkit.recording_of(corpus / "eval" / "voice30-0.wav")
    with IN_PROCESS.open() as engine:
        first, second = (
            engine.store.with_states(own).bind(recording).features(ubm)["likelihood"].mean()
            for own in (states, moved)
        )
    assert first > second + 1


def test_an_edit_to_a_degradation_leaves_later_random_draws_alone(tmp_path):
    source = """
import attrs, fusionkit
@attrs.frozen
class Flip(fusionkit.Degradation):
    name = "flip"
    def apply(self, state, samples, rate, rng):
        return -samples
fusionkit_components = fusionkit.provides(Flip)
"""
    noise, copies = component("degradation", "white-noise"), []
    for code, seed in ((source, 0), (source.replace("-samples", "samples * -1"), 0), (source, 1)):
        flip = fusionkit.Registry([write(tmp_path / "p.py", code)]).components[
            "degradation", "flip"
        ]()
        with IN_PROCESS.open() as engine:
            for degradation in (flip, noise):
                FittingContext(engine, []).state(degradation)
            clean = engine.store.bind(fusionkit.recording_of((harmonic(120), 8000)))
            copy = clean.degraded(flip, 0).degraded(noise, seed)
            copies.append((copy.key, copy.samples(8000).tobytes()))
    keys, samples = zip(*copies, strict=True)
    assert len(set(keys)) == 3 and samples[0] == samples[1] != samples[2]


def test_edited_audio_and_transcripts_give_fresh_scores(model, own_corpus, serial):
    folder = own_corpus / "eval"
    before = fusionkit.score(model, folder, workspace=serial).trials
    shutil.copyfile(folder / "voice32-2.wav", folder / "voice30-2.wav")
    text = (folder / "text").read_text()
    (folder / "text").write_text(text.replace("voice31-2 ", "voice31-2 saka saka saka "))
    after = fusionkit.score(model, folder, workspace=serial).trials
    tests = before.tests.ids[before.tests.index]
    changed = np.abs(before.scores - after.scores) > 1e-5
    assert [set(tests[column]) for column in changed.T] == [{"voice30-2"}, {"voice31-2"}]


def test_cold_on_two_workers_equals_warm_and_loaded_on_one(system_file, corpus, results, tmp_path):
    workspace = Workspace(cache=tmp_path / "cache", jobs=2)
    model = fusionkit.train(system_file, corpus, workspace=workspace)
    fusionkit.score(model, corpus / "eval", tmp_path / "cold.tsv", workspace=workspace)
    fusionkit.score(
        results / "model",
        corpus / "eval",
        tmp_path / "loaded.tsv",
        workspace=Workspace(cache=None, jobs=1),
    )
    expected = (results / "scores.tsv").read_text()
    assert (tmp_path / "cold.tsv").read_text() == (tmp_path / "loaded.tsv").read_text() == expected


def test_fusing_and_writing_in_blocks_change_nothing(
    results, corpus, serial, tmp_path, monkeypatch
):
    monkeypatch.setattr("fusionkit.recognition.fusion._BLOCK_TRIALS", 7)
    monkeypatch.setattr("fusionkit.formats.scores.writing._BLOCK_ROWS", 11)
    fusionkit.score(results / "model", corpus / "eval", out := tmp_path / "s.gz", workspace=serial)
    expected = (results / "scores.tsv").read_bytes()
    assert gzip.decompress(out.read_bytes()) == expected and expected.count(b"\n") > 50


def test_a_trial_scores_the_same_alone_shuffled_and_without_labels(model, own_corpus, serial):
    folder = own_corpus / "eval"
    whole = fusionkit.score(model, folder, workspace=serial).llr
    lines = np.array(
        [line.rsplit(" ", 1)[0] for line in (folder / "trials").read_text().splitlines()]
    )
    (folder / "utt2spk").unlink()
    for rows in ([5], np.random.default_rng(0).permutation(len(lines))):
        (folder / "trials").write_text("\n".join(lines[rows]))
        np.testing.assert_allclose(
            fusionkit.score(model, folder, workspace=serial).llr, whole[rows], atol=1e-4
        )


def test_unusable_recordings_are_marked_and_the_others_still_score(
    model, own_corpus, serial, cli, results
):
    folder = own_corpus / "eval"
    before = fusionkit.score(model, folder, workspace=serial)
    write(folder / "voice30-2.wav", "not audio")
    for take in (0, 1):
        soundfile.write(folder / f"voice31-{take}.wav", np.zeros(8000), 8000)
    after = fusionkit.score(model, folder, workspace=serial)
    models, tests = (side.ids[side.index] for side in (after.trials.models, after.trials.tests))
    bad = (tests == "voice30-2") | (models == "voice31")
    assert ((after.decisions == "unusable") == bad).all()
    assert not after.llr[bad].any() and all(after.reasons[bad])
    np.testing.assert_allclose(after.llr[~bad], before.llr[~bad], atol=1e-4)
    said = cli("score", results / "model", folder, "--out", own_corpus / "s.tsv", "--jobs", 1)
    assert f"{bad.sum()} unusable" in said.out


def test_training_names_speakers_that_parts_share(system_file, own_corpus, serial):
    path = own_corpus / "eval" / "utt2spk"
    path.write_text(path.read_text().replace(" voice30\n", " voice3\n"))
    with pytest.raises(FusionkitError, match=r"background and .*eval share speakers: voice3\."):
        fusionkit.train(system_file, own_corpus, workspace=serial)


def test_too_little_speech_for_the_ubm_says_what_to_change(corpus, serial):
    system = fusionkit.load_system(tomllib.loads(SMALL_SYSTEM), ["extractors.ubm.components=8192"])
    with pytest.raises(FusionkitError, match=r"too little for a UBM.*set `components` to \d+"):
        fusionkit.train(system, corpus, workspace=serial)


def test_dev_with_one_class_is_refused(system_file, own_corpus, serial):
    path = own_corpus / "dev" / "trials"
    path.write_text(
        "".join(line for line in path.read_text().splitlines(True) if "nontarget" in line)
    )
    with pytest.raises(FusionkitError, match="both target and nontarget"):
        fusionkit.train(system_file, own_corpus, workspace=serial)


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("return [-abs", "return [0] + [-abs", "'near' failed while scoring.*shape"),
        ("* GAIN", "* (1 // 0)", "'level' failed while extracting from voice.*ZeroDivision"),
        ("return recordings[0].features(self.level)", "return 3", "'near' failed while enrolling"),
    ],
)
def test_a_failing_plugin_is_named(corpus, tmp_path, old, new, expected):
    system = counting_system(tmp_path, COUNTING.replace(old, new))
    with pytest.raises(FusionkitError, match=expected):
        fusionkit.train(system, corpus, workspace=Workspace(cache=None, jobs=2))


def test_classifiers_that_learn_from_dev_never_score_their_own_speakers(corpus, serial, tmp_path):
    source = """
import attrs, fusionkit
@attrs.frozen
class Remembers(fusionkit.Classifier):
    name = "remembers"
    learns_from_dev = True
    def fit(self, context):
        return {"seen": [recording.id.partition("-")[0] for recording in context.dev]}
    def enroll(self, state, recordings):
        return {"speaker": recordings[0].id.partition("-")[0]}
    def score(self, state, models, probes, pairs):
        sides = [(models[m]["speaker"], probes[p].id.partition("-")[0]) for m, p in pairs]
        return [(a in state["seen"]) + (b in state["seen"]) for a, b in sides]
fusionkit_components = fusionkit.provides(Remembers)
"""
    from fusionkit.training.scorers import fit_scorers

    registry = fusionkit.Registry([write(tmp_path / "r.py", source)])
    system = fusionkit.load_system({"classifiers": {"r": "remembers"}}, registry=registry)
    with serial.open() as engine:
        scorers, trials = fit_scorers(engine, system, fusionkit.read_corpus(corpus))
    assert len(set(scorers.states["classifiers.r"]["seen"])) == 16
    assert (trials.targets & trials.regular).sum() == 16 * 3
    assert not trials.scores.any()
