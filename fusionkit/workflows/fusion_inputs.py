"""What a fusion remembers of its score files, and new files checked against that."""

import logging
from collections.abc import Mapping

import attrs
import numpy as np

from fusionkit.core.errors import FusionkitError, examples
from fusionkit.core.state import State, as_state
from fusionkit.core.trials import Trials
from fusionkit.evaluation.score_checks import class_quantiles, fit_of, fit_of_range, swapped
from fusionkit.formats.scores.joining import ScoreOptions, ScoreSet
from fusionkit.formats.scores.system_names import trained_places
from fusionkit.recognition.model import Model

log = logging.getLogger(__name__)


def described(found: ScoreSet, trials: Trials, units: Mapping[str, str]) -> State:
    codes = [(at, code) for at, system in enumerate(found.systems) for code in system.failure_codes]
    return as_state(
        {
            "columns": np.array(trials.columns),
            "attributes": np.array(trials.attribute_names, str),
            "units": np.array([*units.items()], str).reshape(-1, 2),
            "failure_codes": np.array(codes, float).reshape(-1, 2),
            "scales": np.array([system.scale or "ln" for system in found.systems]),
            "quantiles": np.array([class_quantiles(s, trials.targets) for s in trials.scores.T]),
        }
    )


def as_trained(
    found: ScoreSet, model: Model, options: ScoreOptions, *, allow_mismatch: bool
) -> Trials:
    """The trials with the trained systems' columns. Scores that do not fit them are refused."""
    inputs, names = model.score_files, model.score_files["columns"].tolist()
    places, by_name = trained_places({s.name: s.named for s in found.systems}, names)
    given = [found.systems[places.index(at)] for at in range(len(names))]
    if not by_name:
        pairs = (f"{system.name} as {name}" for system, name in zip(given, names, strict=True))
        log.warning("By their order, taking %s. To be sure, give NAME=FILE.", examples(pairs, 20))
    systems = []
    for at, system in enumerate(given):
        codes = [code for column, code in inputs["failure_codes"] if column == at]
        # A fusion that stores no scales learned from the numbers as they were written.
        scale = system.scale if options.scales else None
        if "scales" in inputs:
            scale = system.scale or str(inputs["scales"][at])
        systems.append(
            attrs.evolve(system, scale=scale, failure_codes=(*system.failure_codes, *codes))
        )
    trials = attrs.evolve(found, systems=systems).for_fusion()
    problems, varied = [], min(len(trials.models.ids), len(trials.tests.ids)) >= 5
    for at, (system, scores) in enumerate(zip(given, trials.scores.T, strict=True)):
        if "quantiles" in inputs:
            fit = fit_of(scores, inputs["quantiles"][at], varied=varied)
        else:
            fit = fit_of_range(scores, model.fusion.states["scores"]["limits"][:, at])
        if fit.problem:
            problems.append(f"The scores in {system.name} do not fit {names[at]}: {fit.problem}.")
        elif fit.doubt:
            log.warning(
                "The scores in %s are unlike %s's in training: %s. Check their scale.",
                *(system.name, names[at], fit.doubt),
            )
    if "quantiles" in inputs:
        problems += [
            f"{given[a].name} and {given[b].name} look swapped: each fits the other's system."
            for a, b in swapped(trials.scores, inputs["quantiles"])
        ]
    if problems and not allow_mismatch:
        advice = (
            f"Check each file's system ({examples((f'{name}=FILE' for name in names), 20)}), its "
            "--scale and any --failure-code. If they are right, train on data like these, or add "
            "--allow-mismatch."
        )
        raise FusionkitError("\n".join([*problems, advice]))
    for problem in problems:
        log.warning("%s", problem)
    return attrs.evolve(trials, columns=tuple(names), classifiers=tuple(names))
