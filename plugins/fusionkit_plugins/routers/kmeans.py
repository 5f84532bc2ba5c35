import attrs
import numpy as np
from scipy.special import softmax

from fusionkit import ENROLMENT, Array, Router, State, Table, Trials, provides, setting
from fusionkit_plugins.learning.linear import scaling, standardised

_MOST_POINTS = 20_000
_LIMIT = 4.0


@attrs.frozen
class KMeans(Router):
    """Clusters recordings by their standardised attributes, for a fusion in each cluster."""

    name = "kmeans"

    clusters: int = setting(2, "k; fewer if the recordings are too few", minimum=1, maximum=64)
    attributes: tuple[str, ...] = setting(
        ("*",), "Names or patterns; `enroll.NAME` is the enrolment's", names="attributes"
    )
    softness: float = setting(
        0.0, "Above 0, a trial mixes nearby clusters; 1 is a Gaussian mixture's softness", minimum=0
    )

    def fit(self, trials: Trials, rng: np.random.Generator) -> State:
        names = trials.named(self.attributes)
        # Each recording counts once, however many trials it is in.
        if not any(name.startswith(ENROLMENT) for name in names):
            trials = trials.take(np.unique(trials.tests.index, return_index=True)[1])
        points = trials.take(slice(None, None, len(trials) // _MOST_POINTS + 1)).quality(names)
        scale = scaling(points)
        points = standardised(scale, points, _LIMIT)
        centres = _centres(points, self.clusters, rng)
        spread = _distances(points, centres).min(1).mean() / max(len(names), 1) + 1e-9
        return {
            "names": np.array(names, str),
            "scaling": scale,
            "centres": centres,
            "spread": spread,
        }

    def route(self, state: State, trials: Trials) -> Array:
        points = standardised(state["scaling"], trials.quality(state["names"]), _LIMIT)
        distances = _distances(points, state["centres"])
        if self.softness:
            return np.asarray(softmax(-distances / (2 * self.softness * state["spread"]), axis=1))
        return np.asarray(np.eye(len(state["centres"]))[distances.argmin(1)])

    def describe(self, state: State) -> list[Table]:
        def cell(value: float) -> str:
            mark = ("--", "-", "0", "+", "++")[np.searchsorted([-0.75, -0.25, 0.25, 0.75], value)]
            return f"{mark} ({value:.2f})"

        rows = [[n, *map(cell, centre)] for n, centre in enumerate(state["centres"], 1)]
        return [Table("Centroids, in deviations", ("route", *state["names"].tolist()), rows)]


def _distances(points: Array, centres: Array) -> Array:
    return np.column_stack([((points - centre) ** 2).sum(1) for centre in centres])


def _centres(points: Array, count: int, rng: np.random.Generator) -> Array:
    from sklearn import cluster

    if (count := min(count, len(np.unique(points, axis=0)))) == 1:
        return np.asarray(points.mean(0, keepdims=True))
    centres = cluster.k_means(points, count, random_state=int(rng.integers(2**31)))[0]
    return np.asarray(centres[np.argsort(centres[:, :1].sum(1))])


fusionkit_components = provides(KMeans)
