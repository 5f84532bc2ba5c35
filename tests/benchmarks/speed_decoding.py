"""CPU time to read a whole file, and 5 s near the end of a long one, against libsndfile."""

import argparse
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import soundfile

from fusionkit import recording_of
from fusionkit.synthetic import synthesise

RATE = 8000


def milliseconds(work, repeats=5):
    work()
    start = time.process_time()
    for _ in range(repeats):
        work()
    return f"{1000 * (time.process_time() - start) / repeats:.1f}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=int, default=30, help="of the long file")
    seconds = 60 * parser.parse_args().minutes
    voice = np.resize(synthesise(0, 0, 20)[0], 20 * RATE)
    print("| Format | 20 s file, ms | libsndfile | Segment, ms | libsndfile |")
    print("| --- " * 5 + "|")
    with tempfile.TemporaryDirectory() as folder:
        for ending in ("wav", "flac", "ogg", "mp3"):
            short, long = Path(folder, f"short.{ending}"), Path(folder, f"long.{ending}")
            soundfile.write(short, voice, RATE)
            with soundfile.SoundFile(long, "w", RATE, 1) as file:
                for _ in range(seconds // 20):
                    file.write(voice)
            segment = recording_of(long, spans=[(seconds - 15, seconds - 10)])
            jobs = [
                partial(recording_of(short).audio.read, None),
                partial(soundfile.read, short, dtype="float32"),
                partial(segment.audio.read, None),
                partial(soundfile.read, long, 5 * RATE, (seconds - 15) * RATE, dtype="float32"),
            ]
            print("|", " | ".join([ending, *map(milliseconds, jobs)]), "|")
