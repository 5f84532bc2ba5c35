import attrs
import numpy as np

from fusionkit import Array, provides, setting
from fusionkit_plugins.learning.linear import fit_logistic, with_ones
from fusionkit_plugins.learning.linear_fuser import LinearFuser


@attrs.frozen
class Logistic(LinearFuser):
    """Linear fusion by prior-weighted logistic regression. With one score, it is calibration."""

    name = "logistic"

    prior: float = setting(0.5, "The target prior to fit for", minimum=1e-4, maximum=1 - 1e-4)
    ridge: float = setting(1e-4, "The penalty on squared weights", minimum=0)

    def coefficients(self, scores: Array, labels: Array, weights: Array) -> Array:
        ridge = np.r_[np.full(scores.shape[1], self.ridge * 2 * min(self.prior, 1 - self.prior)), 0]
        return fit_logistic(with_ones(scores), labels, weights, prior=self.prior, ridge=ridge)


fusionkit_components = provides(Logistic)
