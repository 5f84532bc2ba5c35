"""Rows of vectors: gathering them, and small operations on them."""

from collections.abc import Sequence

import numpy as np

from fusionkit import Array, Context, Extractor, FusionkitError, Recording, State


def stacked(models: Sequence[State], name: str) -> Array:
    return np.array([model[name] for model in models])


def unit(vectors: Array) -> Array:
    return np.asarray(vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-12))


def gathered(
    context: Context, extractor: Extractor, recordings: Sequence[Recording]
) -> tuple[Array, Array]:
    """The vectors that exist, at unit length, and which recordings have one."""
    vectors, present = np.empty((0, 0), np.float32), np.zeros(len(recordings), bool)
    count = 0
    for number, found in enumerate(context.features(extractor, recordings)):
        if "vector" in found:
            if not vectors.size:
                vectors = np.empty((len(recordings), len(found["vector"])), np.float32)
            vectors[count], present[number] = unit(found["vector"]), True
            count += 1
    if count < 2:
        raise FusionkitError(f"'{extractor.name}' found too few vectors to learn from.")
    return vectors[:count], present


def leading_directions(rows: Array, count: int, rng: np.random.Generator) -> Array:
    from sklearn.utils.extmath import randomized_svd

    if not count:
        return rows[:0]
    return np.asarray(
        randomized_svd(rows, count, n_iter=2, random_state=int(rng.integers(2**31)))[2]
    )
