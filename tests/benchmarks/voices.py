"""What diarisation gains on conversations, and what it costs on recordings of one voice.

    python tests/benchmarks/voices.py BENCH [--model general] [--part dev] [--only errors time]

BENCH needs `wild`, its dialogues and `calls`. Error rates are checked against pyannote.metrics,
which must be installed.
"""

import logging
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import attrs
import conversations
import numpy as np
import soundfile
from common import arguments, cut, table
from conversations import DOMAINS, RATE, SHARED
from measuring import process
from scipy.optimize import linear_sum_assignment

import fusionkit
from fusionkit import Recognizer, Workspace
from fusionkit.evaluation.bootstrap import bootstrap, central
from fusionkit.formats.turns.rttm import read_rttm
from fusionkit.recognition.model import Scorers
from fusionkit.workflows.diarize import turns_of

SECTIONS = ("conversations", "one-voice", "joined", "errors", "time", "long")
OFF = ["diarisation.use=none"]


def figures(runs, labels, speakers):
    """Each run's metrics, and its Cllr on the same resamplings of the speakers."""
    drawn = bootstrap(runs, labels, speakers).values
    return {
        n: (fusionkit.compute_metrics(llr, labels), drawn[n]["cllr"]) for n, llr in runs.items()
    }


def cut_in_cllr(found, name, reference):
    (first, draws), (second, reference_draws) = found[name], found[reference]
    return cut(first.cllr, second.cllr, draws, reference_draws)


def on_true_turns(plain, data, rttm):
    """The mean of the ratios of each speaker's turns, picked from the reference."""
    reference, tests, of_test = read_rttm(rttm), [], []
    for test in data.tests:
        turns, path = reference[test.id], test.audio.source.path
        people = sorted({turn.label for turn in turns})
        of_test.append(range(len(tests), len(tests) + len(people)))
        spans = ([turn[:2] for turn in turns if turn.label == who] for who in people)
        tests += [fusionkit.recording_of(path, spans=own) for own in spans]
    rows = np.array([(row, m, n) for row, (m, t) in enumerate(data.pairs) for n in of_test[t]])
    llr = plain.score(attrs.evolve(data, tests=tests, pairs=rows[:, 1:], labels=None)).llr
    return np.log(np.bincount(rows[:, 0], np.exp(llr)) / np.bincount(rows[:, 0]))


def conversation_speakers(data, rttm, wild):
    """For resampling, a conversation belongs to the target, or else to whoever speaks first."""
    known, reference = dict(map(str.split, (wild / "utt2spk").open())), read_rttm(rttm)
    models = np.array([known[own[0].id] for own in data.models.values()])[data.pairs[:, 0]]
    first = np.array([reference[test.id][0].label for test in data.tests])[data.pairs[:, 1]]
    return models, np.where(data.labels, models, first)


def conversation_table(finding, plain, folders, wild):
    rows = []
    for name, folder in folders.items():
        data, rttm = fusionkit.read_data(folder), folder / "reference.rttm"
        runs = {"whole": plain.score(data).llr, "found": finding.score(data).llr}
        runs["true turns"] = on_true_turns(plain, data, rttm)
        found = figures(runs, data.labels, conversation_speakers(data, rttm, wild))
        for run, (metrics, draws) in found.items():
            cllr = "{:.3f} [{:.3f}, {:.3f}]".format(metrics.cllr, *central(draws))
            cleared = np.mean(runs[run][data.labels] < -np.log(100))
            change = cut_in_cllr(found, "found", run) if run != "found" else ""
            rows.append([name, run, f"{metrics.eer:.1%}", cllr, f"{cleared:.1%}", change])
    header = ["set", "voices", "EER", "Cllr", "targets below 1/100", "cut by the found voices"]
    table("Conversations", header, rows)


