"""`evaluate` on two million trials from shuffled files, beside pandas and llreval.

python tests/benchmarks/speed_scores.py [--peer PYTHON_WITH_PANDAS_AND_LLREVAL]
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

PEER = """
import json, sys, pandas
from llreval.quick_eval import scoreslabels_2_eer_cllr_mincllr as figures
read = lambda path, last: pandas.read_csv(path, sep=" ", names=["model", "test", last])
both = read(sys.argv[2], "label").merge(read(sys.argv[1], "score"), on=["model", "test"])
found = figures(both.score.to_numpy(), (both.label == "target").to_numpy().astype(int))
print(json.dumps(dict(zip(["eer", "cllr", "min_cllr"], found))))
"""
TRIALS = 2_000_000


def lists(rng):
    """Each list's name, the pattern of its ids, and its trials."""
    yield (
        "1,000 models against 2,000 tests",
        "recording-{}",
        np.indices((1000, 2000)).reshape(2, -1),
    )
    pairs = np.divmod(rng.choice(150_000**2, TRIALS, replace=False), 150_000)
    yield "Pairs among 150,000 files", "id10270/5r0dWxy17C8/{}.wav", pairs


def write_trials(folder, pattern, pairs, rng):
    labels = pairs[0] % 100 == pairs[1] % 100
    scores = rng.normal(np.where(labels, 4.5, -4.5), 3).round(5)
    table = pl.DataFrame({"m": pairs[0], "t": pairs[1], "scores": scores, "key": labels})
    table = table.with_columns(
        m=pl.format(pattern, "m"),
        t=pl.format(pattern, "t"),
        key=pl.when("key").then(pl.lit("target")).otherwise(pl.lit("nontarget")),
    )
    for name in ("scores", "key"):
        shuffled = table.select("m", "t", name)[rng.permutation(TRIALS)]
        shuffled.write_csv(folder / name, separator=" ", include_header=False)


def timed(command):
    """Wall seconds and CPU seconds, and the figures that it printed."""
    before, start = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]), time.perf_counter()
    output = subprocess.run(command, capture_output=True, check=True).stdout
    cpu = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
    return (time.perf_counter() - start, cpu), json.loads(output)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", default=sys.executable, help="a Python with pandas and llreval")
    parser.add_argument("--repeats", type=int, default=3)
    given, rng = parser.parse_args(), np.random.default_rng(0)
    print("| list | seconds | pandas and llreval | fusionkit | speed |\n" + "| --- " * 5 + "|")
    for name, pattern, pairs in lists(rng):
        with tempfile.TemporaryDirectory() as folder:
            write_trials(Path(folder), pattern, pairs, rng)
            scores, key = Path(folder, "scores"), Path(folder, "key")
            peer = [given.peer, "-c", PEER, scores, key]
            own = [sys.executable, "-m", "fusionkit", "evaluate", scores, "--key", key, "--json"]
            runs = [(timed(peer), timed(own)) for _ in range(given.repeats)]
        (_, expected), (_, found) = runs[0]
        np.testing.assert_allclose([found[n] for n in expected], [*expected.values()], atol=1e-6)
        best = np.min([[seconds for seconds, _ in run] for run in runs], axis=0)
        for kind, (theirs, ours) in zip(("wall", "CPU"), best.T, strict=True):
            print(f"| {name} | {kind} | {theirs:.2f} | {ours:.2f} | {theirs / ours:.1f}× |")


if __name__ == "__main__":
    main()
