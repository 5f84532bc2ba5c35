"""How often an LLR's 95% interval holds the LLR that a whole population would have given.

Speakers are simulated, since only then is the population known.
"""

import numpy as np

import fusionkit
from fusionkit.core.trials import Side, Trials
from fusionkit.recognition.fusion import Fusion
from fusionkit.recognition.validation import llr_interval
from fusionkit.training.fusion import cross_validate
from fusionkit.training.validation import validation_of

NO_QUALITY = {"known": {}, "questioned": {}}


def simulated_trials(rng, speakers, separation, takes=4, strangers=None):
    """Some speakers match themselves better than others do, and some pairs sound alike."""
    offsets = np.arange(min(strangers or speakers, speakers))
    enrolled = np.repeat(np.arange(speakers), len(offsets))
    tested = (enrolled + np.tile(offsets, speakers)) % speakers
    own, common = rng.normal(size=(2, speakers))
    likeness = 0.35 * (common[enrolled] + common[tested]) + 0.5 * rng.normal(size=len(tested))
    means = np.where(enrolled == tested, separation + 0.7 * own[enrolled], likeness)
    scores = np.repeat(means, takes) + 0.7 * rng.normal(size=takes * len(means))
    names = np.arange(speakers).astype(str).astype(object)
    sides = [Side(np.repeat(index, takes), names) for index in (enrolled, tested)]
    return Trials(*sides, scores[:, None], ("s",), ("s",), sides[0].index == sides[1].index)


def coverage(speakers, separation, repeats, llrs=(-2.0, 0.5, 3.0)):
    """For each of the population's `llrs`: the share of intervals that hold it, and their width."""
    rng = np.random.default_rng(0)
    system = fusionkit.load_system({})
    # Both classes' scores are normal with one variance, so the true LLR is a line.
    scores = np.array(llrs) * 0.98 / separation + separation / 2
    nobody = Side(np.zeros(len(scores), int), np.array(["x"], object))
    asked = Trials(nobody, nobody, scores[:, None], ("s",), ("s",))
    held, widths = [], []
    for _ in range(repeats):
        trials = simulated_trials(rng, speakers, separation, strangers=40)
        fusion = Fusion.fit(system, trials)
        stored = validation_of(trials, cross_validate(system, trials))
        bounds = fusion.llr_range
        found = [llr_interval(stored, llr, NO_QUALITY, bounds) for llr in fusion.apply(asked).llr]
        low, high = np.array(found).T
        truth = np.clip(llrs, *bounds)
        held.append((low <= truth) & (truth <= high))
        widths.append(high - low)
    return np.mean(held, 0), np.median(widths, 0)


if __name__ == "__main__":
    print("speakers  EER    held at LLR -2, 0.5, 3   median width")
    for separation, eer in ((2.5, "10%"), (4.6, "1%")):
        for speakers in (15, 30, 100):
            held, widths = coverage(speakers, separation, 100)
            print(f"{speakers:8}  {eer:5}  {held.round(2)!s:23}  {widths.round(1)}")
