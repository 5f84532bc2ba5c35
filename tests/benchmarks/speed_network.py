"""A model's speed from audio to answer, side by side with the network alone, on one core."""

import os
import resource
import shutil
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime
import soundfile
from common import arguments, table
from measuring import fusionkit_command, on_cores, process

import fusionkit

EMBED = """
import sys, pathlib, baseline
for path in baseline.audio_of(pathlib.Path(sys.argv[1])).values():
    baseline.embed(path)
"""
MINIMAL = """
import sys, kaldi_native_fbank as knf, numpy as np, onnxruntime, soundfile
settings = onnxruntime.SessionOptions()
settings.intra_op_num_threads = 1
session, vectors = onnxruntime.InferenceSession(sys.argv[1], settings), []
for path in sys.argv[2:]:
    options = knf.FbankOptions()
    options.frame_opts.dither, options.mel_opts.num_bins = 0, 80
    bank = knf.OnlineFbank(options)
    bank.accept_waveform(16000, soundfile.read(path, dtype="float32")[0].tolist())
    frames = np.array([bank.get_frame(n) for n in range(bank.num_frames_ready)])
    inputs = {session.get_inputs()[0].name: (frames - frames.mean(0))[None]}
    vectors.append(session.run(None, inputs)[0][0])
print(vectors[0] @ vectors[1] / np.prod(np.linalg.norm(vectors, axis=1)))
"""


def timed(work, repeats=1):
    """The least wall time and the least CPU time, with that of child processes."""

    def now():
        children = resource.getrusage(resource.RUSAGE_CHILDREN)
        return np.array([time.perf_counter(), children.ru_utime + children.ru_stime])

    def once():
        start = now()
        work()
        return now() - start

    return np.min([once() for _ in range(repeats)], axis=0)


def clocked(work, *arguments):
    start = time.perf_counter(), time.process_time()
    return work(*arguments), np.subtract((time.perf_counter(), time.process_time()), start)


def audio_of(folder):
    lines = (folder / "wav.scp").read_text().splitlines()
    return {id: folder / path for id, path in (line.split(maxsplit=1) for line in lines)}


