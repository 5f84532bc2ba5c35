import json
import shutil

import pytest

import fusionkit
from fusionkit import FusionkitError, load_model
from fusionkit.core.state import digest
from support import write


@pytest.fixture
def folder(results, tmp_path):
    return shutil.copytree(results / "model", tmp_path / "model")


def rewrite(folder, change):
    manifest = json.loads((folder / "manifest.json").read_text())
    del manifest["checksum"]
    change(manifest)
    (folder / "manifest.json").write_text(json.dumps(manifest | {"checksum": digest(manifest)}))


def largest(folder):
    return max(folder.glob("*.npz"), key=lambda path: path.stat().st_size)


@pytest.mark.parametrize(
    ("damage", "expected"),
    [
        (lambda f: largest(f).unlink(), "damaged.*missing"),
        (lambda f: write(largest(f), largest(f).read_bytes()[:-9]), "damaged.*checksum"),
        (lambda f: write(f / "manifest.json", "{"), "damaged"),
        (lambda f: write(f / "manifest.json", "[]"), "damaged"),
        (
            lambda f: write(m := f / "manifest.json", m.read_text().replace("16.0", "17.0")),
            "damaged",
        ),
        (lambda f: rewrite(f, lambda m: m.update(format_version=3)), "newer"),
        (
            lambda f: rewrite(f, lambda m: m["state_versions"].update(fuser=2)),
            "'logistic'.*Upgrade",
        ),
        (lambda f: rewrite(f, lambda m: m["arrays"].update(fuser="../x")), "points outside"),
        (lambda f: (p := largest(f)).symlink_to(p.rename(f.parent / p.name)), "points outside"),
    ],
)
def test_a_damaged_or_newer_model_is_refused_saying_which(folder, damage, expected):
    damage(folder)
    with pytest.raises(FusionkitError, match=expected):
        load_model(folder)


def test_a_plugin_can_migrate_its_earlier_state(folder, monkeypatch):
    cls = fusionkit.Registry().components["classifier", "gmm"]
    monkeypatch.setattr(cls, "state_version", 2)
    with pytest.raises(FusionkitError, match="Train it again"):
        load_model(folder)
    monkeypatch.setattr(cls, "migrate", lambda self, state, version: {**state, "from": version})
    assert load_model(folder).scorers.states["classifiers.acoustic"]["from"] == 1


@pytest.mark.parametrize(
    ("kind", "name", "migrations"),
    [
        ("fuser", "logistic", 3),
        ("router", "kmeans", 1),
        ("rejector", "tree", 1),
        ("classifier", "gmm", 1),
    ],
)
def test_every_kind_of_state_is_migrated(wrapped, monkeypatch, kind, name, migrations):
    cls, seen = fusionkit.Registry().components[kind, name], []
    monkeypatch.setattr(cls, "state_version", 2)
    monkeypatch.setattr(cls, "migrate", lambda self, state, version: seen.append(version) or state)
    load_model(wrapped)
    assert seen == [1] * migrations


@pytest.fixture(scope="module")
def wrapped(corpus, serial, tmp_path_factory):
    inner = {"use": "gmm", "ubm": {"use": "ubm", "components": 32}}
    tables = {
        "classifiers": {"a": {"use": "pruned", "inner": inner}},
        "router": {"use": "kmeans", "clusters": 3},
        "fuser": {"use": "auto", "candidates": ["logistic"]},
        "rejectors": {"t": "tree"},
        "calibration": "none",
    }
    fusionkit.train(tables, corpus, out := tmp_path_factory.mktemp("wrapped"), workspace=serial)
    return out


def test_a_model_is_not_replaced_by_a_fusion_or_through_its_own_system_file(folder, corpus):
    scores = write(folder.parent / "s", "1 target\n0 nontarget\n" * 9)
    with pytest.raises(FusionkitError, match="holds a model for audio"):
        fusionkit.train_fusion([scores], out=folder)
    with pytest.raises(FusionkitError, match="is an input"):
        fusionkit.run(folder / "system.toml", corpus, folder.parent)


def test_a_new_fusion_keeps_enrolled_speakers_valid(folder, system_file, corpus, serial, tmp_path):
    audio, before = corpus / "eval" / "voice30-0.wav", load_model(folder)
    fusionkit.Speakers(folder, tmp_path / "speakers").enroll("a", audio)
    system = fusionkit.load_system(system_file, ["fuser.use=linear-svm"])
    assert fusionkit.train(system, corpus, folder, workspace=serial).id != before.id
    assert fusionkit.Speakers(folder, tmp_path / "speakers").verify("a", audio).llr > 0


def test_only_the_decision_and_paths_can_be_set_on_a_trained_model(folder):
    assert load_model(folder, ["decision.prior=0.1"]).system.decision.prior == 0.1
    with pytest.raises(FusionkitError, match="can change only"):
        load_model(folder, ["extractors.ubm.components=64"])


def test_saving_keeps_other_files_and_refuses_other_folders(model, folder, tmp_path):
    notes = write(folder / "notes.npz", "mine")
    fusionkit.save_model(model, folder)
    assert notes.read_text() == "mine" and load_model(folder).id == model.id
    with pytest.raises(FusionkitError, match="not a model"):
        fusionkit.save_model(model, write(tmp_path / "thesis" / "manifest.json", "{}").parent)
