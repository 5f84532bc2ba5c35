"""Scores a track, or a fixed share of it for a quicker and less certain run."""

import contextlib

import attrs

import fusionkit
from fusionkit.recognition.model import Scorers
from fusionkit.recognition.pipeline import Pipeline
from fusionkit.recognition.trial_scoring import score_data
from fusionkit.runtime.fitting import FittingContext

THINNING = {
    "thin": {"type": int, "default": 1, "help": "use one in N background recordings and tests"},
    "enrol": {"type": int, "help": "use only this many of each model's recordings"},
    "jobs": {"type": int},
}


@contextlib.contextmanager
def scoring(system, track, options):
    """Fits the scorers on the track's background, and yields what scores a data folder."""
    corpus = fusionkit.read_corpus(track)
    with fusionkit.Workspace(jobs=options.jobs).open() as engine:
        background, noise = (
            sorted((engine.store.bind(r, labelled=True) for r in part), key=lambda r: r.key)
            for part in (corpus.background.recordings[:: options.thin], corpus.noise)
        )
        context = FittingContext(engine, background, noise)
        states = {path: context.state(part) for path, part in system.scorers.items()}
        pipeline = Pipeline.of(Scorers(system, states), engine.store)

        def score(folder, thin=True):
            data = fusionkit.read_data(folder)
            models = {name: own[: options.enrol] for name, own in data.models.items()}
            kept = data.pairs[:, 1] % (options.thin if thin else 1) == 0
            return score_data(engine, pipeline, attrs.evolve(data, models=models).take(kept))[0]

        yield score