def cold_scoring(given, folder, track, count):
    """Some of eval's recordings, with as many trials for each as the track has."""
    source, data = given.bench / track / "eval", folder / track
    audio, trials = audio_of(source), len((source / "trials").read_text().splitlines())
    ids = [*audio][: round(count * given.scale)]
    data.mkdir()
    (data / "wav.scp").write_text("".join(f"{id} {audio[id]}\n" for id in ids))
    known = ids[: min(trials // len(audio), len(ids) // 2)]
    (data / "trials").write_text("".join(f"{a} {b}\n" for a in known for b in ids if a != b))
    beside = {"PYTHONPATH": str(given.baseline.parent), "PYTHONDONTWRITEBYTECODE": "1"}
    theirs = timed(lambda: process(sys.executable, "-c", EMBED, data, env=os.environ | beside))
    options = "--out", folder / f"{track}.tsv", "--cache", folder / "cache", "--jobs", 1
    ours = timed(lambda: fusionkit_command("score", given.model, data, *options))
    shutil.rmtree(folder / "cache")
    return row(f"Cold `score`, {len(ids)} recordings of `{track}`", "the recipe", theirs, ours)


def ten_second_files(given, folder, count):
    paths = audio_of(given.bench / "wild" / "eval").values()
    long = (path for path in paths if soundfile.info(path).duration >= 10)
    for number, path in zip(range(count), long, strict=False):
        soundfile.write(folder / f"{number}.wav", soundfile.read(path, 160_000)[0], 16000)
    return [folder / f"{number}.wav" for number in range(count)]


def comparing(given, pair):
    theirs = timed(lambda: process(sys.executable, "-c", MINIMAL, given.network, *pair), 8)
    ours = timed(lambda: fusionkit_command("compare", given.model, *pair), 8)
    return row("`compare`, two files of 10 s", "a minimal script", theirs, ours)


def verifying(given, files):
    """Against the network as published, and against the time in the model's own sessions."""
    recognizer, real, inside = (
        fusionkit.Recognizer(given.model),
        onnxruntime.InferenceSession.run,
        [],
    )
    speaker, options = recognizer.enroll(files[0]), onnxruntime.SessionOptions()
    recognizer.verify(speaker, files[1])
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(given.network, options)
    inputs = {session.get_inputs()[0].name: np.ones((1, 998, 80), np.float32)}

    def run(*arguments):
        result, seconds = clocked(real, *arguments)
        inside.append(seconds)
        return result

    onnxruntime.InferenceSession.run = run
    ours = np.mean([clocked(recognizer.verify, speaker, file)[1] for file in files[2:]], axis=0)
    onnxruntime.InferenceSession.run = real
    published = np.median([clocked(session.run, None, inputs)[1] for _ in files], axis=0)
    return [
        row("`verify`, 10 s", "the published network alone", published, ours),
        row("`verify`, 10 s", "its own network alone", np.sum(inside, 0) / len(files[2:]), ours),
    ]


def threading(given, files):
    """`verify` with every core against one, on 10 s and on a minute."""
    sounds, rows = [soundfile.read(file, dtype="float32")[0] for file in files], []
    recognizers = [
        fusionkit.Recognizer(fusionkit.load_model(given.model, [f"extractors.network.threads={n}"]))
        for n in (1, 0)
    ]
    for count in (1, 6):
        known, *tests = (np.tile(sound, count) for sound in sounds[:8])
        times = []
        for recognizer in recognizers:
            verify = partial(recognizer.verify, recognizer.enroll((known, 16000)))
            times.append(np.median([clocked(verify, (test, 16000))[1] for test in tests], axis=0))
        rows.append(row(f"`verify`, {10 * count} s, on every core", "one core", *times))
    return rows


def batching(given):
    """The model's own graph on one batch of 3 s chunks, against the same chunks in turn."""
    recognizer = fusionkit.Recognizer(given.model)
    network = recognizer.model.system.extractors["network"]
    session = recognizer.pipeline.store.session(network)["embedder"].session
    chunks, name = np.ones((8, 300, 80), np.float32), session.get_inputs()[0].name

    def run(batches):
        return [session.run(None, {name: batch}) for batch in batches]

    times = (
        np.median([clocked(run, batches)[1] for _ in range(20)], axis=0)
        for batches in (chunks[:, None], chunks[None])
    )
    return row("The network on a batch of eight 3 s chunks", "each in turn", *times)


def row(work, reference, theirs, ours):
    ratios = [f"{ratio:.2f}×" for ratio in ours / theirs]
    return [work, reference, f"{theirs[0]:.3f} s", f"{ours[0]:.3f} s", *ratios]


def main():
    given = arguments(
        __doc__,
        model={"default": "general", "help": "a model's name or folder"},
        network={"type": Path, "required": True, "help": "CAM++, as ONNX"},
        baseline={"type": Path, "required": True, "help": "the recipe's baseline.py"},
        scale={"type": float, "default": 1.0, "help": "score this many times as much audio"},
    )
    os.environ["FUSIONKIT_NETWORK"] = str(given.network)
    with tempfile.TemporaryDirectory() as name:
        files = ten_second_files(given, folder := Path(name), 22)
        with on_cores(1):
            # This comes first, so that the network is prepared before anything is timed.
            verified = verifying(given, files)
            rows = [cold_scoring(given, folder, *part) for part in (("wild", 350), ("calls", 75))]
            rows += [comparing(given, files[:2]), *verified, batching(given)]
        rows += threading(given, files)
    header = ["work", "against", "its time", "ours", "ours ÷ its", "the same in CPU time"]
    table(f"The speed of {given.model}", header, rows)


if __name__ == "__main__":
    main()
