"""What the network's faster settings cost: plain cosine on the trials of some speakers."""

import argparse
import time
from pathlib import Path

import attrs
import numpy as np
from common import table

import fusionkit
from fusionkit.evaluation.bootstrap import bootstrap, central
from fusionkit.runtime.fitting import FittingContext

VARIANTS = {
    "float": {},
    "int8": {"precision": "int8"},
    "no-pauses": {"precision": "int8", "keep": {"use": "foreground", "within": "energy-vad"}},
    **{f"{cap}s": {"precision": "int8", "longest": cap} for cap in (20, 15, 10)},
}


def lines(path):
    return [line.split() for line in path.read_text().splitlines()]


def trials_of(folder, count):
    """Trials among `count` speakers, as enrolment ids, test ids, and both sides' speakers."""
    speaker = dict(lines(folder / "utt2spk"))
    everyone = sorted(set(speaker.values()))
    chosen = [*np.random.default_rng(0).permutation(everyone)[:count]]
    enrolment = {model: tuple(ids) for model, *ids in lines(folder / "enroll")}
    trials = [(enrolment[model], test) for model, test, _ in lines(folder / "trials")]
    number = {name: index for index, name in enumerate(chosen)}
    sides = np.array([[number.get(speaker[id], -1) for id in (e[0], t)] for e, t in trials])
    kept = np.flatnonzero(sides.min(1) >= 0)
    return [trials[index] for index in kept], sides[kept]


def cosines(vectors, trials):
    def unit(vector):
        return vector / np.linalg.norm(vector)

    models = {ids: unit(sum(unit(vectors[id]) for id in ids)) for ids in {e for e, _ in trials}}
    return np.array([models[ids] @ unit(vectors[test]) for ids, test in trials])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("background", type=Path, help="the data folder that gives int8 its ranges")
    parser.add_argument("folders", type=Path, nargs="+", help="data folders with trials")
    parser.add_argument("--speakers", type=int, default=40, help="how many of each folder")
    parser.add_argument("--variants", nargs="+", choices=VARIANTS, default=[*VARIANTS])
    given = parser.parse_args()
    tables = {n: {"use": "network", "keep": "foreground"} | VARIANTS[n] for n in given.variants}
    extractors = fusionkit.load_system({"extractors": tables}).extractors
    with fusionkit.Workspace(cache=None, jobs=1).open() as engine:
        background = [*map(engine.store.bind, fusionkit.read_data(given.background).recordings)]
        for extractor in extractors.values():
            FittingContext(engine, background).state(extractor)
            engine.store.session(extractor)
        for folder in given.folders:
            compare(extractors, engine.store, folder, *trials_of(folder, given.speakers))


def compare(extractors, store, folder, trials, speakers):
    needed = {id for ids, test in trials for id in (*ids, test)}
    vectors, seconds = {name: {} for name in extractors}, dict.fromkeys(extractors, 0.0)
    for recording in map(store.bind, fusionkit.read_data(folder).recordings):
        for name, extractor in extractors.items() if recording.id in needed else ():
            recording.features(extractor.keep)
            start = time.process_time()
            # Too little speech gives no vector, and then a score that says nothing.
            vectors[name][recording.id] = recording.features(extractor).get("vector", np.ones(192))
            seconds[name] += time.process_time() - start
    labels, first = speakers[:, 0] == speakers[:, 1], next(iter(extractors))
    scores = {name: cosines(found, trials) for name, found in vectors.items()}
    drawn, rows = bootstrap(scores, labels, tuple(speakers.T)).values, []
    for name in extractors:
        found = attrs.asdict(fusionkit.compute_metrics(scores[name], labels))
        low, high = central(drawn[name]["min_cllr"] - drawn[first]["min_cllr"])
        figures = f"{found['eer']:.2%}", f"{found['min_cllr']:.4f}", f"[{low:+.4f}, {high:+.4f}]"
        rows.append([name, f"{seconds[first] / seconds[name]:.1f}×", *figures])
    title = f"{folder}: {speakers.max() + 1} speakers, {labels.sum()} targets in {len(labels)}"
    table(title, ["setting", "speed", "EER", "minCllr", f"minCllr against {first}"], rows)


if __name__ == "__main__":
    main()
