import attrs
import numpy as np

from fusionkit import Array, provides, setting
from fusionkit_plugins.learning.linear import balanced, fit_logistic, with_ones
from fusionkit_plugins.learning.linear_fuser import LinearFuser


@attrs.frozen
class LinearSvm(LinearFuser):
    """Linear fusion by a squared-hinge SVM on standardised scores, then calibrated to an LLR."""

    name = "linear-svm"

    cost: float = setting(100.0, "The SVM's C, for trial weights that sum to 1", minimum=1e-6)

    def coefficients(self, scores: Array, labels: Array, weights: Array) -> Array:
        from sklearn.svm import LinearSVC

        # A large constant input leaves the bias all but unpenalised.
        svm = LinearSVC(C=self.cost, dual=False, intercept_scaling=10)
        plane = svm.fit(scores, labels, balanced(labels, weights)).coef_[0]
        slope, offset = fit_logistic(with_ones(scores @ plane), labels, weights)
        return np.asarray(np.r_[slope * plane, offset])


fusionkit_components = provides(LinearSvm)
