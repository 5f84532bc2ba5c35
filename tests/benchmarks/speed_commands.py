"""Times every command and its Python call, on synthetic input of two sizes. It needs no data."""

import os
import shutil
import sys
from contextlib import chdir
from pathlib import Path
from unittest.mock import patch

import numpy as np
import soundfile
from common import table
from measuring import best_of, fusionkit_command, process

import fusionkit
from fusionkit.synthetic import synthesise, write_corpus

GROUP = 16
CALL = """import time, fusionkit.api, fusionkit as f
start = time.perf_counter()
{}
print(time.perf_counter() - start)"""
# Each command and its call. OUT is a new name.
WORK = {
    "check classic corpus": "f.check('classic', 'corpus')",
    "run classic corpus --out OUT": "f.run('classic', 'corpus', 'OUT')",
    "train classic corpus --out OUT": "f.train('classic', 'corpus', 'OUT')",
    "search gmm-ubm corpus --out OUT --max-clusters 2": (
        "f.search('gmm-ubm', 'corpus', 'OUT', most_clusters=2)"
    ),
    "cache info": "f.Cache().info()",
    "cache clear": "f.Cache('copy').clear()",
    "score model corpus/eval --out OUT": "f.score('model', 'corpus/eval', 'OUT')",
    "prepare audio --out OUT": "f.prepare('audio', 'OUT')",
    "degrade corpus/eval --out OUT --use room": "f.degrade('corpus/eval', 'OUT', ['room'])",
    "evaluate a b --key key --report OUT": "f.evaluate(['a', 'b'], 'key', report='OUT')",
    "fuse train a b --key key --out OUT": "f.train_fusion(['a', 'b'], 'key', 'OUT')",
    "fuse apply fusion a b --out OUT": "f.apply_fusion('fusion', ['a', 'b'], 'OUT')",
    "adapt model corpus/eval --out OUT": "f.adapt('model', 'corpus/eval', 'OUT')",
    "embed model corpus/eval --out OUT.npz": "f.embed('model', 'corpus/eval', 'OUT.npz')",
    "cosine v.npz --trials key --out OUT": "f.score_by_cosine('v.npz', 'key', 'OUT')",
    "diarize general x.wav --out OUT.rttm": "f.diarize('general', 'x.wav', 'OUT.rttm')",
    "compare model x.wav y.wav": "f.compare('model', 'x.wav', 'y.wav')",
    "quality model x.wav": "f.measure_quality('model', ['x.wav'])",
    "enroll model OUT x.wav --speakers store": (
        "f.Speakers('model', 'store').enroll('OUT', 'x.wav')"
    ),
    "verify model 0 y.wav --speakers store": "f.Speakers('model', 'store').verify('0', 'y.wav')",
    "identify model y.wav --speakers store": "f.Speakers('model', 'store').identify('y.wav')",
    "speakers rebuild model --speakers store": "f.Speakers('model', 'store').rebuild()",
    "speakers list --speakers store": "f.list_speakers('store')",
    "speakers remove-recording model 3 x.wav --speakers store": (
        "f.Speakers('model', 'store').remove_recording('4', 'x.wav')"
    ),
    "speakers remove 1 --speakers store": "f.remove_speaker('store', '2')",
}
SIZELESS = {
    "demo --out OUT": "f.demo('OUT')",
    "plugins": "f.list_plugins()",
    "new-plugin OUT": "f.new_plugin('OUT')",
}
FROM_AN_EMPTY_CACHE = ("check", "run", "search", "score", "demo")


def name_of(command):
    words = command.split()
    return " ".join(words[: 2 if words[0] in ("fuse", "speakers", "cache") else 1])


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
    ids = [*(f"m{n}" for n in range(100)), *(f"t{n}" for n in range(1000 * scale))]
    np.savez("v.npz", **dict(zip(ids, rng.normal(size=(len(ids), 192)), strict=True)))
    fusionkit.train_fusion(["a", "b"], "key", "fusion")


def fill_store(count):
    (speakers := fusionkit.Speakers("model", "store")).enroll("0", "x.wav")
    model, attributes = speakers.recognizer.scorers.id, speakers.recognizer.pipeline.attributes
    with speakers.folder.locked(), speakers.folder.writing() as database:
        [entry] = database.recordings(first := database.require("0"))
        [(_, enrolment, _)] = database.enrolments([database.enrolment_number("0")], attributes)
        for number in range(1, count):
            speaker = database.add_speaker(str(number))
            database.add_recording(speaker, entry, database.content(first, entry.id))
            database.set_enrolment(speaker, model, enrolment, attributes, None)


def timed(command, call):
    name = name_of(command)

    def prepared(text, prefix):
        if name in FROM_AN_EMPTY_CACHE:
            shutil.rmtree("cache", ignore_errors=True)
        return text.replace("OUT", f"{prefix}-{name.replace(' ', '-')}")

    if name == "cache clear":
        shutil.copytree("cache", "copy")
    seconds, peak, _ = fusionkit_command(*prepared(command, "command").split())
    _, call_peak, printed = process(sys.executable, "-c", CALL.format(prepared(call, "call")))
    return [f"{seconds:.1f} s, {peak:.2f} GB", f"{float(printed):.1f} s, {call_peak:.2f} GB"]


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


def report(given, folder):
    rows = {}
    for scale in (1, 10):
        (here := folder / str(scale)).mkdir()
        with chdir(here), patch.dict(os.environ, FUSIONKIT_CACHE="cache"):
            make_inputs(scale)
            for command, call in (WORK | SIZELESS if scale == 1 else WORK).items():
                rows.setdefault(name := name_of(command), [name]).extend(timed(command, call))
                if name == "run":
                    shutil.copytree("command-run/model", "model")
                    fill_store(1000 * scale)
            if scale == 1:
                start_up()
    header = ["", "command", "call", "command, 10×", "call, 10×"]
    table("Commands", header, [[*row, "", ""][:5] for row in rows.values()])
