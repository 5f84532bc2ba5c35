"""Where a case's recordings lie among those that validated the model."""

from collections.abc import Mapping

import attrs
import numpy as np

from fusionkit.core.errors import blame
from fusionkit.core.interfaces import AUDIO_MEANINGS, Meaning
from fusionkit.core.state import Array
from fusionkit.recognition.model import Model
from fusionkit.recognition.validation import SPEECH, validations
from fusionkit.reports.numbers import value_text


@attrs.frozen(eq=False)
class Placement:
    """One side's value of an attribute, and its quantiles in the validation's two groups."""

    value: float | None
    real: Array | None
    simulated: Array | None
    is_speech: bool = False

    @property
    def words(self) -> str:
        if self.value is None or self.real is None:
            return ""
        value, real = np.float32(self.value), self.real
        if real[0] == real[-1] == value:
            return "the same as all"
        if not real[0] <= value <= real[-1]:
            return "below all" if value < real[0] else "above all"
        if value in (real[0], real[-1]):
            return "as low as any" if value == real[0] else "as high as any"
        share = ((real < value).sum() - 0.5) / (len(real) - 1)
        return f"higher than {np.clip(share, 0.01, 0.99):.0%}"

    @property
    def range_text(self) -> str:
        ends = () if self.real is None else self.real[[0, -1]]
        return " to ".join(dict.fromkeys(map(value_text, ends)))

    def is_far_from(self, seen: Array | None) -> bool:
        """Of many attributes, some pass the extremes by chance, so a little slack is allowed."""
        if self.value is None or seen is None:
            return False
        middle, ends = np.median(seen), seen[[0, -1]]
        below, above = np.maximum(0.5 * np.abs(ends - middle), 0.15 * np.abs(ends))
        below = 0.15 * ends[0] if self.is_speech else below
        return not ends[0] - below <= self.value <= ends[1] + above

    @property
    def is_unusual(self) -> bool:
        return self.is_far_from(self.real)

    @property
    def is_simulated(self) -> bool:
        """Whether only the simulated copies were like it."""
        like_copies = self.simulated is not None and not self.is_far_from(self.simulated)
        return self.is_unusual and like_copies

    @property
    def marks(self) -> list[float]:
        """From 0 to 100: the lowest, the 5% and 95% quantiles, the highest, and the value."""
        if self.value is None or self.real is None:
            return []
        points = np.append(np.quantile(self.real, [0, 0.05, 0.95, 1]), np.float32(self.value))
        span = np.ptp(points)
        shares = (points - points.min()) / span if span else np.full(len(points), 0.5)
        return [round(float(100 * share), 1) for share in shares]


@attrs.frozen
class AttributeRow:
    name: str
    meaning: Meaning
    sides: Mapping[str, Placement]


def meanings(model: Model) -> dict[str, Meaning]:
    """Each attribute in words, as its estimator declares them, or else by its name."""
    found = dict(AUDIO_MEANINGS)
    for prefix, estimator in model.system.quality.items():
        with blame(estimator.name, "explaining its attributes"):
            declared = estimator.meanings
        for name in estimator.attributes:
            found[f"{prefix}.{name}"] = declared.get(name, Meaning(f"{prefix}.{name}"))
    return found


def attribute_rows(
    model: Model, quality: Mapping[str, Mapping[str, float | None]]
) -> list[AttributeRow]:
    groups = validations(model.validation)

    def placed(side: str, name: str) -> Placement:
        real, simulated = (group.quality[side].get(name) if group else None for group in groups)
        return Placement(quality[side].get(name), real, simulated, name == SPEECH)

    return [
        AttributeRow(name, meaning, {side: placed(side, name) for side in quality})
        for name, meaning in meanings(model).items()
    ]
