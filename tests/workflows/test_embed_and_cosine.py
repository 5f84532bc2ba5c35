import csv
import shutil

import numpy as np
import pytest
import soundfile
from scipy.spatial.distance import cosine

import fusionkit
from fusionkit import FusionkitError
from support import write

RAW = {"calibration": "none", "bounds": "none"}


@pytest.mark.slow
def test_a_model_on_exported_vectors_scores_as_the_one_on_audio(cli, corpus, serial, tmp_path):
    def trained(vectors, corpus, out):
        system = {"classifiers": {"c": {"use": "cosine", "vectors": vectors}}} | RAW
        model = fusionkit.train(system, corpus, tmp_path / out, workspace=serial)
        return fusionkit.score(model, corpus / "eval", workspace=serial).trials.scores

    expected = trained({"use": "supervector", "ubm": {"use": "ubm", "components": 4}}, corpus, "m")
    ignored = shutil.ignore_patterns("*.wav", "wav.scp")
    bare = shutil.copytree(corpus, tmp_path / "bare", ignore=ignored)
    options = "--cache", serial.cache, "--jobs", 1
    for part in ("background", "dev", "eval", "eval"):
        cli("embed", tmp_path / "m", corpus / part, "--out", bare / part / "v.npz", *options)
    found = trained({"use": "precomputed", "file": "v"}, bare, "again")
    assert found == pytest.approx(expected, abs=1e-4) and found.std() > 0.01

    first = corpus / "eval" / "voice30-0.wav"
    shutil.copy(first, write(tmp_path / "tree" / "a" / "1.wav", ""))
    soundfile.write(tmp_path / "tree" / "empty.wav", np.zeros(8000), 8000)
    fusionkit.embed(tmp_path / "m", [tmp_path / "tree", first], tmp_path / "files.npz")
    with np.load(tmp_path / "files.npz") as vectors, np.load(bare / "eval" / "v.npz") as listed:
        assert list(vectors) == ["a/1.wav", "empty.wav", "voice30-0.wav"]
        assert (vectors["a/1.wav"] == listed["voice30-0"]).all()
        assert np.isnan(vectors["empty.wav"]).all()
    with pytest.raises(FusionkitError, match="one id"):
        fusionkit.embed(tmp_path / "m", [first, first])
    np.savez(tmp_path / "theirs.npz", a=[1])
    with pytest.raises(FusionkitError, match="already exists"):
        fusionkit.embed(tmp_path / "m", first, tmp_path / "theirs.npz")


@pytest.fixture
def vectors(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    voices = enumerate(rng.normal(size=(12, 16)))
    made = {
        f"s{s}/{t}.wav": (t + 1) * (v + rng.normal(size=16)) for s, v in voices for t in range(3)
    }
    np.savez("v.npz", **made)
    return made


def test_embeddings_and_a_trial_list_alone_are_scored_and_evaluated(cli, vectors, tmp_path):
    from llreval.quick_eval import tarnon_2_eer_cllr_mincllr

    pairs = [(a, b) for a in vectors for b in vectors if a < b]
    labels = np.array([a.split("/")[0] == b.split("/")[0] for a, b in pairs])
    lines = (f"{label:d} {a} {b}\n" for label, (a, b) in zip(labels.tolist(), pairs, strict=True))
    write(tmp_path / "trials", "".join(lines))
    found = cli("cosine", "v.npz", "--trials", "trials", "--out", "c.csv", "--json").json
    expected = np.array([1 - cosine(vectors[a], vectors[b]) for a, b in pairs])
    with open("c.csv", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [(row["model"], row["test"]) for row in rows] == pairs
    assert [float(row["cosine"]) for row in rows] == pytest.approx(expected, abs=2e-6)
    eer, _, min_cllr = tarnon_2_eer_cllr_mincllr(expected[labels], expected[~labels])
    assert (found["eer"], found["min_cllr"]) == pytest.approx((eer, min_cllr), abs=1e-4)
    assert not {"cllr", "act_dcf"} & found.keys() and "llr" not in rows[0]
    evaluated = cli("evaluate", "c.csv", "--bootstrap", 0, "--json")
    assert evaluated.json["eer"] == pytest.approx(eer, abs=1e-4)
    assert "uncalibrated" in evaluated.err


def test_cosine_with_enrolments_several_files_and_faulty_vectors(vectors, tmp_path):
    np.savez("more.npz", dead=np.zeros(16))
    write(tmp_path / "enroll", "m s0/0.wav s0/1 dead\n")
    write(tmp_path / "trials", "m s0/2.wav\nm dead\ns1/0 s0/2.wav\n")
    found = fusionkit.score_by_cosine(["v.npz", "more.npz"], "trials", enroll="enroll").cosines
    mean = sum(vectors[id] / np.linalg.norm(vectors[id]) for id in ("s0/0.wav", "s0/1.wav"))
    first, last = (1 - cosine(v, vectors["s0/2.wav"]) for v in (mean, vectors["s1/0.wav"]))
    assert found == pytest.approx([first, np.nan, last], abs=1e-6, nan_ok=True)
    with pytest.raises(FusionkitError, match="no vector has the id dead"):
        fusionkit.score_by_cosine("v.npz", "trials")
