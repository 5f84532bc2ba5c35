from collections.abc import Iterator, Sequence
from typing import Literal

import attrs
import numpy as np

from fusionkit import Array, Context, Recording, State, provides, setting, uses
from fusionkit_plugins.common.alignment import MIN_FRAMES, Aligner
from fusionkit_plugins.common.summaries import SummaryClassifier, stacked

_BLOCK_FRAMES = 8192
_MODELS_AT_ONCE = 128


@attrs.frozen
class Gmm(SummaryClassifier):
    """The acoustic level: a UBM with MAP-adapted means, and the mean log-likelihood ratio."""

    name = "gmm"

    ubm: Aligner = uses("ubm", "The background model")
    relevance: float = setting(16.0, "The MAP relevance factor", minimum=0.01)
    scoring: Literal["top", "linear"] = setting(
        "top", "The ratio over each frame's closest Gaussians, or its faster linear approximation"
    )

    @property
    def scores_summaries(self) -> bool:
        return self.scoring == "linear"

    def fit(self, context: Context) -> State:
        return context.state(self.ubm)

    def enroll(self, state: State, recordings: Sequence[Recording]) -> State:
        offsets = self.ubm.adapted(state, recordings, self.relevance)
        return {} if offsets is None else {"offsets": offsets}

    def summarise(self, state: State, recording: Recording) -> Array | None:
        counts, deviations = self.ubm.statistics(state, [recording])
        if counts.sum() < MIN_FRAMES:
            return None
        return np.asarray(deviations.ravel() / counts.sum(), np.float32)

    def compare(self, state: State, models: Sequence[State], summaries: Array) -> Array:
        return np.asarray(stacked(models, "offsets").reshape(len(models), -1) @ summaries.T)

    def score(
        self, state: State, models: Sequence[State], probes: Sequence[Recording], pairs: Array
    ) -> Array:
        if self.scores_summaries:
            return super().score(state, models, probes, pairs)
        scores = np.full((len(models), len(probes)), np.nan)
        # Probes that face the same models, such as one recording's streams, are scored together.
        groups: dict[bytes, list[int]] = {}
        for probe in np.unique(pairs[:, 1]):
            if len(probes[probe].features(self.ubm)["time"]) >= MIN_FRAMES:
                faced = np.unique(pairs[pairs[:, 1] == probe, 0]).astype(int)
                groups.setdefault(faced.tobytes(), []).append(probe)
        planes = _planes(models)
        for key, members in groups.items():
            faced, recordings = np.frombuffer(key, int), [probes[probe] for probe in members]
            lengths = [len(recording.features(self.ubm)["time"]) for recording in recordings]
            owners = np.repeat(np.arange(len(members)), lengths)
            for some in np.array_split(faced, -(-len(faced) // _MODELS_AT_ONCE)):
                totals = np.zeros((len(members), len(some)))
                for start, ratios in self._blocks(state, planes[some], recordings):
                    present, first = np.unique(owners[start : start + len(ratios)], True)
                    totals[present] += np.add.reduceat(ratios, first, dtype=np.float64)
                scores[np.ix_(some, np.array(members))] = totals.T / lengths
        return np.asarray(scores[pairs[:, 0], pairs[:, 1]])

    def frame_llrs(self, state: State, models: Sequence[State], recording: Recording) -> Array:
        """Frames × models, for the frames in `recording.features(self.ubm)["time"]`."""
        blocks = [ratios for _, ratios in self._blocks(state, _planes(models), [recording])]
        return np.concatenate([np.empty((0, len(models)), np.float32), *blocks])

    def _blocks(
        self, state: State, planes: Array, recordings: Sequence[Recording]
    ) -> Iterator[tuple[int, Array]]:
        aligned = [recording.features(self.ubm) for recording in recordings]
        frames = np.concatenate([r.features(self.ubm.frames)["frames"] for r in recordings])
        gaussians = np.concatenate([found["gaussians"] for found in aligned])
        posteriors = np.concatenate([found["posteriors"] for found in aligned])
        for start in range(0, len(frames), _BLOCK_FRAMES):
            rows = slice(start, start + _BLOCK_FRAMES)
            yield start, _ratios(state, planes, frames[rows], gaussians[rows], posteriors[rows])


def _planes(models: Sequence[State]) -> Array:
    """Models × Gaussians × [δ, −δ²/2]: moving a mean by δ adds δ·z − δ²/2 to its log-likelihood."""
    offsets = np.array([model["offsets"] for model in models])
    halves = -0.5 * np.einsum("mcd,mcd->mc", offsets, offsets)
    return np.concatenate([offsets, halves[..., None]], axis=2)


def _ratios(ubm: State, planes: Array, frames: Array, gaussians: Array, posteriors: Array) -> Array:
    """Entries are sorted by Gaussian, so that each needs one matrix product for all models."""
    order = np.argsort(gaussians, axis=None, kind="stable")
    sorted_gaussians = gaussians.ravel()[order]
    standard = np.ones((len(order), frames.shape[1] + 1), np.float32)
    centred = (
        frames[order // gaussians.shape[1]] - ubm["means"].astype(np.float32)[sorted_gaussians]
    )
    scales = (ubm["variances"] ** -0.5).astype(np.float32)
    np.multiply(centred, scales[sorted_gaussians], out=standard[:, :-1])
    gains = np.empty((len(order), len(planes)), np.float32)
    ends = np.bincount(sorted_gaussians).cumsum().tolist()
    for start, end, plane in zip([0, *ends], ends, planes.transpose(1, 2, 0), strict=False):
        if end > start:
            np.matmul(standard[start:end], plane, out=gains[start:end])
    np.exp(np.clip(gains, -40, 60, out=gains), out=gains)
    place = np.empty(len(order), int)
    place[order] = np.arange(len(order))
    return np.asarray(
        np.log(np.einsum("tk,tkm->tm", posteriors, gains[place.reshape(gaussians.shape)]))
    )


fusionkit_components = provides(Gmm)
