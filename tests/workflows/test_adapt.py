"""Adapting, on vectors whose domains are known exactly."""

import numpy as np
import pytest
import soundfile

import fusionkit
from fusionkit import FusionkitError, compute_metrics
from fusionkit.formats.population import read_population
from support import harmonic, write

SIZE = 48
SYSTEM = {
    "extractors": {"voice": {"use": "adaptable", "vectors": "precomputed", "likeness": 0}},
    "classifiers": {"c": {"use": "normalised", "inner": {"use": "cosine", "vectors": "voice"}}},
    "calibration": "none",
}
FOREIGN = 1.2 * np.random.default_rng(0).normal(size=SIZE)


def folder_of(path, speakers, offset=0.0, takes=4, listed=False):
    vectors = {
        f"s{s}-{take}": offset
        + np.random.default_rng(s).normal(size=SIZE)
        + np.random.default_rng([s, take, 1]).normal(size=SIZE)
        for s in speakers
        for take in range(takes)
    }
    write(path / "utt2spk", "".join(f"{id} {id.split('-')[0]}\n" for id in vectors))
    np.savez(path / "xvector.npz", **vectors)
    if listed:
        pairs = [(s, t, take) for s in speakers for t in speakers for take in range(1, takes)]
        write(path / "trials", "".join(f"s{s}-0 s{t}-{n} {int(s == t)}\n" for s, t, n in pairs))
    return path


@pytest.fixture(scope="module")
def first(tmp_path_factory, serial):
    corpus = tmp_path_factory.mktemp("vectors")
    folder_of(corpus / "background", range(1, 80))
    folder_of(corpus / "dev", range(100, 130), listed=True)
    fusionkit.train(SYSTEM, corpus, corpus / "model", workspace=serial)
    return corpus / "model"


@pytest.fixture
def cllr(tmp_path, serial):
    held_out = folder_of(tmp_path / "held-out", range(300, 330), FOREIGN, listed=True)

    def of(model):
        results = fusionkit.score(model, held_out, workspace=serial)
        return compute_metrics(results.llr, results.trials.targets).cllr

    return of


def test_with_and_without_labels_a_foreign_domain_is_calibrated(first, cllr, cli, tmp_path, serial):
    data = folder_of(tmp_path / "data", range(200, 220), FOREIGN)
    unlabelled = fusionkit.adapt(first, data, unlabelled=True, workspace=serial).model
    said = cli("adapt", first, data, "--out", tmp_path / "new", "--jobs", 1, "--json")
    labelled = fusionkit.load_model(tmp_path / "new")
    assert cllr(first) > 1.5 and cllr(unlabelled) < 0.3 and cllr(labelled) < 0.3
    figures = said.json["validation"]
    assert {own["trials"] for own in figures.values()} == {80 * 79 // 2}
    assert figures[said.json["kept"]]["cllr"] == pytest.approx(cllr(labelled), abs=0.1)
    assert "Sessions are not marked" in said.err and labelled.origin.labelled
    original = fusionkit.load_model(first)
    assert labelled.origin.adapted_from == original.id != labelled.id != unlabelled.id
    assert labelled.validation["regular"]["speakers"] == 20


def test_a_pool_full_of_one_person_and_of_those_compared_still_helps(first, cllr, tmp_path, serial):
    data = folder_of(tmp_path / "data", range(300, 320), FOREIGN, takes=6)
    many = np.load(folder_of(tmp_path / "many", [300], FOREIGN, takes=100) / "xvector.npz")
    np.savez(data / "xvector.npz", **{**np.load(data / "xvector.npz"), **many})
    (data / "utt2spk").unlink()
    assert cllr(fusionkit.adapt(first, data, workspace=serial).model) < 0.35


def test_what_does_not_help_is_not_kept(first, tmp_path, serial, monkeypatch):
    data = folder_of(tmp_path / "data", range(200, 208))
    registry = fusionkit.Registry().components
    monkeypatch.setattr(
        registry["fuser", "correction"], "fuse", lambda _, state, trials: -trials.scores[:, 0]
    )
    monkeypatch.setattr(
        registry["extractor", "adaptable"],
        "adapt",
        lambda *_: {"seed": 0, "angle": 1, "share": 0.9},
    )
    result = fusionkit.adapt(first, data, workspace=serial)
    assert result.kept == "before" and result.speakers_valid
    assert "did not help" in result.model.origin.warnings[-1]


def test_too_little_data_and_the_models_own_folder_are_refused(first, tmp_path, serial):
    with pytest.raises(FusionkitError, match="needs 4 speakers"):
        fusionkit.adapt(first, folder_of(tmp_path / "few", range(200, 203)), workspace=serial)
    with pytest.raises(FusionkitError, match="is the model to adapt"):
        fusionkit.adapt(first, tmp_path / "few", first, workspace=serial)


def test_every_trial_pairs_one_of_each_kind_and_targets_cross_sessions(tmp_path):
    places = ["Known/monday", "Known/friday", "questioned/monday", "questioned/sunday"]
    for number, (speaker, place) in enumerate((s, p) for s in "abc" for p in places):
        (folder := tmp_path / speaker / place).mkdir(parents=True)
        soundfile.write(folder / "x.wav", harmonic(100 + number), 8000)
    population = read_population(tmp_path)
    data = population.data
    models = list(data.models.values())
    trials = [([r.id for r in models[m]], data.tests[t].id) for m, t in data.pairs]
    assert all("Known" in id and "questioned" in test for known, test in trials for id in known)
    # Of each speaker: three single targets and one with both known, which avoids Monday.
    assert (data.labels.sum(), (~data.labels).sum()) == (3 * 4, 6 * 6) and not population.warnings
    soundfile.write(tmp_path / "stray.wav", harmonic(90), 8000)
    with pytest.raises(FusionkitError, match=r"but not .*stray\.wav"):
        read_population(tmp_path)
