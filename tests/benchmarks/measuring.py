"""Wall time and peak memory."""

import contextlib
import sys
import tempfile
import time

import psutil


def best_of(work, repeats=3):
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


@contextlib.contextmanager
def on_cores(count):
    """Processes started meanwhile get only this many cores, for their threads too."""
    cores = psutil.Process().cpu_affinity()
    psutil.Process().cpu_affinity(cores[:count])
    try:
        yield
    finally:
        psutil.Process().cpu_affinity(cores)


def process(*command, **options):
    """Seconds, the peak resident gigabytes of it and its children together, and its output."""
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        start, peak = time.perf_counter(), 0
        child = psutil.Popen([*map(str, command)], stdout=output, stderr=errors, **options)
        while child.poll() is None:
            with contextlib.suppress(psutil.Error):
                family = [child, *child.children(recursive=True)]
                peak = max(peak, sum(member.memory_info().rss for member in family))
            # Looking takes milliseconds from the work that is being timed.
            with contextlib.suppress(psutil.TimeoutExpired):
                child.wait(min(0.01 + (time.perf_counter() - start) / 20, 1))
        seconds = time.perf_counter() - start
        output.seek(0)
        errors.seek(0)
        if child.returncode:
            raise RuntimeError(f"{command} failed: {errors.read()}")
        return seconds, peak / 1e9, output.read()


def fusionkit_command(*arguments, **options):
    return process(sys.executable, "-m", "fusionkit", *arguments, **options)
