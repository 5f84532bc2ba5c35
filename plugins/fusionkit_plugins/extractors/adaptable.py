import attrs
import numpy as np

from fusionkit import Array, Context, Extractor, Recording, State, provides, setting, uses
from fusionkit_plugins.learning.pool import Pool
from fusionkit_plugins.learning.vectors import leading_directions, unit

_DIRECTIONS = 32
# A direction in which one speaker's unit vectors vary this much is damped by √2.
_USUAL_VARIANCE = 0.003
_PRIOR_RECORDINGS = 20


@attrs.frozen
class Adaptable(Extractor):
    """Another extractor's vector, which `fusionkit adapt` may correct for a new domain.

    In training it also makes up domains. It turns all vectors by one angle, which keeps their
    cosines but spoils what a back end has learned, and adds one offset, which makes them alike.
    """

    name = "adaptable"
    gives = ("vector",)
    worth_caching = False

    vectors: Extractor = uses("network", "What gives each recording its vector", needs="vector")
    angle: tuple[float, ...] = setting(
        (0.25, 0.8), "A made-up domain's turn, in radians", minimum=0
    )
    offset: float = setting(
        0.35, "The most that a made-up domain adds to strangers' cosine", minimum=0, maximum=0.95
    )
    likeness: float = setting(
        0.18, "Adapting lowers strangers' mean cosine to this, if it is higher", minimum=0
    )

    def made_up_domain(self, state: State, rng: np.random.Generator) -> State:
        angle, share = rng.uniform(min(self.angle), max(self.angle)), rng.uniform(0, self.offset)
        return {"seed": rng.integers(1 << 32), "angle": angle, "share": share}

    def adapt(self, state: State, context: Context) -> State:
        pool = Pool.of(context, self.vectors)
        excess = max(1 - np.sqrt(self.likeness) / (np.linalg.norm(pool.mean) + 1e-12), 0)
        # Each vector's difference from the mean of the others of its speaker.
        others = pool.same_speaker & ~np.eye(len(pool.vectors), dtype=bool)
        counts = others.sum(1)
        rows, counts = counts > 0, counts[counts > 0, None]
        residuals = pool.vectors[rows] - others[rows].astype(np.float32) @ pool.vectors / counts
        residuals *= np.sqrt(counts / (counts + 1))
        count = min(_DIRECTIONS, len(residuals) // 4, residuals.shape[1] // 4)
        directions = leading_directions(residuals, count, context.rng)
        variances = ((residuals @ directions.T) ** 2).sum(0) / (len(residuals) + _PRIOR_RECORDINGS)
        arrays = {
            "mean": pool.mean,
            "shift": pool.trust * excess * pool.mean,
            "directions": directions,
            "damping": 1 - (1 + variances / _USUAL_VARIANCE) ** -0.5,
        }
        return {name: np.asarray(array, np.float32) for name, array in arrays.items()}

    def extract(self, state: State, recording: Recording) -> State:
        if (vector := recording.features(self.vectors).get("vector")) is None:
            return {}
        if not state:
            return {"vector": vector}
        moved = (_displaced if "seed" in state else _corrected)(state, unit(vector))
        return {"vector": (unit(moved) * np.linalg.norm(vector)).astype(np.float32)}


def _corrected(state: State, vector: Array) -> Array:
    nuisance = state["damping"] * (state["directions"] @ (vector - state["mean"]))
    return np.asarray(vector - state["shift"] - nuisance @ state["directions"])


def _displaced(state: State, vector: Array) -> Array:
    rng, turned = np.random.default_rng(int(state["seed"])), vector.copy()
    first, second = rng.permutation(len(vector) // 2 * 2).reshape(2, -1)
    planes = (vector[first] + 1j * vector[second]) * np.exp(1j * state["angle"])
    turned[first], turned[second] = planes.real, planes.imag
    offset = unit(rng.standard_normal(len(vector)))
    return np.asarray(np.sqrt(1 - state["share"]) * turned + np.sqrt(state["share"]) * offset)


fusionkit_components = provides(Adaptable)
