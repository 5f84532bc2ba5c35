from collections.abc import Iterator, Mapping, Sequence
from typing import Literal

import attrs
import numpy as np
from scipy import sparse

from fusionkit import Array, Context, Recording, State, VectorClassifier, provides, setting, uses
from fusionkit_plugins.learning.alignment import MIN_FRAMES, Aligner
from fusionkit_plugins.learning.vectors import stacked

_BLOCK_FRAMES = 8192
_MODELS_AT_ONCE = 128
_SPARE_MODELS = 0.1


@attrs.frozen
class Gmm(VectorClassifier):
    """The acoustic level: a UBM with MAP-adapted means, and the mean log-likelihood ratio."""

    name = "gmm"

    ubm: Aligner = uses("ubm", "The background model")
    relevance: float = setting(16.0, "The MAP relevance factor", minimum=0.01)
    scoring: Literal["top", "linear"] = setting(
        "top", "The ratio over each frame's closest Gaussians, or its faster linear approximation"
    )

    @property
    def scores_vectors(self) -> bool:
        return self.scoring == "linear"

    def part_states(self, state: State) -> Mapping[str, str | None]:
        return {"ubm": ""}

    def fit(self, context: Context) -> State:
        return context.state(self.ubm)

    def enroll(self, state: State, recordings: Sequence[Recording]) -> State:
        offsets = self.ubm.adapted(state, recordings, self.relevance)
        return {} if offsets is None else {"offsets": offsets}

    def embed(self, state: State, recording: Recording) -> Array | None:
        counts, deviations = self.ubm.statistics(state, [recording])
        if counts.sum() < MIN_FRAMES:
            return None
        return np.asarray(deviations.ravel() / counts.sum(), np.float32)

    def compare(self, state: State, models: Sequence[State], vectors: Array) -> Array:
        return np.asarray(stacked(models, "offsets").reshape(len(models), -1) @ vectors.T)

    def score(
        self, state: State, models: Sequence[State], probes: Sequence[Recording], pairs: Array
    ) -> Array:
        if self.scores_vectors:
            return super().score(state, models, probes, pairs)
        scores = np.full((len(models), len(probes)), np.nan)
        lengths = np.array([len(probe.features(self.ubm)["time"]) for probe in probes])
        wanted = np.zeros((len(probes), len(models)), bool)
        wanted[pairs[:, 1], pairs[:, 0]] = lengths[pairs[:, 1]] >= MIN_FRAMES
        for members in _alike(wanted):
            faced = np.flatnonzero(wanted[members].any(0))
            recordings, owners = [probes[m] for m in members], np.repeat(members, lengths[members])
            for some in np.array_split(faced, -(-len(faced) // _MODELS_AT_ONCE)):
                totals = np.zeros((len(probes), len(some)))
                for start, ratios in self._blocks(state, [models[m] for m in some], recordings):
                    present, first = np.unique(owners[start : start + len(ratios)], True)
                    totals[present] += np.add.reduceat(ratios, first, dtype=np.float64)
                scores[np.ix_(some, members)] = totals[members].T / lengths[members]
        return np.asarray(scores[pairs[:, 0], pairs[:, 1]])

    def _blocks(
        self, state: State, models: Sequence[State], recordings: Sequence[Recording]
    ) -> Iterator[tuple[int, Array]]:
        planes, aligned = _planes(state, models), [r.features(self.ubm) for r in recordings]
        frames = np.concatenate([r.features(self.ubm.frames)["frames"] for r in recordings])
        gaussians = np.concatenate([found["gaussians"] for found in aligned])
        posteriors = np.concatenate([found["posteriors"] for found in aligned])
        for start in range(0, len(frames), _BLOCK_FRAMES):
            rows = slice(start, start + _BLOCK_FRAMES)
            yield start, _ratios(planes, frames[rows], gaussians[rows], posteriors[rows])


def _alike(wanted: Array) -> Iterator[Array]:
    """Groups of probes that face nearly the same models, and are quicker to score together."""
    counts = wanted.sum(1)
    while counts.any():
        leader = wanted[counts.argmax()]
        differences = (wanted != leader).sum(1)
        members = np.flatnonzero((counts > 0) & (differences <= _SPARE_MODELS * leader.sum()))
        counts[members] = 0
        yield members


def _planes(ubm: State, models: Sequence[State]) -> Array:
    """Gaussians × models × terms. Times [x, 1], it gives what a model adds to a log-likelihood.

    That is δ·z − δ²/2, for a mean moved by δ and a frame at z, both in standard units.
    """
    offsets = np.stack([model["offsets"] for model in models], axis=1)
    planes = np.empty((*offsets.shape[:2], offsets.shape[2] + 1), np.float32)
    scales, means = (a.astype(np.float32) for a in (ubm["variances"] ** -0.5, ubm["means"]))
    slopes = np.multiply(offsets, scales[:, None], out=planes[..., :-1])
    halves = np.einsum("gmd,gmd->gm", offsets, offsets) / 2
    planes[..., -1] = -np.einsum("gmd,gd->gm", slopes, means) - halves
    return planes


def _ratios(planes: Array, frames: Array, gaussians: Array, posteriors: Array) -> Array:
    """Entries are sorted by Gaussian, so that each needs one matrix product for all models."""
    order = np.argsort(gaussians, axis=None, kind="stable")
    rows = order // gaussians.shape[1]
    terms = np.hstack([frames, np.ones((len(frames), 1))], dtype=np.float32).take(rows, 0)
    gains = np.empty((len(order), planes.shape[1]), np.float32)
    ends = np.bincount(gaussians.ravel()).cumsum().tolist()
    for start, end, plane in zip([0, *ends], ends, planes, strict=False):
        if end > start:
            terms[start:end].dot(plane.T, gains[start:end])
    np.exp(np.clip(gains, -40, 60, out=gains), out=gains)
    shares = posteriors.take(order), rows, np.arange(len(order) + 1)
    return np.asarray(np.log(sparse.csc_array(shares, (len(frames), len(order))) @ gains))


fusionkit_components = provides(Gmm)
