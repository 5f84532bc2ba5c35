"""Back ends: classifiers that compare one vector per recording."""

from abc import abstractmethod

import attrs
import numpy as np
from scipy import sparse

from fusionkit import (
    Array,
    Context,
    Extractor,
    FusionkitError,
    Recording,
    State,
    VectorClassifier,
    setting,
    uses,
)
from fusionkit_plugins.learning.augmentation import Steps
from fusionkit_plugins.learning.pool import Pool
from fusionkit_plugins.learning.vectors import gathered, unit


@attrs.frozen
class BackEnd(VectorClassifier):
    """A classifier that learns how one speaker's vectors vary, and allows for it."""

    vectors: Extractor = uses("supervector", "What gives each recording its vector", needs="vector")
    augmentation: Steps | None = uses("none", "A `chain` that makes degraded copies to learn from")
    dev: bool = setting(
        False, "Whether to learn from dev too; the fuser then gets out-of-fold scores"
    )

    centre: bool = setting(
        True, "Whether to subtract the training mean. It makes outsiders look alike"
    )

    @property
    def learns_from_dev(self) -> bool:
        return self.dev

    @abstractmethod
    def learn(self, residuals: Array, means: Array, rng: np.random.Generator) -> State:
        """From each vector's deviation from its speaker's mean, and those means, centred."""

    @abstractmethod
    def project(self, state: State, vector: Array) -> Array: ...

    def fit(self, context: Context) -> State:
        copies = self.augmentation.training_copies(context)[0] if self.augmentation else []
        recordings = [*context.background, *copies, *context.dev]
        vectors, present = gathered(context, self.vectors, recordings)
        names = np.array([str(recording.speaker) for recording in recordings])[present]
        _, speaker, counts = np.unique(names, return_inverse=True, return_counts=True)
        centre = vectors.mean(0, dtype=np.float64).astype(np.float32)
        vectors -= centre
        shares = (1 / counts[speaker]).astype(np.float32)
        means = sparse.csr_array((shares, (speaker, np.arange(len(speaker))))) @ vectors
        for row, own in zip(vectors, speaker, strict=True):
            row -= means[own]
            # Deviations from a mean of few are too small by this much.
            row *= np.sqrt(counts[own] / max(counts[own] - 1, 1))
        repeated = counts[speaker] > 1
        residuals = vectors if repeated.all() else vectors[repeated]
        return {"centre": centre * self.centre, **self.learn(residuals, means, context.rng)}

    def adapt(self, state: State, context: Context) -> State:
        if not self.centre:
            return state
        pool = Pool.of(context, self.vectors)
        centre = state["centre"] + pool.trust * (pool.mean - state["centre"])
        return {**state, "centre": centre.astype(np.float32)}

    def embed(self, state: State, recording: Recording) -> Array | None:
        if (vector := recording.features(self.vectors).get("vector")) is None:
            return None
        if vector.shape != state["centre"].shape:
            raise FusionkitError(
                f"{recording.id} has a vector of {len(vector)} values, and the system was trained "
                f"on {len(state['centre'])}."
            )
        return self.project(state, unit(vector) - state["centre"])


def shrunk_covariance(rows: Array, shrinkage: float) -> Array:
    """Pulled towards a sphere of the same size, and further where the rows are few."""
    size = rows.shape[1]
    if size > 4096:
        raise FusionkitError(f'Vectors of {size} values are too long for this. Use method = "nap".')
    covariance = (rows.T @ rows).astype(float) / max(len(rows), 1)
    shrinkage = max(shrinkage, size / (size + 4 * len(rows)))
    return np.asarray(
        (1 - shrinkage) * covariance + shrinkage * (np.trace(covariance) / size or 1) * np.eye(size)
    )
