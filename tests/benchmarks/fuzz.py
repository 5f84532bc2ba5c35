"""Mutates valid inputs for some minutes, and stops at any error but a message for the user."""

import argparse
import contextlib
import io
import logging
import random
import struct
import tempfile
import time
from pathlib import Path

import numpy as np
import soundfile

from fusionkit import FusionkitError, load_system, read_data, recording_of
from fusionkit.core.registry import Registry
from fusionkit.formats.kaldi.vectors import read_vectors
from fusionkit.formats.scores.joining import read_scores
from fusionkit.formats.scores.side_tables import read_conditions, with_quality

PIECES = [
    *(bytes([b]) for b in b' \n\r\t,;"\0\xff[]|:=-.01a#'),
    b"nan",
    b"1e999",
    b"target",
    b"model",
    b"\xef\xbb\xbf",
    b"9" * 30,
]
SCORES = b"a x 1.5 target\nb x -2 nontarget\na y 0.25 nontarget\n"
FOLDER = {
    "wav.scp": b"f1 a.wav\nf2 sph2pipe -f wav -p -c 2 a.wav |\n",
    "segments": b"u1 f1 0 1.5\nu2 f2 2 -1 0\n",
    "utt2spk": b"u1 s\nu2 t\n",
    "text": b"u1 well, yes\n",
    "ctm": b";; note\nf2 B 2.5 0.2 no 0.9\n",
    "reco2file_and_channel": b"f2 f2 B\n",
    "enroll": b"modelid segmentid side\nm u1 a\n",
    "trials": b"m u2 nontarget\nm u1 target\n",
}
TURNS = [
    b"SPEAKER a 1 0.5 1 <NA> <NA> A <NA> <NA>\nSPEAKER b 1 2 1 <NA> <NA> B <NA> <NA>\n",
    b"0.5\t1.5\tA\n\\\t10\t20\n2\t3\tB\n",
    b'File type = "ooTextFile"\nObject class = "TextGrid"\n\n0\n2\n<exists>\n1\n'
    b'"IntervalTier"\n"who"\n0\n2\n2\n0\n1\n"A"\n1\n2\n"B"\n',
]


def mutated(data, rng):
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 2, 3, 8])):
        start, source = (
            rng.randrange(min(len(data), rng.choice([200, len(data)])) + 1),
            rng.randrange(len(data) + 1),
        )
        insert = rng.choice([b"", rng.choice(PIECES), data[source : source + rng.randrange(20)]])
        data[start : start + rng.choice([0, 0, 1, 1, 4, 15])] = insert
    return bytes(data)


def side_table(path):
    path.with_name("scores").write_bytes(SCORES)
    found = read_scores([path.with_name("scores")])
    with contextlib.suppress(FusionkitError):
        read_conditions(path, found.listed, None)
    with_quality(found.trials, found.listed, path)


def audio_files():
    samples = np.sin(np.arange(12000) ** 1.2)[:, None] * [0.1, 0.05]
    for form in ("WAV", "FLAC", "OGG", "MP3", "NIST", "AIFF", "CAF", "AU"):
        soundfile.write(buffer := io.BytesIO(), samples, 8000, format=form)
        yield "audio", buffer.getvalue()


def audio(path):
    for spans in (None, "1.1-1.4"):
        recording_of(path, spans=spans).waveform()


def turns(path):
    recording_of(path.with_name("a.wav"), turns=path, label="A")


def targets():
    registry = Registry()
    ark = (
        b"a \0BFV \4"
        + struct.pack("<i2f", 2, 1, 2)
        + b"b \0BDM \4\1\0\0\0\4"
        + struct.pack("<i2d", 2, 3, 4)
        + b"c  [ 1 2 ]\n"
    )
    layouts = [
        SCORES,
        b'Title;;\nmodel;test;llr\n"a";x;1,5\nb;x;2\n',
        b",x,y\na,1,2.5\nb,3,4\n",
        b"0.5 target\n0.1 nontarget\n",
    ]
    tables = [
        b"recording,snr,place\nx,1.5,car\ny,2,desk\n",
        b"model\ttest\tsnr\na\tx\t1\nb\tx\t2\n",
    ]
    presets = [path.read_bytes() for path in registry.presets.values()]
    return {
        "ark": (read_vectors, [("x.ark", ark)]),
        "audio": (audio, list(audio_files())),
        "turns": (turns, [("turns", text) for text in TURNS]),
        "lists": (lambda path: read_data(path.parent), list(FOLDER.items())),
        "scores": (lambda path: read_scores([path]), [("s", layout) for layout in layouts]),
        "tables": (side_table, [("t", text) for text in tables]),
        "toml": (
            lambda path: load_system(path, (), registry),
            [("s.toml", text) for text in presets],
        ),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parsers", nargs="+", choices=list(known := targets()))
    parser.add_argument("--minutes", type=float, default=2, help="for each")
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    logging.disable()
    for name in given.parsers:
        (read, samples), rng, count = known[name], random.Random(given.seed), 0
        with tempfile.TemporaryDirectory() as folder:
            for file, content in (FOLDER | {"a.wav": b"RIFF"}).items():
                Path(folder, file).write_bytes(content)
            end = time.monotonic() + 60 * given.minutes
            while time.monotonic() < end:
                (file, sample), count = rng.choice(samples), count + 1
                (path := Path(folder, file)).write_bytes(content := mutated(sample, rng))
                try:
                    with contextlib.suppress(FusionkitError):
                        read(path)
                except BaseException as error:
                    error.add_note(f"{file} held {content!r}")
                    raise
                path.write_bytes(sample)
        print(f"{name}: {count:,} inputs, no crash", flush=True)


if __name__ == "__main__":
    main()
