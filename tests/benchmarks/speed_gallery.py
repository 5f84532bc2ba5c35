"""A gallery of 100,000: its speed, its memory, and what the shortlist loses.

    python tests/benchmarks/speed_gallery.py MODEL BENCH/wild WORK [--probes 100]

The model needs a network. Half of eval's speakers are enrolled from their real audio. The others
in the gallery are decoys: a vector drawn from a Gaussian that is fitted to the vectors of real
background recordings, enrolled through the model's own classifiers, with the quality and any other
features of one of those recordings. Decoys have no audio. WORK keeps the galleries for later runs.

`--probes` compares that many searches with the full fusion of every speaker, in place of timing.
Times are CPU seconds.
"""

import argparse
import resource
import statistics
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import attrs
import numpy as np
import soundfile
from measuring import process

import fusionkit
from fusionkit.core.trials import Side, Trials
from fusionkit.recognition.gallery.admission import OTHER_VOICE_LLR
from fusionkit.recognition.gallery.shortlist import search_vector
from fusionkit.runtime.threads import one_thread

DONORS, SMALL, REPEATS = 200, 100, 7
LOADED = """
import sys, fusionkit
speakers = fusionkit.Speakers(*sys.argv[1:3])
speakers.identify(sys.argv[3])
"""


@attrs.frozen
class Decoy:
    """A recording's store, which answers with its donor's sound and features but for the vector."""

    donor: fusionkit.Recording
    network: fusionkit.Extractor
    vector: np.ndarray

    def sound(self, key, read):
        return self.donor.store.sound(key, read)

    def features(self, extractor, recording):
        if "vector" not in extractor.gives:
            return self.donor.features(extractor)
        if extractor is self.network or extractor == self.network:
            return {"vector": self.vector}
        return extractor.extract(self.donor.store.session(extractor), recording)


