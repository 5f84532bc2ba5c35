"""Dev trials with less speech than dev has, so that calibration covers what users bring."""

from collections.abc import Mapping

import numpy as np

from fusionkit.core.recording import Recording
from fusionkit.core.state import Array
from fusionkit.formats.data import Data

_SHORTEST_SECONDS = 2.0
_MOST_RECORDINGS = 240
_NONTARGETS_PER_TARGET = 6


def excerpt(
    recording: Recording, duration: float, least: float, most: float, rng: np.random.Generator
) -> Recording:
    """A random part, whose length is drawn evenly on a log scale."""
    if not duration > least:
        return recording
    length = least * (min(most, duration) / least) ** rng.random()
    start = rng.uniform(0, duration - length)
    return recording.cropped(round(start, 2), round(start + length, 2))


def shortened(dev: Data, durations: Mapping[str, float], seed: int) -> Data:
    """Models from fewer or cropped recordings, against whole and cropped tests.

    `durations` holds the length of each recording, by key.
    """
    rng = np.random.default_rng(seed)

    def crop(recording: Recording) -> Recording:
        return excerpt(recording, durations.get(recording.key, 0.0), _SHORTEST_SECONDS, np.inf, rng)

    def sample(names: list[str], usable: Array) -> list[int]:
        drawn = rng.permutation(np.argsort(names))
        return [int(number) for number in drawn[np.isin(drawn, usable)][:_MOST_RECORDINGS]]

    names = list(dev.models)
    models: dict[str, list[Recording]] = {}
    model_origins = []
    for number in sample(names, dev.pairs[:, 0]):
        recordings = sorted(dev.models[names[number]], key=lambda recording: recording.id)
        recordings = [recordings[i] for i in rng.permutation(len(recordings))]
        variants = [recordings, [crop(recordings[-1])]]
        if len(recordings) > 1:
            variants += [recordings[:1], recordings[: int(rng.integers(1, len(recordings)))]]
        for index, variant in enumerate(variants):
            models[f"{names[number]} {index}"] = variant
            model_origins.append(number)
    faced = dev.pairs[np.isin(dev.pairs[:, 0], model_origins), 1]
    chosen = sample([test.id for test in dev.tests], faced)
    tests = [dev.tests[n] for n in chosen] + [crop(dev.tests[n]) for n in chosen]

    assert dev.labels is not None
    known = np.zeros((len(models), len(tests)), np.int8)
    origins = np.array(model_origins), np.array(chosen * 2)
    sampled = np.isin(dev.pairs[:, 0], origins[0]) & np.isin(dev.pairs[:, 1], origins[1])
    for number in set(model_origins):
        own = sampled & (dev.pairs[:, 0] == number)
        by_test = np.zeros(len(dev.tests), np.int8)
        by_test[dev.pairs[own, 1]] = np.where(dev.labels[own], 1, -1)
        known[origins[0] == number] = by_test[origins[1]]
    targets, nontargets = np.argwhere(known > 0), np.argwhere(known < 0)
    nontargets = rng.permutation(nontargets)[: _NONTARGETS_PER_TARGET * len(targets)]
    pairs = np.r_[targets, nontargets].astype(np.int32)
    return Data("shortened dev", [], models, tests, pairs, np.arange(len(pairs)) < len(targets))
