import attrs
import numpy as np

from fusionkit import Array, provides
from fusionkit_plugins.learning.quality_fuser import QualityFuser


@attrs.frozen
class QualityMeasures(QualityFuser):
    """Linear fusion plus terms in each attribute's lower and higher side, as public recipes do."""

    name = "quality-measures"

    def terms(self, enrolment: Array, test: Array, others: Array) -> tuple[Array, Array]:
        return np.c_[np.minimum(enrolment, test), np.maximum(enrolment, test), others], test[:, :0]


fusionkit_components = provides(QualityMeasures)
