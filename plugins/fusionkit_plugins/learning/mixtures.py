"""Diagonal Gaussian mixtures: likelihoods, EM and alignment, in float32 blocks."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from fusionkit import Array, State

# A block's frames × Gaussians table stays within the processor's cache.
_BLOCK_CELLS, _MOST_BLOCK_FRAMES = 1 << 19, 4096
# Below this, products of posteriors turn denormal, which is very slow.
_LOG_FLOOR = -40.0
# A Gaussian this far down in log-likelihood has under 2% of the best one's share of a frame.
_FAINT = 4.0
_GOLDEN_RATIO = (1 + 5**0.5) / 2
_DITHER = np.log(np.arange(1, _MOST_BLOCK_FRAMES + 1) * _GOLDEN_RATIO % 1, dtype=np.float32)


def _projection(mixture: State) -> Array:
    """Gaussians × terms. Times [x, x², 1], it gives each one's weighted log-likelihood."""
    means, precisions = mixture["means"], 1 / mixture["variances"]
    constants = np.log(mixture["weights"]) + 0.5 * (
        np.log(precisions / (2 * np.pi)) - means**2 * precisions
    ).sum(1)
    return np.hstack([means * precisions, -0.5 * precisions, constants[:, None]], dtype=np.float32)


def _blocks(frames: Array, gaussians: int) -> Iterator[Array]:
    """[x, x², 1], in one buffer that each block overwrites."""
    size, width = int(np.clip(_BLOCK_CELLS // gaussians, 256, _MOST_BLOCK_FRAMES)), frames.shape[1]
    buffer = np.ones((min(size, len(frames)), 2 * width + 1), np.float32)
    for start in range(0, len(frames), size):
        block = frames[start : start + size]
        terms = buffer[: len(block)]
        terms[:, :width] = block
        np.square(block, out=terms[:, width:-1])
        yield terms


def expectation(mixture: State, frames: Array, faint: float = _FAINT) -> tuple[float, Array]:
    """The summed log-likelihood, and each Gaussian's weighted sums of [x, x², 1].

    Most shares are faint. One that is a tenth of the limit is rounded up to it in a tenth of the
    frames and dropped in the rest, so the sums are sparse and still right on average.
    scikit-learn's dense pass would more than double a cold run.
    """
    projection = _projection(mixture)
    total, sums = 0.0, np.zeros(projection.shape)
    for terms in _blocks(frames, len(projection)):
        scores = projection @ terms.T
        peaks = scores.max(0)
        cells = np.flatnonzero(scores >= peaks + (_DITHER[: len(terms)] - faint))
        starts = np.searchsorted(cells, np.arange(len(scores) + 1) * len(terms))
        frame = cells - cells // len(terms) * len(terms)
        shares = np.exp(np.maximum(scores.take(cells) - peaks.take(frame), -faint))
        masses = np.bincount(frame, shares)
        shares /= masses.astype(np.float32).take(frame)
        sums += sparse.csr_array((shares, frame, starts), scores.shape) @ terms
        total += float((peaks + np.log(masses)).sum())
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
    start, projection = 0, _projection(mixture)
    for terms in _blocks(frames, len(projection)):
        scores = terms @ projection.T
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
