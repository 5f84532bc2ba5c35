"""Makes conversations that the corpus lacks, as data folders with a `reference.rttm`.

    python tests/benchmarks/conversations.py BENCH --out FOLDER [--part dev]

`three` and `four` have that many voices, and the second of two is 6 to 12 dB down in `faint`, and
12 to 20 in `fainter`. Their trials use the models of `wild`. `DOMAIN-joined` is one person's
recordings end to end, which for `emotion` changes mood at every sentence, and `DOMAIN-pairs` is two
people of one sex.
"""

import importlib
import os
import sys
from collections import defaultdict
from functools import cache
from pathlib import Path

import numpy as np
import soundfile
from common import arguments

import fusionkit

SHARED = Path(os.environ.get("FUSIONKIT_SHARED", Path(__file__).parents[3] / "shared"))
DOMAINS = ("accented", "children", "emotion")
RATE = 16000
DOWN = {"faint": (6, 12), "fainter": (12, 20)}
sys.path.append(str(SHARED / "corpus"))
corpus = importlib.import_module("build")


def conversation(voices, decibels, seconds, rng):
    """The samples of people who take turns of 1 to 7 s, and each turn as (who, start, length)."""
    names, turns, start = list(voices), [], 0
    gains = dict(zip(names, 10 ** (np.array(decibels) / 20), strict=True))
    gains = {name: gain / corpus.level(voices[name]) for name, gain in gains.items()}
    heard, mix, waiting = dict.fromkeys(names, 0), np.zeros((seconds + 8) * RATE, "f4"), []
    while start < seconds * RATE:
        while not waiting or (turns and waiting[-1] == turns[-1][0]):
            waiting = rng.permutation(names).tolist()
        who, length = waiting.pop(), int(rng.uniform(1, 7) * RATE)
        end, first = start + length, heard[who]
        mix[start:end] += gains[who] * voices[who].take(first + np.arange(length), mode="wrap")
        heard[who] += length
        turns.append((who, start / RATE, length / RATE))
        start = end + int(rng.uniform(-0.4, 0.6) * RATE)
    return mix[:end], turns


def save(folder, id, samples, turns, **lines):
    folder.mkdir(parents=True, exist_ok=True)
    soundfile.write(folder / f"{id}.wav", 0.8 * samples / np.abs(samples).max(), RATE)
    lines["wav.scp"] = [f"{id} {id}.wav"]
    lines["reference.rttm"] = [
        f"SPEAKER {id} 1 {start:.3f} {length:.3f} <NA> <NA> {who} <NA> <NA>"
        for who, start, length in turns
    ]
    append(folder, lines)


def append(folder, lines):
    for name, rows in lines.items():
        with (folder / name).open("a") as file:
            file.writelines(f"{row}\n" for row in rows)


@cache
def opening(session):
    path = SHARED / "corpus" / "speech" / f"{session}.opus"
    return soundfile.read(path, 40 * RATE, dtype="float32")[0]


def long_sessions(part):
    sessions = corpus.read_sessions(SHARED / "corpus")
    return [s for s in sessions if s.part == part and s.utterances[-1][1] >= 40 * RATE]


def read_speech(wild, out, part, count):
    sessions = long_sessions(part)
    paths = dict(line.split(maxsplit=1) for line in (wild / "wav.scp").read_text().splitlines())
    takes = {corpus.seeded("wild-enroll", s.name, n)[0]: s for s in sessions for n in (0, 1)}
    models = {id: session for id, session in takes.items() if id in paths}
    for name, size in (("three", 3), ("four", 4), ("faint", 2), ("fainter", 2)):
        for number in range(count):
            id, rng = corpus.seeded(name, part, number)
            shuffled = [sessions[n] for n in rng.permutation(len(sessions))]
            people = dict([*{s.speaker: s for s in shuffled}.items()][:size])
            levels = [0, -rng.uniform(*DOWN[name])] if name in DOWN else rng.uniform(-3, 3, size)
            voices = {who: opening(session.name) for who, session in people.items()}
            samples, turns = conversation(voices, levels, max(40, 15 * size), rng)
            condition = ("clean", "noise", "reverb", "phone")[number % 4]
            samples = corpus.degrade(samples, condition, shuffled[0], rng)
            trials = [
                f"m{model} {id} {'target' if own.speaker in people else 'nontarget'}"
                for model, own in models.items()
                if own not in people.values() and own.sex in {s.sex for s in people.values()}
            ]
            save(out / name, id, samples, turns, trials=trials)
        lists = {"wav.scp": [f"{id} {paths[id]}" for id in models]}
        append(out / name, lists | {"enroll": [f"m{id} {id}" for id in models]})


def domain_speech(source, out, domain):
    sexes = dict(map(str.split, (source / "spk2gender").read_text().splitlines()))
    clips, rng = defaultdict(list), np.random.default_rng(0)
    for recording in fusionkit.read_data(source).recordings:
        clips[recording.speaker].append(recording.samples(RATE))
    voices = {}
    for who, own in clips.items():
        shuffled = [own[n] for n in rng.permutation(len(own))]
        for start in range(0, max(len(own) - 7, 1), 8):
            voices[who] = joined = np.concatenate(shuffled[start : start + 8])
            save(out / f"{domain}-joined", f"{who}-{start}", joined, [(who, 0, len(joined) / RATE)])
    for who in voices:
        other = rng.choice([name for name in voices if name != who and sexes[name] == sexes[who]])
        pair = {name: voices[name] for name in (who, str(other))}
        save(out / f"{domain}-pairs", who, *conversation(pair, rng.uniform(-3, 3, 2), 40, rng))


def build(bench, out, part, count=32):
    out.mkdir(parents=True)
    read_speech(bench / "wild" / part, out, part, count)
    for domain in DOMAINS:
        half = "adapt" if part == "dev" else "eval"
        domain_speech(SHARED / "domains" / domain / half, out, domain)


if __name__ == "__main__":
    options = arguments(__doc__, out={"type": Path, "required": True}, part={"default": "dev"})
    build(options.bench, options.out, options.part)
