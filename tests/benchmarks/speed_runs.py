"""Cold and warm runs on `calls`, each from an empty cache."""

import json
import shutil

from common import table
from measuring import fusionkit_command, on_cores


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


def report(given, folder):
    presets(given.bench / "calls", folder)
