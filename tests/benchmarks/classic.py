"""What each part of `classic` adds on `calls`, and whether short enrolments stay calibrated."""

import attrs
from common import arguments, back_end, parts_table, scored, table, tables_of
from multistream import VARIED_IL

import fusionkit

COPIES = {
    "use": "chain",
    "steps": [
        {"use": "room", "direct": [0, 15]},
        {"use": "noise", "varied": True, "snr": [5, 25]},
        {"use": "babble", "snr": [10, 25]},
        "telephone",
    ],
    "chances": [0.3, 0.6, 0.15, 0.7],
    "keep": "speech",
    "copies": 1000,
    "seconds": [8, 20],
}


def parts(corpus):
    tables = tables_of("classic")
    extractors, acoustic = tables["extractors"], tables["classifiers"]["acoustic"]
    cosine = acoustic["inner"]

    def keeping(keep):
        ubm = extractors["ubm"] | {"frames": extractors["mfcc"] | {"keep": keep}}
        return cosine | {"vectors": extractors["supervector"] | {"ubm": ubm}}

    plain = {"method": "none", "dev": False}
    by_il = {"use": "best-streams", "streams": {"use": "streams", "ranking": VARIED_IL}}
    tables["classifiers"] |= {
        "vad": keeping("energy-vad") | plain,
        "turns": cosine | plain,
        "nap": cosine | {"dev": False},
        "nap-dev": cosine,
        "il": acoustic | {"inner": keeping(by_il)},
        "copies": acoustic | {"inner": cosine | {"augmentation": COPIES}},
        "phonetic": {"use": "phonetic", "ubm": "ubm"},
        "words": "idiolectal",
    }
    system = fusionkit.load_system(tables)
    dev, trials = scored(system, corpus)
    linear, full = back_end(), ["acoustic", "prosodic"]
    steps = {
        "supervector cosine, energy VAD": (linear, ["vad"]),
        "+ the near speaker's turns only": (linear, ["turns"]),
        "+ NAP from the background": (linear, ["nap"]),
        "+ NAP from dev too": (linear, ["nap-dev"]),
        "+ adaptive S-norm": (linear, ["acoustic"]),
        "+ prosody, `auto` and rejectors: `classic`": (system, full),
    }
    others = {
        "IL's best three streams for the turns": (system, ["il", "prosodic"]),
        "degraded copies for NAP": (system, ["copies", "prosodic"]),
        "the phonetic and word levels": (system, [*full, "phonetic", "words"]),
    }
    parts_table("Parts of classic", steps, others, dev, trials)


def short_speech(corpus):
    """Eval's models cut down to one recording, and then both sides to ten seconds."""
    data, rows = corpus.eval, []
    single = attrs.evolve(data, models={name: members[:1] for name, members in data.models.items()})
    cropped = attrs.evolve(
        single,
        models={name: [members[0].cropped(0, 10)] for name, members in data.models.items()},
        tests=[test.cropped(0, 10) for test in data.tests],
    )
    for preset in ("gmm-ubm", "classic"):
        model = fusionkit.train(preset, corpus)
        uncorrected = attrs.evolve(model, system=attrs.evolve(model.system, calibration=None))
        for name, part in {
            "as in dev": data,
            "one recording": single,
            "10 s against 10 s": cropped,
        }.items():
            with_it, without = (
                fusionkit.compute_metrics(fusionkit.score(m, part).llr, data.labels)
                for m in (model, uncorrected)
            )
            rows.append(
                [preset, name, f"{with_it.eer:.2%}", with_it.cllr, with_it.min_cllr, without.cllr]
            )
    table(
        "Short speech",
        ["system", "trials", "EER", "Cllr", "minCllr", "Cllr without `duration`"],
        rows,
    )


if __name__ == "__main__":
    calls = fusionkit.read_corpus(arguments(__doc__).bench / "calls")
    short_speech(calls)
    parts(calls)
