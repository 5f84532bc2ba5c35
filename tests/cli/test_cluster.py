"""A real Dask scheduler and two worker processes, on loopback."""

import os
import subprocess
import sys
import time

import pytest

from support import command, in_process, write

distributed = pytest.importorskip("distributed")


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dask")
    dask, local = (
        [sys.executable, "-m", "dask"],
        ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard"],
    )
    options = {"cwd": folder, "stderr": subprocess.DEVNULL}
    local += ["--scheduler-file", folder / "scheduler.json"]
    processes = [subprocess.Popen([*dask, "scheduler", "--port", "0", *local], **options)]
    processes += [
        subprocess.Popen([*dask, "worker", "--nthreads", "1", "--no-nanny", *local], **options)
        for _ in range(2)
    ]
    try:
        with distributed.Client(
            scheduler_file=str(folder / "scheduler.json"), timeout=60, set_as_default=False
        ) as client:
            client.wait_for_workers(2, 60)
            yield client, processes[1:]
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_a_worker_that_lacks_a_plugin_gets_a_clear_error(cluster, corpus, tmp_path):
    import fusionkit

    package = fusionkit.new_plugin("only-here", tmp_path)
    write(package / "src" / "x-1.dist-info" / "METADATA", "Name: x\nVersion: 1\n")
    write(package / "src" / "x-1.dist-info" / "entry_points.txt", "[fusionkit]\nx = only_here\n")
    system = write(tmp_path / "s.toml", '[classifiers.a]\nuse = "only-here"')
    done = in_process(
        "train",
        system,
        corpus,
        "--out",
        tmp_path / "m",
        "--cluster",
        cluster[0].scheduler.address,
        env=os.environ | {"PYTHONPATH": str(package / "src")},
    )
    assert (
        "A worker lacks the classifier 'only-here'" in done.stderr
        and "Traceback" not in done.stderr
    )


def test_scores_equal_a_local_run_although_a_worker_is_killed(
    cluster, system_file, corpus, results, tmp_path
):
    (client, workers), cache = cluster, tmp_path / "cache"
    run = subprocess.Popen(
        command(
            "run",
            system_file,
            corpus,
            "--out",
            tmp_path / "out",
            "--cache",
            cache,
            "--cluster",
            client.scheduler.address,
        )
    )
    while len(list(cache.glob("??/*.state"))) < 400 and run.poll() is None:
        time.sleep(0.02)
    assert all(client.run(lambda dask_worker: dask_worker.state.executed_count).values())
    assert run.poll() is None
    workers[0].kill()
    assert run.wait(120) == 0
    assert (tmp_path / "out" / "scores.tsv").read_bytes() == (results / "scores.tsv").read_bytes()


def test_state_does_not_travel_with_tasks(model, tmp_path):
    import fusionkit
    from fusionkit.core.state import leaves
    from fusionkit.recognition.pipeline import Pipeline
    from fusionkit.runtime.engine import _packed

    with fusionkit.Workspace(cache=tmp_path, jobs=2).open() as engine:
        store = engine.store.with_states(model.scorers.extractors)
        _, task = _packed(Pipeline.of(model.scorers, store).score, [])
    arrays = [array for state in model.scorers.states.values() for _, array in leaves(state)]
    assert len(task) < sum(array.nbytes for array in arrays) / 5
    assert not [a for a in arrays if a.nbytes > 100 and a.tobytes()[:100] in task]
