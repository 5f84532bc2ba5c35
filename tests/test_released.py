"""What the released commit stored opens whole."""

import json
import os
import subprocess
import sysconfig
import tarfile
import venv

import pytest

import fusionkit
from support import NETWORK, RELEASED, ROOT, SMALL_SYSTEM, write

pytestmark = pytest.mark.slow
STORE = """
import json, sys, tomllib
import fusionkit as f

corpus, network = sys.argv[1:]
one, audio = f.Workspace(cache=None, jobs=1), corpus + "/eval/voice{}.wav"
systems = {"plain": "small.toml"}
if network:
    vectors = {"use": "network", "model": network, "frontend": "3d-speaker"}
    cosine = {"use": "normalised", "inner": {"use": "cosine", "vectors": vectors}}
    systems["network"] = {"classifiers": {"c": cosine}, "calibration": "none", "bounds": "none"}
llrs = {}
for name, system in systems.items():
    model = f.train(system, corpus, name, workspace=one)
    speakers = f.Speakers(model, name + "-speakers")
    speakers.enroll("a", audio.format("30-0"), audio.format("30-1"))
    speakers.enroll("b", audio.format("31-0"))
    llrs[name] = f.score(model, corpus + "/eval", name + ".tsv", workspace=one).llr.tolist()
    llrs[name + "-speakers"] = [speakers.verify(n, audio.format("30-2")).llr for n in "ab"]
rows = [line.split("\\t") for line in open("plain.tsv").read().splitlines()[1:]]
for name, column in (("first", -2), ("second", -1)):
    open(name, "w").writelines(f"{row[0]} {row[1]} {row[column]}\\n" for row in rows)
f.train_fusion(["first", "second"], corpus + "/eval/trials", "fusion")
llrs["fusion"] = f.apply_fusion("fusion", ["first", "second"]).llr.tolist()
print(json.dumps(llrs))
"""
RICHER = """
[router]
use = "kmeans"
attributes = ["signal.snr"]

[rejectors]
odd = { use = "novelty", low = ["signal.snr"] }
"""


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    archive = folder / "source.tar"
    if subprocess.run(["git", "archive", "-o", archive, RELEASED], cwd=ROOT).returncode:
        pytest.skip("needs the git history")
    with tarfile.open(archive) as source:
        source.extractall(folder / "source", filter="data")
    return folder / "source"


@pytest.fixture(scope="module")
def stored(released, corpus):
    """The folder that the released code wrote, and the LLRs that it gave."""
    folder = released.parent
    venv.create(folder / "env", symlinks=True)
    packages = next((folder / "env").glob("lib/*/site-packages"))
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    python, environment = folder / "env" / "bin" / "python", os.environ | {"PYTHONPATH": ""}
    install = ["install", "-q", "--no-deps", "--no-index", "--no-build-isolation", "-I", released]
    subprocess.run([python, "-m", "pip", *install], check=True, env=environment)
    write(folder / "small.toml", SMALL_SYSTEM + RICHER)
    arguments = [python, "-c", STORE, corpus, NETWORK if NETWORK.exists() else ""]
    output = subprocess.check_output(arguments, cwd=folder, env=environment)
    assert json.loads((folder / "plain" / "manifest.json").read_text())["format_version"] == 1
    return folder, json.loads(output)


@pytest.mark.parametrize("name", ["plain", "network"])
def test_a_released_model_and_its_speakers_give_the_same_llrs(stored, corpus, serial, name):
    folder, llrs = stored
    if name not in llrs:
        pytest.skip("needs the network in ../shared")
    fusionkit.save_model(fusionkit.load_model(folder / name), folder / f"{name}-again")
    for model in (folder / name, folder / f"{name}-again"):
        found = fusionkit.score(model, corpus / "eval", workspace=serial).llr
        assert found == pytest.approx(llrs[name], abs=5e-3) and found.std() > 0.5
        speakers = fusionkit.Speakers(model, folder / f"{name}-speakers")
        found = [speakers.verify(n, corpus / "eval" / "voice30-2.wav").llr for n in "ab"]
        assert found == pytest.approx(llrs[f"{name}-speakers"], abs=5e-3)
    assert fusionkit.list_speakers(folder / f"{name}-speakers") == {"a": 2, "b": 1}


def test_a_released_fusion_gives_the_same_llrs(stored):
    folder, llrs = stored
    found = fusionkit.apply_fusion(folder / "fusion", [folder / "first", folder / "second"])
    assert found.llr == pytest.approx(llrs["fusion"], abs=1e-9)