def decoys(recognizer, track, count):
    """Enrolments and their search vectors."""
    pipeline, rng = recognizer.pipeline, np.random.default_rng(0)
    network = next(part for part in recognizer.scorers.extractors if "vector" in part.gives)
    background = fusionkit.read_data(track / "background").recordings[:DONORS]
    enrolled = [(pipeline.store.bind(r), recognizer.enroll(r)) for r in background]
    donors = [(r, own) for r, own in enrolled if "vector" in r.features(network)]
    real = np.array([r.features(network)["vector"] for r, _ in donors])
    spread = np.cov(real.T)
    # So few vectors understate the small directions.
    spread = 0.9 * spread + 0.1 * np.trace(spread) / len(spread) * np.eye(len(spread))
    drawn = rng.multivariate_normal(real.mean(0), spread, count).astype(np.float32)
    for number, vector in enumerate(drawn):
        donor, own = donors[number * len(donors) // count]
        recording = attrs.evolve(donor, store=Decoy(donor, network, vector))
        models = {
            name: pipeline.store.share(classifier.enroll(state.get(), [recording]))
            for name, (classifier, state) in pipeline.classifiers.items()
        }
        searched = search_vector((name, model.get()) for name, model in models.items())
        yield attrs.evolve(own, models=models, checksums=[]), searched


def fill(speakers, track, real, size):
    for name, recordings in real.items():
        try:
            speakers.enroll(name, *recordings, force=True)
        except fusionkit.FusionkitError as error:
            print(error, file=sys.stderr)
    model, attributes = speakers.recognizer.scorers.id, speakers.recognizer.pipeline.attributes
    with speakers.folder.locked(), speakers.folder.writing() as database:
        made = decoys(speakers.recognizer, track, size - database.summary().speakers)
        for number, (enrolment, vector) in enumerate(made):
            speaker = database.add_speaker(f"decoy {number}")
            database.set_enrolment(speaker, model, enrolment, attributes, vector)


def cpu(work, *arguments):
    def used():
        children = resource.getrusage(resource.RUSAGE_CHILDREN)
        return time.process_time() + children.ru_utime + children.ru_stime

    start = used()
    work(*arguments)
    return used() - start


def command(*arguments):
    line = [sys.executable, "-m", "fusionkit", *map(str, arguments)]

    def work():
        subprocess.run(line, stdout=subprocess.DEVNULL, check=True)

    return min(cpu(work) for _ in range(3))


def speed(given, data, small, large):
    """Each call gets audio that it has not heard, as 10 s of a test from another starting point."""
    sounds = [(test.speaker, *test.waveform()) for test in data.tests[:60]]
    sounds = [sound for sound in sounds if len(sound[1]) > 11 * sound[2]][:REPEATS]
    starts = iter(range(1000))

    def median(work):
        times = []
        for _, samples, rate in sounds:
            start = next(starts)
            times.append(cpu(work, (samples[start : start + 10 * rate], rate)))
        return statistics.median(times)

    def row(what, ours, against, theirs):
        print(f"{what:42}{ours:8.3f} s  {against:10}{theirs:8.3f} s {ours / theirs:6.1f}×")

    soundfile.write(wav := given.work / "probe.wav", *sounds[0][1:])
    name = next(iter(fusionkit.list_speakers(small.folder.path)))
    small.verify(name, wav)
    print(f"The first identify, which loads the vectors: {cpu(large.identify, wav):.2f} s")
    verify = median(lambda audio: small.verify(name, audio))
    row("identify, loaded", median(large.identify), "verify", verify)

    def enroll(speakers):
        def work(audio):
            added.append(f"new {next(starts)}")
            speakers.enroll(added[-1], audio)

        added = []
        seconds = median(work)
        return seconds, statistics.median(
            cpu(fusionkit.remove_speaker, speakers.folder.path, name) for name in added
        )

    among = f"among {SMALL}"
    for what, ours, theirs in zip(("enroll", "remove"), enroll(large), enroll(small), strict=True):
        row(f"{what}, loaded", ours, among, theirs)
    both = [speakers.folder.path for speakers in (large, small)]
    ours, theirs = (cpu(fusionkit.list_speakers, folder) for folder in both)
    row("list_speakers", ours, among, theirs)
    ours, theirs = (command("speakers", "list", "--speakers", folder) for folder in both)
    row("speakers list, with its printing", ours, among, theirs)
    ours, theirs = (command("identify", given.model, wav, "--speakers", folder) for folder in both)
    row("identify, from process start", ours, among, theirs)
    peak = process(sys.executable, "-c", LOADED, given.model, both[0], wav)[1]
    size = sum(path.stat().st_size for path in both[0].iterdir()) / 1e9
    print(f"Peak memory of identify: {peak:.2f} GB. On disk: {size:.2f} GB.")


def in_full(speakers, probes):
    """Names, and speakers × probes unbounded LLRs, with nothing of the search. Refused is −∞."""
    pipeline, fusion = speakers.recognizer.pipeline, speakers.model.fusion

    def side(index, items):
        quality = dict(
            zip(pipeline.attributes, np.array([i.quality for i in items]).T, strict=True)
        )
        problems = np.array([item.problem for item in items], object)
        return Side(index, np.arange(len(items)).astype(object), quality, problems=problems)

    names, blocks, columns = [], [], pipeline.columns
    with speakers.folder.reading() as database, one_thread:
        for numbers in np.array_split(database.enrolment_numbers(), 10):
            own, batch, _ = zip(
                *database.enrolments(numbers.tolist(), pipeline.attributes), strict=True
            )
            models = {name: [e.models[name] for e in batch] for name in pipeline.classifiers}
            pairs = np.indices((len(batch), len(probes))).reshape(2, -1).T
            measured, scores = pipeline.score((models, probes, pairs))
            sides = side(pairs[:, 0], batch), side(pairs[:, 1], measured)
            llr = fusion.apply(Trials(*sides, scores, (*columns,), (*columns.values(),))).unbounded
            blocks.append(np.where(llr == 0, -np.inf, llr).reshape(len(batch), -1))
            names += own
    return names, np.vstack(blocks)


def losses(speakers, probes, real):
    names, llrs = in_full(speakers, probes)
    kept, sizes, outcomes, errors = Counter(), Counter(), Counter(), []
    for probe, llr in zip(probes, llrs.T, strict=True):
        found = speakers.identify(probe)
        outcomes[f"{'enrolled' if probe.speaker in real else 'strangers'}: {found.outcome}"] += 1
        if np.isfinite(llr).any():
            best, listed = names[llr.argmax()], [candidate.name for candidate in found.candidates]
            kept["probes with scores"] += 1
            kept["same best match"] += best == listed[0]
            kept["best match is the true speaker"] += best == probe.speaker
            kept["same ten best"] += {names[n] for n in np.argsort(-llr)[:10]} == set(listed[:10])
            sizes[len(listed)] += 1
            if best != listed[0]:
                kind = "the true speaker" if best == probe.speaker else "another speaker"
                print(f"Lost {kind}, whose LLR is {llr.max():.2f}.")
            odds = np.exp(np.clip(np.nan_to_num(llr, neginf=0), *speakers.model.fusion.llr_range))
            errors.append(abs(found.probability_of_none - 1 / (1 + odds.mean())))
    print(dict(kept), f"Shortlists: {dict(sizes)}", dict(outcomes), sep="\n")
    print(f"The probability of none is off by at most {max(errors):.4f}.")
    rows = [number for number, name in enumerate(names) if name in real]
    same = np.array([[names[row] == probe.speaker for probe in probes] for row in rows])
    for kind, llr in (("the same", llrs[rows][same]), ("another", llrs[rows][~same])):
        refused = (llr := llr[np.isfinite(llr)]) < OTHER_VOICE_LLR
        print(f"Enrolment would refuse {refused.sum()} of {len(llr)} by {kind} speaker.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("track", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--size", type=int, default=100_000)
    parser.add_argument("--probes", type=int, default=0)
    given = parser.parse_args()
    data, recognizer = (
        fusionkit.read_data(given.track / "eval"),
        fusionkit.Recognizer(given.model),
    )
    first = {own[0].speaker: own for own in reversed(data.models.values())}
    real = {name: first[name] for name in sorted(first)[::2]}
    galleries = []
    for size in (SMALL, given.size):
        folder = given.work / str(size)
        galleries.append(fusionkit.Speakers(recognizer, folder))
        if not folder.exists():
            cached = fusionkit.Speakers(given.model, folder, fusionkit.Workspace(jobs=1))
            print(f"Filled {size:,} in {cpu(fill, cached, given.track, real, size):.0f} s")
    if given.probes:
        cached = fusionkit.Speakers(given.model, folder, fusionkit.Workspace(jobs=1))
        losses(cached, data.tests[: given.probes], real)
    else:
        speed(given, data, *galleries)


if __name__ == "__main__":
    main()
