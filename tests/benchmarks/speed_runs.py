"""Cold and warm runs on `calls`, beside the public recipe's script, each from an empty cache."""

import json
import os
import shutil
import sys

from common import table
from measuring import fusionkit_command, on_cores, process
from robust import network_settings

import fusionkit

EMBED = "import sys, pathlib, baseline; baseline.embeddings(*map(pathlib.Path, sys.argv[1:]))"


def presets(track, folder):
    def run(preset, *changes, cores=2):
        """From an empty cache, unless it `changes` the run before."""
        if not changes:
            shutil.rmtree(folder / "cache", ignore_errors=True)
        options = ["--out", folder / "out", "--cache", folder / "cache", "--jobs", cores, "--json"]
        options += [f"--set={change}" for change in changes]
        with on_cores(cores):
            seconds, peak, output = fusionkit_command("run", preset, track, *options)
        found = json.loads(output)["fused"]
        figures = f"{seconds:.1f} s", f"{peak:.2f} GB", f"{found['eer']:.2%}", found["cllr"]
        return [" ".join([preset, *changes]), cores, *figures]

    rows = [run("classic")]
    rows += [run(preset, cores=n) for preset in ("gmm-ubm", "selective-fusion") for n in (1, 2)]
    rows += [run("selective-fusion", c) for c in ("router.clusters=3", "fuser.use=logistic")]
    table("Whole runs", ["run", "cores", "time", "peak", "EER", "Cllr"], rows)


def cold_scoring(given, folder, track, count):
    """The recipe's time is its embedding of the same files, which is nearly all that it does."""
    source, data, model = given.bench / track, folder / track, folder / "model"
    fusionkit.train(fusionkit.load_system("robust", network_settings(given.network)), source, model)
    lines = (source / "eval" / "wav.scp").read_text().splitlines(True)[:count]
    ids = [line.split()[0] for line in lines]
    data.mkdir()
    (data / "wav.scp").write_text("".join(lines))
    (data / "trials").write_text("".join(f"{a} {b}\n" for a in ids[: count // 12] for b in ids))
    environment = {"PYTHONPATH": str(given.baseline.parent), "PYTHONDONTWRITEBYTECODE": "1"}
    theirs = process(sys.executable, "-c", EMBED, data, folder, env=os.environ | environment)[0]
    options = "--out", folder / "scores.tsv", "--cache", folder / f"cache-{track}"
    ours = fusionkit_command("score", model, data, *options)[0]
    whole = sum(len(path.read_text().splitlines()) for path in source.glob("*/wav.scp"))
    name = f"{count} recordings of {track}"
    return [name, theirs, ours, f"{ours / theirs:.2f}×", f"{theirs * whole / count:.0f} s"]


def report(given, folder):
    presets(given.bench / "calls", folder)
    if given.baseline and given.network:
        rows = [cold_scoring(given, folder, *subset) for subset in (("wild", 600), ("calls", 120))]
        header = ["audio", "recipe", "ours", "time", "recipe, scaled to the track"]
        table("Cold scoring with robust", header, rows)
