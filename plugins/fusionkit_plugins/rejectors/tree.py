from collections.abc import Iterator
from typing import Any

import attrs
import numpy as np

from fusionkit import Array, Rejector, State, Table, Trials, provides, setting
from fusionkit_plugins.learning.linear import scaling

_MIN_RECORDINGS = 20
_FOLDS = 4
_STANDARD_ERRORS = 2


@attrs.frozen
class Tree(Rejector):
    """Rejects tests of a kind that scored near the threshold on dev, by a tree on their attributes.

    Its worst leaves are rejected, and the last one's threshold moves to give the coverage.
    """

    name = "tree"

    attributes: tuple[str, ...] = setting(("*",), "Names or patterns", names="attributes")
    coverage: float = setting(0.9, "The share of dev's tests to keep", minimum=0.05, maximum=1)
    depth: int = setting(2, "The most conditions in one rule", minimum=1, maximum=6)
    confirm: bool = setting(
        False, "Whether to reject nothing unless the tree beats chance on held-out dev speakers"
    )

    def fit(self, trials: Trials) -> State:
        trials = trials.take(trials.regular)
        state = self._grown(trials)
        if self.confirm and not self._beats_chance(trials):
            return {**state, "boxes": state["boxes"][:0]}
        return state

    def _beats_chance(self, trials: Trials) -> bool:
        """Whether rejected trials hold more than their share of the errors, across speakers."""
        assert trials.llr is not None
        speaker = np.unique(trials.speakers()[1], return_inverse=True)[1]
        rejected = np.zeros(len(trials))
        for fold in range(_FOLDS):
            held_out = speaker % _FOLDS == fold
            if not held_out.any() or len(np.unique(trials.targets[~held_out])) < 2:
                return False
            rule = self._grown(trials.take(~held_out))
            rejected[held_out] = self.reject(rule, trials.take(held_out)) != ""
        wrong = ((trials.llr >= trials.threshold) != trials.targets).astype(float)
        gains = np.zeros(speaker.max() + 1)
        for own in (trials.targets, ~trials.targets):
            together = (wrong[own] - wrong[own].mean()) * (rejected[own] - rejected[own].mean())
            gains += np.bincount(speaker[own], together, len(gains)) / own.sum()
        return bool(gains.mean() > _STANDARD_ERRORS * gains.std(ddof=1) / np.sqrt(len(gains)))

    def _grown(self, trials: Trials) -> State:
        from sklearn.tree import DecisionTreeClassifier

        names = trials.named(self.attributes)
        first, margins = _margins(trials)
        values = trials.take(first).quality(names)
        state = {"names": np.array(names, str), "fill": scaling(values)["mean"]}
        values = np.where(np.isnan(values), state["fill"], values)
        boxes, quota = [], round((1 - self.coverage) * len(values))
        if len(values) >= _MIN_RECORDINGS and names:
            learner = DecisionTreeClassifier(
                max_depth=self.depth, min_samples_leaf=0.05, random_state=0
            )
            tree = learner.fit(values, margins < np.median(margins)).tree_
            everything = np.array([[-np.inf], [np.inf]]).repeat(len(names), axis=1)
            for _, box, attribute, side in sorted(
                _leaves(tree, 0, everything), key=lambda leaf: -leaf[0]
            ):
                inside = np.sort(values[_within(box, values), attribute])
                if 0 < quota < len(inside):
                    box[side, attribute] = inside[quota - 1] if side else inside[-quota - 1]
                if quota > 0:
                    boxes.append(box)
                quota -= len(inside)
        return state | {"boxes": np.array(boxes).reshape(len(boxes), 2, len(names))}

    def reject(self, state: State, trials: Trials) -> Array:
        values = trials.quality(state["names"])
        values = np.where(np.isnan(values), state["fill"], values)
        reasons = np.full(len(trials), "", object)
        for box in state["boxes"]:
            reasons[_within(box, values)] = f"tests score poorly where {_words(state, box)}"
        return reasons

    def describe(self, state: State) -> list[Table]:
        rows = [[_words(state, box)] for box in state["boxes"]] or [["never"]]
        return [Table("Rejection rule", ("a test is atypical where",), rows)]


def _margins(trials: Trials) -> tuple[Array, Array]:
    """A trial of each test, and how far its trials lie on the right side, both classes alike."""
    assert trials.llr is not None
    _, first, test = np.unique(trials.tests.index, return_index=True, return_inverse=True)
    total = np.zeros(len(first))
    for members, sign in ((trials.targets, 1), (~trials.targets, -1)):
        margins = sign * trials.llr[members]
        sums = np.bincount(test[members], margins - margins.mean(), len(first))
        total += sums / np.maximum(np.bincount(test[members], minlength=len(first)), 1)
    return first, total


def _leaves(tree: Any, node: int, box: Array) -> Iterator[tuple[float, Array, int, int]]:
    """Each leaf's share of bad tests, its box, and the attribute and side of its last condition."""
    if tree.children_left[node] < 0:
        return
    attribute = tree.feature[node]
    for side, child in ((1, tree.children_left[node]), (0, tree.children_right[node])):
        narrowed = box.copy()
        narrowed[side, attribute] = tree.threshold[node]
        if tree.children_left[child] < 0:
            yield tree.value[child, 0, -1], narrowed, attribute, side
        yield from _leaves(tree, child, narrowed)


def _within(box: Array, values: Array) -> Array:
    return np.asarray(((values > box[0]) & (values <= box[1])).all(1))


def _words(state: State, box: Array) -> str:
    return " and ".join(
        f"{name} is {relation} {limit:.3g}"
        for name, limits in zip(state["names"], box.T, strict=True)
        for relation, limit in zip(("above", "at most"), limits, strict=True)
        if np.isfinite(limit)
    )


fusionkit_components = provides(Tree)
