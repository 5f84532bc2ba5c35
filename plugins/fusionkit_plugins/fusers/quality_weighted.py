import attrs
import numpy as np

from fusionkit import Array, provides
from fusionkit_plugins.learning.quality_fuser import QualityFuser


@attrs.frozen
class QualityWeighted(QualityFuser):
    """Fusion whose weights and offset follow both sides' quality, and the mismatch between them."""

    name = "quality-weighted"

    def terms(self, enrolment: Array, test: Array, others: Array) -> tuple[Array, Array]:
        each = np.c_[enrolment, test, others]
        return np.c_[each, np.abs(enrolment - test), enrolment * test], each


fusionkit_components = provides(QualityWeighted)
