import attrs
import numpy as np

from fusionkit import Array, provides, setting
from fusionkit_plugins.common.linear import balanced, fit_logistic, with_ones
from fusionkit_plugins.common.linear_fuser import LinearFuser


@attrs.frozen
class LinearSvm(LinearFuser):
    """Linear fusion by a squared-hinge SVM on standardised scores, then calibrated to an LLR."""

    name = "linear-svm"

    cost: float = setting(100.0, "The SVM's C, for trial weights that sum to 1", minimum=1e-6)

    def coefficients(self, scores: Array, labels: Array, weights: Array) -> Array:
        inputs, signs = with_ones(scores), np.where(labels, 1.0, -1.0)
        mass = 2 * self.cost * balanced(labels, weights)
        ridge = np.diag(np.r_[np.ones(scores.shape[1]), 1e-6])
        inside = np.ones(len(labels), bool)
        # With few inputs, Newton's method on the trials inside the margin ends in a few steps.
        for _ in range(50):
            rows = inputs.compress(inside, axis=0)
            weighted = rows.T * mass[inside]
            plane = np.linalg.solve(weighted @ rows + ridge, weighted @ signs[inside])
            previous, inside = inside, signs * (inputs @ plane) < 1
            if (previous == inside).all() or not inside.any():
                break
        slope, offset = fit_logistic(with_ones(scores @ plane[:-1]), labels, weights)
        return np.asarray(np.r_[slope * plane[:-1], offset])


fusionkit_components = provides(LinearSvm)
