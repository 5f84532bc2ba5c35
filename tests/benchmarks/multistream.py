"""Multistream scoring beside voice activity detectors, with the controls that the paper lacks."""

import attrs
import numpy as np
from common import Compared, arguments, conditions_of, table
from thinning import THINNING, scoring

import fusionkit

WHITE = {"clean": "eval", "30 dB": "eval-white30", "20 dB": "eval-white20", "10 dB": "eval-white10"}
WHITE_IL = 'extractors.il.drowned={use="white-noise", snr=-20}'
LITERAL = (
    WHITE_IL,
    "extractors.streams.context=0",
    "extractors.mfcc.keep=none",
    "extractors.mfcc.deltas=2",
    "extractors.ubm.components=1024",
    "extractors.ubm.iterations=15",
    "extractors.ubm.frames_per_gaussian=500",
    "classifiers.acoustic.weights=[0.45, 0.25, 0.15, 0.10, 0.05]",
)
# Each is a preset and overrides. A detector or a ranking serves enrolment and the UBM too.
SYSTEMS = {
    "no-vad": ("gmm-ubm", ["extractors.mfcc.keep=none"]),
    "etsi-vad": ("gmm-ubm", ["extractors.mfcc.keep=amr-vad"]),
    "gmm-ubm": ("gmm-ubm", []),
    "voiced": ("gmm-ubm", ["extractors.mfcc.keep=pitch"]),
    "multistream": ("multistream", []),
    "energy-streams": ("multistream", ["extractors.streams.ranking=block-level"]),
    "snr-streams": (
        "multistream",
        ['extractors.streams.ranking={use="block-level", measure="snr"}'],
    ),
    "white-noise-il": ("multistream", [WHITE_IL]),
    "literal": ("multistream", LITERAL),
    "literal-streams": ("multistream", [*LITERAL, "classifiers.acoustic.weighting=learned"]),
}
REFERENCES = ("no-vad", "etsi-vad", "gmm-ubm", "voiced", "snr-streams")


def system_of(names):
    """One system with the acoustic classifier of each. EER needs no calibration."""
    found = {name: fusionkit.load_system(*SYSTEMS[name]).classifiers["acoustic"] for name in names}
    return attrs.evolve(fusionkit.load_system({}), classifiers=found)


def uneven(score, track):
    trials = score(track / "eval")
    conditions = conditions_of(track / "eval", trials.tests)
    groups = {"all": trials} | {c: trials.take(conditions == c) for c in np.unique(conditions)}
    return {name: compared(part) for name, part in groups.items()}


def mismatch(score, track):
    found = {name: compared(score(track / folder)) for name, folder in WHITE.items()}

    def mean(kind):
        tables = [getattr(part, kind) for part in found.values()]
        return {n: {"eer": np.mean([t[n]["eer"] for t in tables], axis=0)} for n in tables[0]}

    return found | {"mean": Compared(mean("figures"), mean("draws"))}


def compared(trials):
    """A trial without a score counts, as one that says nothing."""
    return Compared.of(
        dict(zip(trials.columns, np.nan_to_num(trials.scores).T, strict=True)), trials
    )


def main():
    options = arguments(
        __doc__,
        track={"choices": ["uneven", "mismatch"], "default": "uneven"},
        systems={"nargs": "+", "choices": SYSTEMS, "default": list(SYSTEMS)[:7]},
        **THINNING,
    )
    track = options.bench / options.track
    with scoring(system_of(options.systems), track, options) as score:
        found = {"uneven": uneven, "mismatch": mismatch}[options.track](score, track)
    names = list(next(iter(found.values())).figures)
    rows = [[name, *(part.plain(name, "eer") for part in found.values())] for name in names]
    table("EER", ["system", *found], rows)
    for reference in (name for name in REFERENCES if name in names):
        others = (name for name in names if name != reference)
        rows = [[n, *(part.cut(n, reference, "eer") for part in found.values())] for n in others]
        table(f"Cut in EER from {reference}", ["system", *found], rows)


if __name__ == "__main__":
    main()
