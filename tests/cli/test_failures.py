"""Runs that are really killed, interrupted or starved of disk, and outputs in the way."""

import os
import resource
import shutil
import signal
import subprocess
import time

import numpy as np
import psutil
import pytest
import soundfile

import fusionkit
from support import command, in_process, write


def snapshot(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("[!.]*") if p.is_file()}


def entries(cache):
    return {path: path.stat().st_ino for path in cache.glob("??/*.state")}


@pytest.mark.parametrize("sent", [signal.SIGKILL, signal.SIGINT])
def test_a_stopped_run_leaves_earlier_results_whole_and_resumes(
    system_file, corpus, results, tmp_path, sent
):
    out, cache = shutil.copytree(results, tmp_path / "out"), tmp_path / "cache"
    arguments = ["run", system_file, corpus, "--out", out, "--cache", cache]
    process = subprocess.Popen(
        command(*arguments),
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    )
    while len(entries(cache)) < 400 and process.poll() is None:
        time.sleep(0.02)
    os.killpg(process.pid, sent)
    assert "Traceback" not in process.communicate()[1] and process.returncode
    assert snapshot(out) == snapshot(results)
    finished = entries(cache)
    assert in_process(*arguments, "--jobs", 1).returncode == 0
    assert finished.items() <= entries(cache).items()
    assert (out / "scores.tsv").read_bytes() == (results / "scores.tsv").read_bytes()


def test_a_kill_at_any_step_of_saving_leaves_the_old_model_or_the_new(model, results, tmp_path):
    import attrs

    new = attrs.evolve(model, validation={}, stored_id="new")
    seen = set()
    for step in range(20):
        folder = shutil.copytree(results / "model", tmp_path / str(step))
        if not (child := os.fork()):
            countdown = iter(range(step, -1, -1))
            os.fsync = lambda _, left=countdown: next(left) or os.kill(os.getpid(), signal.SIGKILL)
            fusionkit.save_model(new, folder)
            os._exit(0)
        os.waitpid(child, 0)
        seen.add(fusionkit.load_model(folder).id)
    assert seen == {model.id, "new"}


def test_a_full_disk_gives_a_message_and_loses_nothing(system_file, corpus, results, tmp_path):
    def no_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000))

    out, audio = shutil.copytree(results, tmp_path / "out"), corpus / "eval" / "voice30-0.wav"
    fusionkit.Speakers(out / "model", out / "speakers").enroll("a", audio)
    before = snapshot(out)
    for arguments in (
        ["train", system_file, corpus, "--out", out / "model", "--jobs", 1],
        ["score", out / "model", corpus / "eval", "--out", out / "scores.tsv", "--jobs", 1],
        [
            "enroll",
            out / "model",
            "a",
            audio.with_stem("voice30-1"),
            "--speakers",
            out / "speakers",
        ],
    ):
        done = in_process(*arguments, preexec_fn=no_room)
        assert (
            done.returncode == 1
            and "Cannot write" in done.stderr
            and "Traceback" not in done.stderr
        )
    assert snapshot(out) == before and not list(out.rglob("*.partial"))


def test_two_runs_share_a_cache(system_file, corpus, results, tmp_path):
    running = [
        subprocess.Popen(
            command(
                "train",
                system_file,
                corpus,
                "--out",
                tmp_path / name,
                "--cache",
                tmp_path / "c",
                "--jobs",
                1,
            )
        )
        for name in "ab"
    ]
    assert [process.wait() for process in running] == [0, 0]
    assert snapshot(tmp_path / "a") == snapshot(tmp_path / "b") == snapshot(results / "model")


def test_out_never_replaces_an_input_or_a_foreign_file(
    cli, system_file, own_corpus, results, tmp_path
):
    mine, audio = (
        write(tmp_path / "mine" / "scores.tsv", "my own work"),
        own_corpus / "eval" / "voice30-0.wav",
    )
    scores, key = shutil.copy(results / "scores.tsv", tmp_path), own_corpus / "eval" / "trials"
    cli("fuse", "train", scores, "--key", key, "--out", tmp_path / "f")
    before = snapshot(tmp_path)
    for arguments in (
        ["run", system_file, own_corpus, "--out", mine.parent],
        ["run", system_file, own_corpus, "--out", mine],
        ["train", system_file, own_corpus, "--out", own_corpus],
        ["score", results / "model", own_corpus / "eval", "--out", key],
        ["search", system_file, own_corpus, "--out", mine],
        ["evaluate", scores, "--key", key, "--report", mine],
        ["fuse", "apply", tmp_path / "f", scores, "--out", scores],
        ["compare", results / "model", audio, audio, "--report", audio],
        ["degrade", audio, "--out", audio, "--use", "room"],
        ["degrade", audio, "--out", audio.with_stem("voice30-1"), "--use", "room"],
        ["degrade", audio.parent, "--out", mine.parent, "--use", "room"],
    ):
        assert cli(*arguments, fails=True).err.startswith("Error: ")
    assert snapshot(tmp_path) == before


def test_a_two_hour_recording_scores_in_bounded_memory(results, corpus, tmp_path):
    audio = corpus / "eval" / "voice30-0.wav"
    samples = soundfile.read(audio, dtype="int16")[0][:56000]
    with soundfile.SoundFile(tmp_path / "long.wav", "w", 8000, 1) as file:
        for _ in range(2 * 3600 // 7):
            file.write(samples)
    process, peak = (
        psutil.Popen(
            command("compare", results / "model", audio, tmp_path / "long.wav"),
            stdout=subprocess.PIPE,
        ),
        0,
    )
    while process.poll() is None:
        peak = np.maximum(peak, process.memory_info().rss)
        time.sleep(0.02)
    assert b"Decision: target" in process.stdout.read()
    assert peak < 1.2e9


def test_input_past_a_limit_is_refused_under_a_cap_on_memory_and_time(results, tmp_path):
    def capped():
        resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))
        resource.setrlimit(resource.RLIMIT_CPU, (20, 20))

    def sparse(path, start=b""):
        with path.open("wb") as file:
            file.write(start)
            file.truncate(5 << 30)
        return path

    model = shutil.copytree(results / "model", tmp_path / "model")
    sparse(next(model.glob("*.npz")))
    for arguments in (
        ["evaluate", sparse(tmp_path / "scores", b"a b 0.5 target\n")],
        ["check", sparse(tmp_path / "system.toml")],
        ["score", model, tmp_path, "--out", tmp_path / "s.tsv"],
    ):
        done = in_process(
            *arguments, preexec_fn=capped, env=os.environ | {"OPENBLAS_NUM_THREADS": "1"}
        )
        assert done.returncode == 1 and ("limit" in done.stderr or "256 kB" in done.stderr)
