"""Which frames to embed: the speaker's turns or IL's best streams, on twelve dev speakers."""

import attrs
import numpy as np
from common import Compared, arguments, table, tables_of
from multistream import VARIED_IL
from robust import NETWORK, network_settings

import fusionkit
from fusionkit.training.scorers import fit_scorers

if __name__ == "__main__":
    given, rows = arguments(__doc__, network=NETWORK), []
    extractors = tables_of("robust", network_settings(given.network))["extractors"]
    ranking = VARIED_IL | {"minutes": 10}
    by_il = {"use": "best-streams", "streams": {"use": "streams", "ranking": ranking}}
    levels = {
        name: {"use": "cosine", "method": "none", "vectors": extractors["network"] | {"keep": keep}}
        for name, keep in (("turns", "turns"), ("il", by_il))
    }
    system = fusionkit.load_system(
        {"extractors": extractors, "classifiers": levels, "calibration": "none"}
    )
    for track in ("calls", "wild"):
        corpus = fusionkit.read_corpus(given.bench / track)
        dev, chosen = corpus.dev, sorted(set(corpus.dev.model_speakers))[:12]
        sides = zip((dev.model_speakers, dev.test_speakers), dev.pairs.T, strict=True)
        kept = np.all([np.isin(speakers, chosen)[index] for speakers, index in sides], axis=0)
        background = attrs.evolve(corpus.background, recordings=corpus.background.recordings[:60])
        with fusionkit.Workspace().open() as engine:
            trials = fit_scorers(
                engine, system, attrs.evolve(corpus, background=background, dev=dev.take(kept))
            )[1]
        found = Compared.of(dict(zip(trials.columns, trials.scores.T, strict=True)), trials)
        rows.append(
            [
                track,
                *(found.plain(name, "min_cllr") for name in levels),
                found.cut("il", "turns", "min_cllr"),
            ]
        )
    table("minCllr of the plain cosine", ["track", "turns", "IL", "IL's cut"], rows)
