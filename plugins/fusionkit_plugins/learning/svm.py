"""A linear SVM for each speaker, against the background's recordings."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import partial

import attrs
import numpy as np
from scipy.linalg import cho_factor, cho_solve

from fusionkit import Array, Context, Recording, State, VectorClassifier, setting
from fusionkit_plugins.learning.vectors import stacked, unit

_FIRST_ACTIVE = 256
# Outweighs the rounding in a float32 Gram matrix, however high the cost.
_LEAST_RIDGE = 1e-4
# NAP may remove one direction for this many tokens, and for this many repeated recordings.
_TOKENS_PER_DIRECTION, _RECORDINGS_PER_DIRECTION = 16, 4


def train_svm(gram: Array, signs: Array, costs: Array) -> Array:
    """Each point's weight in the squared-hinge SVM. A constant in `gram` stands for the bias.

    Newton's method on the points inside the margin. It is written here because importing
    scikit-learn would double the time of a cold `compare`.
    """
    nearness = gram[signs > 0].sum(0)
    active = (signs > 0) | (nearness >= np.sort(nearness)[-_FIRST_ACTIVE:][0])
    for _ in range(50):
        weights, rows = np.zeros(len(signs)), gram[active]
        system = rows.compress(active, axis=1).astype(float)
        system.flat[:: len(system) + 1] += np.maximum(0.5 / costs[active], _LEAST_RIDGE)
        factor = cho_factor(system.T, lower=True, overwrite_a=True, check_finite=False)
        weights[active] = cho_solve(factor, signs[active], check_finite=False)
        inside = signs * (weights[active].astype(gram.dtype) @ rows) < 1
        if (inside == active).all():
            break
        active = inside
    return weights


@attrs.frozen
class FrequencySvm(VectorClassifier):
    """Relative frequencies of some tokens, scaled by the background's (TFLLR), in an SVM."""

    cost: float = setting(1.0, "The SVM's C, with the classes balanced", minimum=1e-6)
    impostors: int = setting(1500, "The most background recordings to use", minimum=1, maximum=5000)
    power: float = setting(0.5, "Frequencies are raised to this", minimum=0.1, maximum=1)
    nuisance: int = setting(
        0, "NAP: the most directions to remove, of those in which one speaker varies", minimum=0
    )

    def prepare(self, context: Context) -> State:
        """What `frequencies` needs to learn first."""
        return {}

    @abstractmethod
    def frequencies(self, prepared: State, recording: Recording) -> Array | None: ...

    def fit(self, context: Context) -> State:
        prepared = self.prepare(context)
        order = context.rng.permutation(len(context.background))[: self.impostors]
        chosen = [context.background[number] for number in order]
        found = list(context.map(partial(self.frequencies, prepared), chosen, 32))
        rows = np.array([row for row in found if row is not None])
        if len(rows) < 2:
            return {}
        usual = rows.mean(0)
        usual = np.maximum(usual, 0.05 * usual.mean())
        state = {"prepared": prepared, "scale": usual ** (0.5 - self.power), "centre": 0.0}
        state["centre"] = (rows**self.power * state["scale"]).mean(0)
        if self.nuisance:
            speakers = [r.speaker for r, row in zip(chosen, found, strict=True) if row is not None]
            state["nuisance"] = self._nuisance(self._scaled(state, rows), np.array(speakers, str))
        background = self._scaled(state, rows).astype(np.float32)
        return state | {"background": background, "gram": background @ background.T + 1}

    def _nuisance(self, vectors: Array, speakers: Array) -> Array:
        """The leading directions of the scatter within speakers, as rows."""
        names, speaker = np.unique(speakers, return_inverse=True)
        means = np.array([vectors[speaker == number].mean(0) for number in range(len(names))])
        count = min(
            self.nuisance,
            vectors.shape[1] // _TOKENS_PER_DIRECTION,
            (len(vectors) - len(names)) // _RECORDINGS_PER_DIRECTION,
        )
        return np.asarray(np.linalg.svd(vectors - means[speaker], full_matrices=False)[2][:count])

    def _scaled(self, state: State, frequencies: Array) -> Array:
        vectors = frequencies**self.power * state["scale"] - state["centre"]
        if "nuisance" in state:
            vectors = vectors - vectors @ state["nuisance"].T @ state["nuisance"]
        return unit(vectors)

    def embed(self, state: State, recording: Recording) -> Array | None:
        found = self.frequencies(state["prepared"], recording) if state else None
        return None if found is None else self._scaled(state, found)

    def enroll(self, state: State, recordings: Sequence[Recording]) -> State:
        own, _ = self.embed_all(state, recordings)
        if not len(own):
            return {}
        points = np.vstack([own.astype(np.float32), state["background"]])
        signs = np.where(np.arange(len(points)) < len(own), 1.0, -1.0)
        costs = (
            self.cost * len(points) / (2 * np.where(signs > 0, len(own), len(points) - len(own)))
        )
        gram = np.empty((len(points), len(points)), np.float32)
        gram[len(own) :, len(own) :] = state["gram"]
        gram[: len(own)] = points[: len(own)] @ points.T + 1
        gram[:, : len(own)] = gram[: len(own)].T
        weights = train_svm(gram, signs, costs)
        return {"direction": weights.astype(np.float32) @ points, "bias": weights.sum()}

    def compare(self, state: State, models: Sequence[State], vectors: Array) -> Array:
        return np.asarray(
            stacked(models, "direction") @ vectors.T + stacked(models, "bias")[:, None]
        )
