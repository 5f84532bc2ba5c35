"""What the levels that build on a universal background model need from it."""

from collections.abc import Iterable

import attrs
import numpy as np
from scipy import sparse

from fusionkit import Array, Extractor, Recording, State, uses

MIN_FRAMES = 10


@attrs.frozen
class Aligner(Extractor):
    """A mixture over `frames`, whose state holds `weights`, `means` and `variances`."""

    framewise = True
    gives = ("time", "gaussians", "posteriors", "likelihood")

    frames: Extractor = uses("mfcc", "The frame features", needs="frames")

    def statistics(self, mixture: State, recordings: Iterable[Recording]) -> tuple[Array, Array]:
        """Each Gaussian's count, and its sum of deviations from its mean, in standard units."""
        counts, sums = np.zeros(len(mixture["means"])), np.zeros(mixture["means"].shape)
        for recording in recordings:
            aligned, frames = recording.features(self), recording.features(self.frames)["frames"]
            gaussians, posteriors = aligned["gaussians"], aligned["posteriors"].ravel()
            starts = np.arange(len(frames) + 1) * gaussians.shape[1]
            shape = len(counts), len(frames)
            sums += sparse.csc_array((posteriors, gaussians.ravel(), starts), shape) @ frames
            counts += np.bincount(gaussians.ravel(), posteriors, len(counts))
        return counts, (sums - counts[:, None] * mixture["means"]) / np.sqrt(mixture["variances"])

    def shares(self, recording: Recording, count: int) -> Array | None:
        """How often each of the Gaussians is among a frame's closest. None without speech."""
        closest = recording.features(self)["gaussians"]
        if len(closest) < MIN_FRAMES:
            return None
        return np.asarray(np.bincount(closest.ravel(), minlength=count) / closest.size)

    def adapted(
        self, mixture: State, recordings: Iterable[Recording], relevance: float
    ) -> Array | None:
        """How far MAP adaptation moves each mean, in standard units. None without speech."""
        counts, deviations = self.statistics(mixture, recordings)
        if counts.sum() < MIN_FRAMES:
            return None
        return np.asarray(deviations / (counts[:, None] + relevance), np.float32)
