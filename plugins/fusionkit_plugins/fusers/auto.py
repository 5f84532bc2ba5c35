from collections.abc import Mapping

import attrs
import numpy as np

from fusionkit import Array, Fuser, State, Table, Trials, provides, setting, uses
from fusionkit_plugins.learning.linear import balanced, thinned

_CANDIDATES = [
    "logistic",
    {"use": "quality-measures", "ridge": 0.03},
    {"use": "quality-weighted", "ridge": 0.03},
    {"use": "quality-weighted", "ridge": 0.003},
]


@attrs.frozen
class Auto(Fuser):
    """Picks among fusers by speaker-disjoint cross-validation. With little data, the first."""

    name = "auto"

    candidates: tuple[Fuser, ...] = uses(_CANDIDATES, "From the simplest to the richest")
    folds: int = setting(3, "How many groups of speakers are held out in turn", minimum=2)
    min_speakers: int = setting(12, "With fewer enrolled speakers, the first is taken", minimum=4)

    def part_states(self, state: State) -> Mapping[str, str | None]:
        return {
            name: "inner" if name == f"candidates.{state['chosen']}" else None
            for name in self.parts()
        }

    def fit(self, trials: Trials, weights: Array) -> State:
        chosen, costs = 0, np.full(len(self.candidates), np.nan)
        if trials.attribute_names and len(np.unique(trials.speakers()[0])) >= self.min_speakers:
            by_speaker = self._held_out_costs(*thinned(trials, weights))
            costs = by_speaker.sum(1) if by_speaker.size else costs
            for number in range(1, len(by_speaker) if by_speaker.size else 0):
                # A richer fuser must win by a standard error, taken across speakers.
                gains = by_speaker[chosen] - by_speaker[number]
                if gains.sum() > gains.std() * np.sqrt(len(gains)):
                    chosen = number
        return {
            "chosen": chosen,
            "costs": costs,
            "inner": self.candidates[chosen].fit(trials, weights),
        }

    def _held_out_costs(self, trials: Trials, weights: Array) -> Array:
        """Candidates × enrolled speakers: each one's share of the cross-validated Cllr."""
        llrs = np.full((len(self.candidates), len(trials)), np.nan)
        for training, held_out in trials.folds(self.folds):
            seen, unseen = trials.take(training), trials.take(held_out)
            for llr, fuser in zip(llrs, self.candidates, strict=True):
                llr[held_out] = fuser.fuse(fuser.fit(seen, weights[training]), unseen)
        if not (scored := np.isfinite(llrs[0])).any():
            return np.empty((len(llrs), 0))
        labels = trials.targets[scored]
        bits = np.logaddexp(0, np.where(labels, -1, 1) * llrs[:, scored]) / np.log(2)
        speaker = np.unique(trials.speakers()[0][scored], return_inverse=True)[1]
        mass = balanced(labels, weights[scored])
        return np.array([np.bincount(speaker, mass * row) for row in bits])

    def fuse(self, state: State, trials: Trials) -> Array:
        return self.candidates[int(state["chosen"])].fuse(state["inner"], trials)

    def explain(self, state: State, trials: Trials) -> Array | None:
        return self.candidates[int(state["chosen"])].explain(state["inner"], trials)

    def describe(self, state: State) -> list[Table]:
        rows = [
            [
                fuser.name,
                getattr(fuser, "ridge", ""),
                float(cost),
                "yes" * int(n == state["chosen"]),
            ]
            for n, (fuser, cost) in enumerate(zip(self.candidates, state["costs"], strict=True))
        ]
        choice = Table("Choice of fuser", ("fuser", "ridge", "held-out Cllr", "chosen"), rows)
        return [choice, *self.candidates[int(state["chosen"])].describe(state["inner"])]


fusionkit_components = provides(Auto)
