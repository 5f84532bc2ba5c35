"""Nemala and Elhilali's two tables on `mismatch`, with the controls that the paper lacks."""

import attrs
import numpy as np
from common import Compared, arguments, back_end, cut, table, tables_of, verdicts_of

import fusionkit
from fusionkit.recognition.pipeline import Pipeline
from fusionkit.recognition.trial_scoring import score_data
from fusionkit.training.scorers import fit_scorers

SETS = {"clean": "eval", "30 dB": "eval-white30", "20 dB": "eval-white20", "10 dB": "eval-white10"}
VARIED_IL = {
    "use": "intelligibility",
    "faint": "drowned",
    "silence": 12,
    "clear": {
        "use": "chain",
        "steps": [{"use": "noise", "varied": True, "snr": [15, 40]}, "telephone"],
        "chances": 0.6,
    },
    "drowned": {
        "use": "chain",
        "steps": [
            {"use": "babble", "snr": [-10, 0]},
            {"use": "crosstalk", "snr": [-6, 3]},
            {"use": "noise", "varied": True, "snr": [-20, -5]},
            "telephone",
        ],
        "chances": [0.3, 0.2, 0.85, 0.6],
    },
}
RANKINGS = {
    "energy": {"use": "block-level", "measure": "energy"},
    "snr": {"use": "block-level", "measure": "snr"},
    "varied-il": VARIED_IL,
    "il-without-pauses": {"use": "intelligibility", "faint": "omitted", "silence": 20},
}


def main():
    track = arguments(__doc__).bench / "mismatch"
    tables = tables_of("multistream") | {"quality": {}}
    preset = tables["classifiers"]["acoustic"]
    tables["classifiers"] = {
        "no-vad": preset["inner"],
        "etsi-vad": {"use": "pruned", "inner": preset["inner"], "keep": "amr-vad"},
        "il": preset,
        "il-learned": preset | {"weighting": "learned"},
    } | {
        name: preset | {"streams": {"use": "streams", "ranking": r}} for name, r in RANKINGS.items()
    }
    system, corpus, compared = fusionkit.load_system(tables), fusionkit.read_corpus(track), {}
    with fusionkit.Workspace().open() as engine:
        # EER needs no calibration, so only the learned weights need dev's scores.
        learned = attrs.evolve(system, classifiers={"il-learned": system.classifiers["il-learned"]})
        dev = fit_scorers(engine, learned, corpus)[1]
        few = np.r_[np.argmax(corpus.dev.labels), np.argmin(corpus.dev.labels)]
        model = fit_scorers(engine, system, attrs.evolve(corpus, dev=corpus.dev.take(few)))[0]
        for name, folder in SETS.items():
            trials = score_data(
                engine, Pipeline.of(model, engine.store), fusionkit.read_data(track / folder)
            )[0]
            runs = dict(zip(trials.columns, trials.scores.T, strict=True))
            runs["il-learned"] = verdicts_of(
                back_end(bounds="none"), dev, trials, ["il-learned"]
            ).llr
            compared[name] = Compared.of(runs, trials)
    streams = [f"il-learned.stream{number}" for number in range(1, 6)]
    rows = [
        [name, *(found.value(name, "eer") for found in compared.values())]
        for name in [*streams, "il"]
    ]
    rows.append(
        ["cut from stream 1", *(found.cut("il", streams[0], "eer") for found in compared.values())]
    )
    table("Table I: EER by stream", ["stream", *SETS], rows)

    def mean_cut(name, reference):
        return cut(
            *(
                np.mean([getattr(found, kind)[n]["eer"] for found in compared.values()], axis=0)
                for kind in ("figures", "draws")
                for n in (name, reference)
            )
        )

    references = ("no-vad", "etsi-vad", "il", "snr")
    rows = [
        [
            name,
            *(found.plain(name, "eer") for found in compared.values()),
            *(mean_cut(name, r) for r in references),
        ]
        for name in tables["classifiers"]
    ]
    table(
        "Table II: EER, and the cut in its mean",
        ["system", *SETS, *(f"cut from {r}" for r in references)],
        rows,
    )


if __name__ == "__main__":
    main()