def one_voice_table(finding, plain, folders, every):
    rows = []
    for name, folder in folders.items():
        data = fusionkit.read_data(folder)
        data = data.take(data.pairs[:, 1] % (1 if name in DOMAINS else every) == 0)
        before, after = plain.score(data), finding.score(data)
        found = figures({"on": after.llr, "off": before.llr}, data.labels, after.trials.speakers())
        split = f"{len(after.voices.found)} of {len(np.unique(data.pairs[:, 1])):,}"
        problems = [sum(map(bool, own.trials.models.problems)) for own in (before, after)]
        refused = f"{problems[1] - problems[0]} of {len(data.models)}"
        cllrs = [found[run][0].cllr for run in ("off", "on")]
        rows.append([name, split, refused, *cllrs, cut_in_cllr(found, "on", "off")])
    header = ["set", "tests split", "enrolments refused", "Cllr without", "with", "cut"]
    table("One voice", header, rows)


def diarized(finding, folder):
    reference = read_rttm(folder / "reference.rttm")
    recordings = [r for r in fusionkit.read_data(folder).recordings if r.id in reference]
    found = dict(zip([r.id for r in recordings], finding.diarize(*recordings), strict=True))
    return recordings, found, reference


def joined_table(finding, made):
    rows = []
    for domain in DOMAINS:
        recordings, found, _ = diarized(finding, made / f"{domain}-joined")
        split = [r for r in recordings if len(found[r.id]) > 1]
        refused = sum(bool(finding.enroll(recording).problem) for recording in split)
        rows.append([domain, len(found), len(split), refused])
    table("One person's recordings end to end", ["set", "count", "split", "not enrolled"], rows)


def error_seconds(reference, turns):
    """Speech, and that which is missed, added and given to the wrong voice. There is no collar."""
    edges = np.unique([time for turn in (*reference, *turns) for time in turn[:2]])
    middles, lengths = (edges[1:] + edges[:-1]) / 2, np.diff(edges)

    def speaking(turns):
        labels = sorted({turn.label for turn in turns})
        active = np.zeros((len(labels), len(middles)))
        for start, end, label in turns:
            active[labels.index(label), (middles > start) & (middles < end)] = 1
        return active

    true, found = speaking(reference), speaking(turns)
    shared = (true * lengths) @ found.T
    right = shared[linear_sum_assignment(shared, maximize=True)].sum()
    both = np.minimum(true.sum(0), found.sum(0)) @ lengths
    speech = true.sum(0) @ lengths
    return np.array([speech, speech - both, found.sum(0) @ lengths - both, both - right])


def oracle_error(reference, turns):
    from pyannote.core import Annotation, Segment, Timeline
    from pyannote.metrics.diarization import DiarizationErrorRate

    def annotation(turns):
        made = Annotation()
        for number, (start, end, label) in enumerate(turns):
            made[Segment(start, end), number] = label
        return made.support()

    metric = DiarizationErrorRate()
    for id, own in turns.items():
        metric(annotation(reference[id]), annotation(own), uem=Timeline([Segment(0, 1e6)]))
    return abs(metric)


def error_table(finding, folders):
    rows = []
    for name, folder in folders.items():
        _, found, reference = diarized(finding, folder)
        turns = turns_of(found)
        speech, *errors = sum(error_seconds(reference[id], turns[id]) for id in found)
        rates = [sum(errors) / speech, oracle_error(reference, turns), *np.array(errors) / speech]
        assert abs(rates[0] - rates[1]) < 1e-4, rates
        true = {id: len({turn.label for turn in reference[id]}) for id in found}
        counts = Counter(np.sign(len(found[id]) - true[id]) for id in found)
        rows.append([name, *(f"{r:.1%}" for r in rates), *(counts[sign] for sign in (-1, 0, 1))])
    errors = ["DER", "pyannote's", "missed", "added", "confused"]
    table("Diarisation errors", ["set", *errors, "too few voices", "right", "too many"], rows)


def without_windows(model):
    """The model as it would be with no diarisation in its system."""
    tables = model.system.tables()
    del tables["diarisation"]
    for extractor in tables["extractors"].values():
        extractor |= {"window": 0.0} if "window" in extractor else {}
    system = fusionkit.load_system(tables)
    fusion = attrs.evolve(model.fusion, system=system)
    return attrs.evolve(model, scorers=Scorers(system, model.scorers.states), fusion=fusion)


