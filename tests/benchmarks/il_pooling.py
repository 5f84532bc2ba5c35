"""Intelligibility as weights in the network's pooling: `general`'s cosine on `wild`."""

import numpy as np
from common import Compared, arguments, conditions_of, table
from scipy.special import expit

import fusionkit
from fusionkit.core.trials import Side, Trials
from fusionkit.runtime.fitting import FittingContext
from fusionkit_plugins.learning.vectors import unit
from fusionkit_plugins.networks.front_ends import chunk_features, frame_count

WEIGHTS = {
    "none": np.ones_like,
    "the logistic of IL": expit,
    "1 for the best 70%": lambda values: values >= np.quantile(values, 0.3),
}
DRAWS_PER_FRAME = 4


def pooled(embedder, hidden, weights):
    """Frames are repeated in proportion to their weights, so the graph's own pooling serves."""
    total = np.cumsum(weights, dtype=float)
    count = DRAWS_PER_FRAME * len(weights)
    chosen = np.searchsorted(total, (np.arange(count) + 0.5) / count * total[-1])
    return embedder._pooled(hidden.take(chosen, embedder.axis))


def vectors_of(recording, network, embedder, il):
    samples = recording.samples(16000)
    if len(rows := network._rows(recording, frame_count(samples))) < 30:
        return np.zeros((len(WEIGHTS), 192))
    noise = fusionkit.active_level(samples, 16000) * 10 ** (-network.noise_floor / 20)
    hidden = embedder._frame_level(next(chunk_features(samples, embedder.frontend, [rows], noise)))
    places = np.linspace(0, len(rows) - 1, hidden.shape[embedder.axis]).astype(int)
    values = recording.features(il)["value"][rows[places] + 1]
    return np.array([pooled(embedder, hidden, weigh(values)) for weigh in WEIGHTS.values()])


def main():
    options = arguments(__doc__, part={"default": "eval"})
    track, model = options.bench / "wild", fusionkit.load_model("general")
    corpus, data = fusionkit.read_corpus(track), fusionkit.read_data(track / options.part)
    il, network = (
        fusionkit.load_system("multistream").extractors["il"],
        model.system.extractors["network"],
    )
    with fusionkit.Workspace(jobs=1).open() as engine:
        store = engine.store.with_states(model.scorers.extractors)
        parts = corpus.background.recordings[::4], corpus.noise
        context = FittingContext(engine, *([*map(engine.store.bind, part)] for part in parts))
        store.add(il, context.state(il))
        embedder = store.session(network)["embedder"]
        models, tests = (
            np.array([vectors_of(store.bind(r), network, embedder, il) for r in side])
            for side in ([own[0] for own in data.models.values()], data.tests)
        )
    transform, scores = model.scorers.states["classifiers.cosine"]["inner"]["transform"], {}
    for name, matrix in (("plain", np.eye(len(transform))), ("WCCN", transform)):
        first, second = (unit(side @ matrix) for side in (models, tests))
        cosines = np.einsum("mwd,twd->wmt", first, second)[:, *data.pairs.T]
        scores |= {(name, weights): own for weights, own in zip(WEIGHTS, cosines, strict=True)}
    ids = list(data.models), [test.id for test in data.tests]
    sides = zip(data.pairs.T, ids, (data.model_speakers, data.test_speakers), strict=True)
    sides = [
        Side(index, np.array(own, object), {}, np.array(who, object)) for index, own, who in sides
    ]
    trials = Trials(*sides, np.zeros((len(data.pairs), 1)), ("x",), ("x",), data.labels)
    bursts = conditions_of(track / options.part, trials.tests) == "bursts"
    groups = [
        Compared.of({key: own[rows] for key, own in scores.items()}, trials.take(rows))
        for rows in (bursts, np.ones(len(bursts), bool))
    ]
    rows = [[*key, *(text for group in groups for text in cells(group, key))] for key in scores]
    table("minCllr", ["cosine", "weights", "bursts", "cut", "all", "cut"], rows)


def cells(group, key):
    return group.plain(key, "min_cllr"), group.cut(key, (key[0], "none"), "min_cllr")


if __name__ == "__main__":
    main()
