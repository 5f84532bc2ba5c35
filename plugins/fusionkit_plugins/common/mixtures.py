"""Diagonal Gaussian mixtures: likelihoods, EM and alignment, in float32 blocks."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from fusionkit import Array, State

# A block's frames × Gaussians table stays within a core's cache.
_BLOCK_CELLS = 1 << 18
# Below this, products of posteriors turn denormal, which is very slow.
_LOG_FLOOR = -40.0
# This far down in log-likelihood, a Gaussian has under 0.04% of the best one's share of a frame.
_NEGLIGIBLE = 8.0


def _projection(mixture: State) -> Array:
    """[x, x², 1] times this matrix gives each Gaussian's weighted log-likelihood."""
    means, precisions = mixture["means"], 1 / mixture["variances"]
    constants = np.log(mixture["weights"]) + 0.5 * (
        np.log(precisions / (2 * np.pi)) - means**2 * precisions
    ).sum(1)
    return np.ascontiguousarray(
        np.c_[means * precisions, -0.5 * precisions, constants].T, np.float32
    )


def _scored_blocks(mixture: State, frames: Array) -> Iterator[tuple[Array, Array]]:
    """[x, x², 1] and the log-likelihoods, in two buffers that each block overwrites."""
    projection, width = _projection(mixture), frames.shape[1]
    size = int(np.clip(_BLOCK_CELLS // projection.shape[1], 256, 2048))
    expanded = np.ones((size, 2 * width + 1), np.float32)
    scores = np.empty((size, projection.shape[1]), np.float32)
    for start in range(0, len(frames), size):
        block = frames[start : start + size]
        terms = expanded[: len(block)]
        terms[:, :width] = block
        np.square(block, out=terms[:, width:-1])
        yield terms, np.matmul(terms, projection, out=scores[: len(block)])


def expectation(mixture: State, frames: Array) -> tuple[float, Array]:
    """The summed log-likelihood, and each Gaussian's weighted sums of [x, x², 1].

    A frame is shared only among the Gaussians near its best one, which are about one in twenty.
    """
    count = len(mixture["weights"])
    total, sums = 0.0, np.zeros((count, 2 * frames.shape[1] + 1))
    for terms, scores in _scored_blocks(mixture, frames):
        peaks = scores[np.arange(len(scores)), scores.argmax(1)]
        cells = np.flatnonzero(scores >= (peaks - _NEGLIGIBLE)[:, None]).astype(np.int32)
        rows = cells // count
        shares = np.exp(scores.take(cells) - peaks.take(rows))
        starts = np.searchsorted(rows, np.arange(len(scores) + 1, dtype=np.int32))
        masses = np.add.reduceat(shares, starts[:-1])
        table = shares, cells - rows * count, starts.astype(np.int32)
        # Dividing the narrow side is cheaper than dividing the posteriors.
        sums += sparse.csc_array(table, (count, len(scores))) @ (terms / masses[:, None])
        total += float((peaks + np.log(masses)).sum(dtype=np.float64))
    return total, sums


def maximisation(sums: Array, previous: State, variance_floor: Array) -> State:
    """A Gaussian that was given almost no frames stays where it was."""
    counts, width = sums[:, -1:], sums.shape[1] // 2
    moments = sums[:, :-1] / np.maximum(counts, 1e-30)
    variances = np.maximum(moments[:, width:] - moments[:, :width] ** 2, variance_floor)
    weights = np.maximum(counts[:, 0], 1e-3)
    return {
        "weights": weights / weights.sum(),
        "means": np.where(counts > 1, moments[:, :width], previous["means"]),
        "variances": np.where(counts > 1, variances, previous["variances"]),
    }


def split(mixture: State, rng: np.random.Generator) -> State:
    """Each Gaussian as two, 0.2 deviations to either side."""
    step = 0.2 * np.sqrt(mixture["variances"]) * rng.choice([-1, 1], mixture["means"].shape)
    return {
        "weights": np.tile(mixture["weights"] / 2, 2),
        "means": np.r_[mixture["means"] + step, mixture["means"] - step],
        "variances": np.tile(mixture["variances"], (2, 1)),
    }


def align(mixture: State, frames: Array, top: int) -> State:
    """Each frame's best Gaussians, their posteriors among themselves, and its log-likelihood."""
    top = min(top, len(mixture["weights"]))
    best, logs = np.empty((top, len(frames)), np.int16), np.empty((top, len(frames)), np.float32)
    start = 0
    for _, scores in _scored_blocks(mixture, frames):
        cells, rows = scores.reshape(-1), np.arange(len(scores)) * scores.shape[1]
        for rank in range(top):
            best[rank, start : start + len(rows)] = found = scores.argmax(1)
            logs[rank, start : start + len(rows)] = cells[rows + found]
            cells[rows + found] = -np.inf
        start += len(rows)
    posteriors = np.exp(np.maximum(logs - logs[0], _LOG_FLOOR))
    masses = posteriors.sum(0)
    return {
        "gaussians": best.T,
        "posteriors": (posteriors / masses).T,
        "likelihood": logs[0] + np.log(masses),
    }
