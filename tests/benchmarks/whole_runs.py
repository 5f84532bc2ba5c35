"""Cold and warm runs on `calls`, beside the public recipe's script, each from an empty cache."""

import json
import os
import runpy
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
from common import arguments, table
from measuring import best_of, fusionkit_command, process
from robust import network_settings

import fusionkit


def presets(track, folder):
    def run(preset, *options, cold=True):
        if cold:
            shutil.rmtree(folder / "cache", ignore_errors=True)
        seconds, peak, output = fusionkit_command(
            "run",
            preset,
            track,
            "--out",
            folder / "out",
            "--cache",
            folder / "cache",
            "--json",
            *options,
        )
        found = json.loads(output)["fused"]
        name = " ".join([preset, *options, "" if cold else "(warm)"])
        return [
            name,
            f"{seconds:.1f} s",
            f"{peak:.2f} GB",
            f"{found['eer']:.2%}",
            found["cllr"],
            found["min_cllr"],
        ]

    rows = [run("gmm-ubm"), run("gmm-ubm", "--jobs", "1"), run("classic"), run("selective-fusion")]
    rows += [
        run("selective-fusion", "--set", change, cold=False)
        for change in ("router.clusters=3", "fuser.use=logistic")
    ]
    table("Whole runs", ["run", "time", "peak", "EER", "Cllr", "minCllr"], rows)


def cold_scoring(given, folder):
    """The recipe's time is its embedding of the same files, which is nearly all that it does."""
    embed = "import sys, pathlib, baseline; baseline.embeddings(*map(pathlib.Path, sys.argv[1:]))"
    environment, rows = (
        os.environ | {"PYTHONPATH": str(given.baseline.parent), "PYTHONDONTWRITEBYTECODE": "1"},
        [],
    )
    for track, count in (("wild", 600), ("calls", 120)):
        source, data = given.bench / track, folder / track
        fusionkit.train(
            fusionkit.load_system("robust", network_settings(given.network)),
            source,
            folder / "model",
        )
        lines = (source / "eval" / "wav.scp").read_text().splitlines(True)
        ids = [line.split()[0] for line in lines[:count]]
        data.mkdir()
        (data / "wav.scp").write_text("".join(lines[:count]))
        (data / "trials").write_text("".join(f"{a} {b}\n" for a in ids[: count // 12] for b in ids))
        theirs = process(sys.executable, "-c", embed, data, folder, env=environment)[0]
        ours = fusionkit_command(
            "score",
            folder / "model",
            data,
            "--out",
            folder / "s.tsv",
            "--cache",
            folder / f"cache-{track}",
        )[0]
        rows.append(
            [
                f"{count} recordings of {track}",
                theirs,
                ours,
                f"{ours / theirs:.2f}×",
                f"{theirs * recordings(source) / count:.0f} s" * (track == "calls"),
            ]
        )
    table(
        "Cold scoring with robust",
        ["audio", "recipe", "ours", "time", "recipe's whole track"],
        rows,
    )


def recordings(track):
    return sum(len(path.read_text().splitlines()) for path in track.glob("*/wav.scp"))


def million_trials(given, folder):
    rng, audio = (
        np.random.default_rng(0),
        (given.bench / "wild" / "eval" / "wav.scp").read_text().split()[1],
    )
    corpus, voices = folder / "vectors", rng.normal(size=(400, 192))
    for number, (part, count) in enumerate({"background": 1000, "dev": 300, "eval": 2000}.items()):
        (corpus / part).mkdir(parents=True)
        speaker = {f"{part}{n}": 100 * number + n % 100 for n in range(count)}
        vectors = {
            id: (voices[s] + rng.normal(0, 2, 192)).astype(np.float32) for id, s in speaker.items()
        }
        np.savez(corpus / part / "xvector.npz", **vectors)
        ids = list(speaker)
        pairs = ((a, b) for a in ids[: count // 2] for b in ids[count // 2 :])
        (corpus / part / "utt2spk").write_text("".join(f"{id} s{s}\n" for id, s in speaker.items()))
        (corpus / part / "trials").write_text(
            "".join(f"{a} {b} {'non' * (speaker[a] != speaker[b])}target\n" for a, b in pairs)
        )
    level = {"use": "normalised", "inner": {"use": "cosine", "vectors": "precomputed"}}
    workspace = fusionkit.Workspace(cache=None, jobs=1)
    model = fusionkit.train({"classifiers": {"x": level}}, corpus, workspace=workspace)
    ours = best_of(lambda: fusionkit.score(model, corpus / "eval", workspace=workspace), 2)
    (corpus / "eval" / "wav.scp").write_text("".join(f"{id} {audio}\n" for id in ids))
    (corpus / "eval" / "enroll").touch()
    systems = runpy.run_path(str(given.baseline))["systems"]
    theirs = best_of(lambda: systems(corpus / "eval", vectors, 0, voices), 2)
    table(
        "A million trials from embeddings",
        ["recipe's numpy", "ours", "time"],
        [[theirs, ours, f"{ours / theirs:.2f}×"]],
    )


if __name__ == "__main__":
    path = {"type": Path, "required": True}
    given = arguments(
        __doc__, network=path, baseline=path | {"help": "the public recipe's baseline.py"}
    )
    with tempfile.TemporaryDirectory() as name:
        million_trials(given, Path(name))
        cold_scoring(given, Path(name))
        presets(given.bench / "calls", Path(name))
