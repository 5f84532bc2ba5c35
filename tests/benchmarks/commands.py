"""Times every command and its Python call, on synthetic input of two sizes. It needs no data."""

import os
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import soundfile
from common import table
from measuring import best_of, fusionkit_command, process

import fusionkit
from fusionkit.formats.speaker_files import SpeakerFiles
from fusionkit.workflows.synthetic import synthesise, write_corpus

GROUP = 16
CALL = """import time, fusionkit.api, fusionkit as f
start = time.perf_counter()
{}
print(time.perf_counter() - start)"""
# The name, the command, the call, and whether the cache starts empty. OUT is a new path.
WORK = [
    ("check", "check classic corpus", "f.check('classic', 'corpus')", True),
    ("run, cold", "run classic corpus --out OUT", "f.run('classic', 'corpus', 'OUT')", True),
    ("train, warm", "train classic corpus --out OUT", "f.train('classic', 'corpus', 'OUT')", False),
    (
        "search, cold",
        "search gmm-ubm corpus --out OUT --max-clusters 2",
        "f.search('gmm-ubm', 'corpus', 'OUT', most_clusters=2)",
        True,
    ),
    (
        "score, cold",
        "score model corpus/eval --out OUT",
        "f.score('model', 'corpus/eval', 'OUT')",
        True,
    ),
    ("prepare", "prepare audio --out OUT", "f.prepare('audio', 'OUT')", False),
    (
        "degrade",
        "degrade corpus/eval --out OUT --use room",
        "f.degrade('corpus/eval', 'OUT', ['room'])",
        False,
    ),
    (
        "evaluate",
        "evaluate a b --key key --report OUT",
        "f.evaluate(['a', 'b'], 'key', report='OUT')",
        False,
    ),
    (
        "fuse train",
        "fuse train a b --key key --out OUT",
        "f.train_fusion(['a', 'b'], 'key', 'OUT')",
        False,
    ),
    (
        "fuse apply",
        "fuse apply fusion a b --out OUT",
        "f.apply_fusion('fusion', ['a', 'b'], 'OUT')",
        False,
    ),
    ("compare", "compare model x.wav y.wav", "f.compare('model', 'x.wav', 'y.wav')", False),
    ("quality", "quality model x.wav", "f.measure_quality('model', ['x.wav'])", False),
    (
        "enroll",
        "enroll model OUT x.wav --speakers store",
        "f.Speakers('model', 'store').enroll('OUT', 'x.wav')",
        False,
    ),
    (
        "verify",
        "verify model 0 y.wav --speakers store",
        "f.Speakers('model', 'store').verify('0', 'y.wav')",
        False,
    ),
    (
        "identify",
        "identify model y.wav --speakers store",
        "f.Speakers('model', 'store').identify('y.wav')",
        False,
    ),
    ("speakers list", "speakers list --speakers store", "f.list_speakers('store')", False),
]
SIZELESS = [
    ("demo", "demo --out OUT", "f.demo('OUT')", True),
    ("plugins", "plugins", "f.list_plugins()", False),
    ("new-plugin", "new-plugin OUT", "f.new_plugin('OUT')", False),
    ("cache info", "cache info", "None", False),
]


def make_inputs(scale):
    """At scale 1: 208 recordings, 100,000 scores, 10 s files and 1,000 enrolled speakers."""
    write_corpus(Path("corpus"), speakers=(GROUP * scale,) * 3, takes=5)
    for path in Path("corpus").glob("*/trials"):
        lines = path.read_text().splitlines(True)
        groups = [{int(id[5:].split("-")[0]) // GROUP for id in line.split()[:2]} for line in lines]
        path.write_text(
            "".join(line for line, own in zip(lines, groups, strict=True) if len(own) == 1)
        )
    for path in Path("corpus").glob("*/*.wav"):
        (folder := Path("audio", path.stem.split("-")[0])).mkdir(parents=True, exist_ok=True)
        os.link(path, folder / path.name)
    for name, take in (("x.wav", 0), ("y.wav", 3)):
        soundfile.write(name, synthesise(999, take, 10 * scale)[0], 8000)
    rng = np.random.default_rng(0)
    models, tests = np.indices((100, 1000 * scale)).reshape(2, -1)
    labels = models == tests % 100
    columns = {name: rng.normal(3 * labels).round(4) for name in "ab"} | {
        "key": np.where(labels, "target", "nontarget")
    }
    for name, values in columns.items():
        Path(name).write_text("".join(map("m{} t{} {}\n".format, models, tests, values)))
    fusionkit.train_fusion(["a", "b"], "key", "fusion")


def fill_store(count):
    fusionkit.Speakers("model", "store").enroll("0", "x.wav")
    files = SpeakerFiles(Path("store"))
    speaker = files.read("0")
    for number in range(1, count):
        files.write(str(number), {**speaker, "name": str(number)})


def timed(number, command, call, cold):
    cells = []
    for out, run in ((f"c{number}", fusionkit_command), (f"p{number}", None)):
        if cold:
            shutil.rmtree("cache", ignore_errors=True)
        if run:
            seconds, peak, _ = run(*command.replace("OUT", out).split())
            cells += [f"{seconds:.1f} s", f"{peak:.2f} GB"]
        else:
            printed = process(sys.executable, "-c", CALL.format(call.replace("OUT", out)))[2]
            cells.append(f"{float(printed):.1f} s")
    return cells


def start_up():
    def seconds(*command):
        return best_of(lambda: process(sys.executable, *command), 5)

    bare = "import typer\ndef main(name: str): ...\ntyper.run(main)"
    pairs = {
        "`--help`, and a bare typer program": (["--help"], bare),
        "`compare`, and importing numpy, scipy.signal and typer": (
            ["compare", "model", "x.wav", "y.wav"],
            "import numpy, scipy.signal, typer",
        ),
    }
    times = {
        name: (seconds("-m", "fusionkit", *ours), seconds("-c", code, "--help"))
        for name, (ours, code) in pairs.items()
    }
    table(
        "Start-up",
        ["", "ours", "reference", "ratio"],
        [[name, a, b, f"{a / b:.1f}×"] for name, (a, b) in times.items()],
    )


def main():
    rows = {name: [name] for name, *_ in WORK + SIZELESS}
    os.environ["FUSIONKIT_CACHE"] = "cache"
    for scale in (1, 10):
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            make_inputs(scale)
            for number, (name, *work) in enumerate(WORK + SIZELESS * (scale == 1)):
                rows[name] += timed(number, *work)
                print(*rows[name], file=sys.stderr)
                if name == "run, cold":
                    shutil.copytree(f"c{number}/model", "model")
                    fill_store(1000 * scale)
            if scale == 1:
                start_up()
            os.chdir(Path(folder).parent)
    header = ["", "command", "peak", "call", "command, 10×", "peak", "call"]
    table("Commands", header, [(row + [""] * 3)[:7] for row in rows.values()])


if __name__ == "__main__":
    main()
