"""What a reader must know before relying on a case's figure."""

import math
from collections.abc import Iterator, Sequence

from fusionkit.core.interfaces import Meaning
from fusionkit.recognition.comparison import Comparison
from fusionkit.recognition.model import Origin
from fusionkit.recognition.validation import Validation
from fusionkit.reports.case_quality import AttributeRow, Placement
from fusionkit.reports.exhibits import Exhibit
from fusionkit.reports.numbers import ratio_text, value_text

FEW_SPEAKERS = 20
Caution = tuple[str, str]


def on_the_model(origin: Origin, exhibits: Sequence[Exhibit]) -> Iterator[Caution]:
    if seen := [exhibit.name for exhibit in exhibits if exhibit.in_model]:
        yield (
            "A recording of this case was in the model's data.",
            f"The model learned from {', '.join(seen)}, so the figure is biased. Take it out of "
            "the data, and make the model again.",
        )
    if not origin.adapted_from:
        yield (
            "The model was not adapted to this case.",
            "Its calibration and validation come from its training data. They hold only if those "
            "speakers and recording conditions are like the case's.",
        )
    elif not origin.labelled:
        yield (
            "The model was not calibrated or validated for this case.",
            "It was adapted to recordings without speakers' names, which cannot measure errors.",
        )
    for warning in origin.warnings:
        yield "When the model was made:", warning


def on_the_validation(
    real: Validation | None, cllr: float | None, result: Comparison
) -> Iterator[Caution]:
    if real is None or cllr is None:
        yield "The model has no validation.", "Nothing here shows that its figures can be trusted."
        return
    if cllr >= 1:
        yield (
            "The model failed its validation.",
            f"Its Cllr is {cllr:.2f}. At 1 or more, its figures are no better than giving none.",
        )
    if real.speakers < FEW_SPEAKERS:
        yield (
            f"The validation had only {real.speakers} speakers.",
            "What it shows is rough.",
        )
    if result.llr and real.target_trials:
        # Evidence this strong may mislead in one of that many trials, which fewer cannot rule out.
        kind = "different-speaker" if result.llr > 0 else "same-speaker"
        count = real.trials - real.target_trials if result.llr > 0 else real.target_trials
        if abs(result.llr) > math.log(count + 1):
            yield (
                "The validation is too small to confirm a ratio this strong.",
                f"Its {count:,} {kind} trials can confirm about "
                f"{ratio_text(math.copysign(math.log(count + 1), result.llr))} at most.",
            )
    low, high = real.llr_range
    if result.llr and not low <= result.llr <= high:
        yield (
            "The figure is outside the validated range.",
            f"No validation trial went beyond {ratio_text(high if result.llr > high else low)}.",
        )


def on_the_quality(rows: Sequence[AttributeRow]) -> Iterator[Caution]:
    for side in ("known", "questioned"):
        unusual = [row for row in rows if row.sides[side].is_unusual and not row.meaning.technical]
        texts = [_difference(row.meaning, row.sides[side]) for row in unusual]
        if unusual and all(row.sides[side].is_simulated for row in unusual):
            texts.append("Only the validation's shortened or degraded copies were like it.")
        if texts:
            yield f"The {side} audio is unlike the validation recordings.", " ".join(texts)


def _difference(meaning: Meaning, place: Placement) -> str:
    # A unit such as "0 to 1" names a scale, and cannot follow a number.
    unit = f" {meaning.unit}" if meaning.unit[:1].isalpha() else ""
    return f"{meaning.title}: {value_text(place.value)}{unit}, against {place.range_text}."
