"""The statistical half of the intelligibility model: HOSVD, modified LDA and the classifiers."""

import numpy as np
import scipy.linalg
from scipy.special import logsumexp

from fusionkit import Array, State

_SVM_BLOCKS = 4000
_GAUSSIANS = 8
_HIDDEN_UNITS = 8


def mode_scatters(blocks: Array) -> list[Array]:
    """For each mode, its unfolding times its transpose. Their eigenvectors are the HOSVD's."""
    unfoldings = (np.moveaxis(blocks, m, 0).reshape(blocks.shape[m], -1) for m in (1, 2, 3))
    return [(unfolding @ unfolding.T).astype(float) for unfolding in unfoldings]


def hosvd_projection(scatters: list[Array], ranks: tuple[int, ...]) -> Array:
    """One matrix from a flattened block to its flattened core."""
    projection = np.ones((1, 1))
    for scatter, rank in zip(scatters, ranks, strict=True):
        projection = np.kron(projection, np.linalg.eigh(scatter)[1][:, ::-1][:, :rank])
    return projection.astype(np.float32)


def modified_lda(points: Array, labels: Array, dimensions: int) -> Array:
    """Scatter between each class's mean and the other's points has full rank, unlike LDA's."""
    within, between = np.zeros((2, points.shape[1], points.shape[1]))
    for members in (labels, ~labels):
        own, others = (points[side] - points[members].mean(0) for side in (members, ~members))
        within += own.T @ own / len(own)
        between += others.T @ others / len(others)
    within += 1e-3 * np.trace(within) / len(within) * np.eye(len(within))
    values, vectors = (
        part[..., ::-1][..., :dimensions] for part in scipy.linalg.eigh(between, within)
    )
    return np.asarray(vectors / np.sqrt(values[0]))


def fit_classifier(points: Array, labels: Array, kernel: str, hybrid: bool, seed: int) -> State:
    from sklearn.svm import SVC

    order = np.random.default_rng(seed).permutation(len(points))
    first, second = order[::2][:_SVM_BLOCKS], order[1::2][:_SVM_BLOCKS]
    gamma = 0.5 / points.var(0).sum()
    svm = SVC(kernel=kernel, gamma=gamma, class_weight="balanced").fit(points[first], labels[first])
    state = {"bias": svm.intercept_[0], "direction": svm.dual_coef_[0] @ svm.support_vectors_}
    if kernel == "rbf":
        state |= {"support": svm.support_vectors_, "duals": svm.dual_coef_[0], "gamma": gamma}
    if not hybrid:
        return state
    from sklearn.mixture import GaussianMixture
    from sklearn.neural_network import MLPClassifier

    for name, members in (("clear", labels[first]), ("drowned", ~labels[first])):
        count = min(_GAUSSIANS, max(members.sum() // 50, 1))
        found = GaussianMixture(count, covariance_type="diag", random_state=seed)
        found.fit(points[first][members])
        state[name] = {
            "weights": found.weights_,
            "means": found.means_,
            "spread": found.covariances_,
        }
    # The network learns from blocks that neither part was fitted on.
    network = MLPClassifier(
        [_HIDDEN_UNITS], "tanh", solver="lbfgs", alpha=1.0, max_iter=2000, random_state=seed
    ).fit(_both_parts(state, points[second]), labels[second])
    layers = zip(("hidden", "output"), network.coefs_, network.intercepts_, strict=True)
    return state | {name: {"weights": weights, "bias": bias} for name, weights, bias in layers}


def classify(state: State, points: Array) -> Array:
    """The SVM's margin, or with the hybrid model the network's log-odds."""
    if "hidden" not in state:
        return _margin(state, points)
    hidden = np.tanh(
        _both_parts(state, points) @ state["hidden"]["weights"] + state["hidden"]["bias"]
    )
    return np.asarray(hidden @ state["output"]["weights"] + state["output"]["bias"])[:, 0]


def _margin(state: State, points: Array) -> Array:
    if "support" not in state:
        return np.asarray(points @ state["direction"] + state["bias"])
    support = state["support"]
    distances = (points**2).sum(1)[:, None] - 2 * points @ support.T + (support**2).sum(1)
    return np.asarray(np.exp(-state["gamma"] * distances) @ state["duals"] + state["bias"])


def _log_likelihood(mixture: State, points: Array) -> Array:
    terms = (points[:, None] - mixture["means"]) ** 2 / mixture["spread"] + np.log(
        mixture["spread"]
    )
    return np.asarray(logsumexp(np.log(mixture["weights"]) - terms.sum(2) / 2, axis=1))


def _both_parts(state: State, points: Array) -> Array:
    ratio = _log_likelihood(state["clear"], points) - _log_likelihood(state["drowned"], points)
    return np.asarray(np.c_[_margin(state, points), np.arcsinh(ratio) / 3])