def time_table(model, folders):
    recognizers, rows = [Recognizer(without_windows(model)), Recognizer(model)], []
    for name, folder in folders.items():
        tests, seconds = fusionkit.read_data(folder).tests, np.zeros(2)
        speakers = [{"": recognizer.enroll(tests[0])} for recognizer in recognizers]
        count = {"calls": 60, "dialogues": 15}.get(name, 120)
        for number in np.linspace(1, len(tests) - 1, count).astype(int):
            for side in np.roll([0, 1], number):
                start = time.process_time()
                recognizers[side].against(speakers[side], tests[number])
                seconds[side] += time.process_time() - start
        rows.append([name, count, *seconds.round(2), f"{seconds[1] / seconds[0] - 1:+.0%}"])
    table("CPU seconds, with no cache", ["set", "tests", "without", "with", "change"], rows)


LONG = """
import sys, time, fusionkit
model, known, path, *overrides = sys.argv[1:]
result = fusionkit.compare(fusionkit.load_model(model, overrides), known, path)
print(time.process_time(), result.voice_count or "", result.llr, sep=",")
"""


def long_table(model, part, folder):
    """Four people talk for minutes or hours, through all that the corpus has of them."""
    sessions, rng, rows = conversations.long_sessions(part), np.random.default_rng(0), []
    people = [who for who, _ in Counter(s.speaker for s in sessions).most_common(4)]
    load = conversations.corpus.load
    takes = {who: [load(s) for s in sessions if s.speaker == who] for who in people}
    soundfile.write(known := folder / "known.wav", takes[people[0]].pop()[: 20 * RATE], RATE)
    voices = {who: np.concatenate(own) for who, own in takes.items()}
    for minutes, overrides in ((15, []), (120, []), (120, OFF)):
        if not (path := folder / f"{minutes}.wav").exists():
            samples, _ = conversations.conversation(voices, [0] * 4, 60 * minutes, rng)
            soundfile.write(path, 0.8 * samples / np.abs(samples).max(), RATE)
        _, gigabytes, output = process(sys.executable, "-c", LONG, model, known, path, *overrides)
        seconds, count, llr = output.split(",")
        rows.append([minutes, count or "off", float(seconds), gigabytes, float(llr)])
    table("A long conversation", ["minutes", "voices", "CPU seconds", "peak GB", "LLR"], rows)


def main():
    options = arguments(
        __doc__,
        model={"default": "general"},
        part={"default": "eval", "choices": ("dev", "eval")},
        only={"nargs": "+", "choices": SECTIONS, "default": SECTIONS},
        every={"type": int, "default": 1, "help": "use every Nth test of wild and calls"},
        made={"type": Path, "help": "where conversations.py wrote, or is to write, this part"},
        jobs={"type": int},
    )
    logging.getLogger("fusionkit").setLevel(logging.ERROR)
    bench, part, only = options.bench, options.part, options.only
    workspace, wild = Workspace(jobs=options.jobs), bench / "wild" / part
    finding, plain = (
        Recognizer(fusionkit.load_model(options.model, overrides), workspace)
        for overrides in ([], OFF)
    )
    half = "adapt" if part == "dev" else "eval"
    single = {"wild": wild, "calls": bench / "calls" / part}
    single |= {domain: SHARED / "domains" / domain / half for domain in DOMAINS}
    with tempfile.TemporaryDirectory() as scratch:
        made = options.made or Path(scratch) / "made"
        if not made.exists() and {"conversations", "joined", "errors"} & set(only):
            conversations.build(bench, made, part)
        talks = {"dialogues": bench / "wild" / f"{part}-dialogues"}
        talks |= {name: made / name for name in ("three", "four", "faint", "fainter")}
        if "conversations" in only:
            conversation_table(finding, plain, talks, wild)
        if "errors" in only:
            pairs = {f"{domain} pairs": made / f"{domain}-pairs" for domain in DOMAINS}
            real = {"meetings": SHARED / "domains" / "meetings"} if part == "eval" else {}
            error_table(finding, talks | pairs | real)
        if "joined" in only:
            joined_table(finding, made)
        if "one-voice" in only:
            one_voice_table(finding, plain, single, options.every)
        if "time" in only:
            time_table(finding.model, single | {"dialogues": talks["dialogues"]})
        if "long" in only:
            long_table(options.model, part, Path(scratch))


if __name__ == "__main__":
    main()
