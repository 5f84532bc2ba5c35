import ctypes.util

import attrs
import numpy as np
import pytest

from fusionkit import Classifier, Registry
from fusionkit.testing import check_component
from support import NETWORK

COMPONENTS = Registry().components
SMALL_UBM = {"use": "ubm", "components": 32}
SMALL_GMM = {"use": "gmm", "ubm": SMALL_UBM}
VECTORS = {"use": "supervector", "ubm": SMALL_UBM | {"components": 8}}
ENERGY_STREAMS = {"use": "streams", "ranking": "block-level"}
# Smaller parts, for speed, and a network that is at hand.
SMALL = {
    "ubm": SMALL_UBM,
    "inner": SMALL_GMM,
    "vectors": VECTORS,
    "streams": ENERGY_STREAMS,
    "values": [32, 8],
}
SETTINGS = {
    "network": {"model": str(NETWORK), "window": 1.5},
    "voices": {"network": {"use": "network", "model": str(NETWORK), "window": 1.2, "hop": 0.4}},
    "speech": {"examples": 10},
    "conditions": {
        "augmentation": {"use": "chain", "steps": ["white-noise"], "chances": 0.5, "copies": 40}
    },
    "traces": {"augmentation": {"use": "chain", "steps": ["voice-shift"], "copies": 24}},
    "unvalidated": {"low": ["q.snr"]},
    "novelty": {"low": ["q.snr"]},
    "ubm": {"components": 64},
}


@pytest.mark.parametrize(("kind", "name"), COMPONENTS)
def test_every_built_in_keeps_the_contract(kind, name):
    if name in ("network", "voices") and not NETWORK.exists():
        pytest.skip("needs the network in ../shared")
    if name == "amr-vad" and not ctypes.util.find_library("opencore-amrnb"):
        pytest.skip("needs libopencore-amrnb")
    cls = COMPONENTS[kind, name]
    small = {key: value for key, value in SMALL.items() if key in attrs.fields_dict(cls)}
    check_component(cls, **small, **SETTINGS.get(name, {}))


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("gmm", {"ubm": SMALL_UBM, "scoring": "linear"}),
        *(
            ("normalised", {"method": method, "inner": SMALL_GMM | {"scoring": "linear"}})
            for method in "zts"
        ),
        (
            "normalised",
            {"inner": {"use": "multiresolution", "inner": SMALL_GMM, "values": [32, 8]}},
        ),
        *(
            ("multistream", {"weighting": w, "inner": "prosodic", "streams": ENERGY_STREAMS})
            for w in ("learned", "proportional")
        ),
    ],
)
def test_other_settings_keep_it_too(name, settings):
    check_component(COMPONENTS["classifier", name], **settings)


@attrs.frozen
class Peeks(Classifier):
    """Normalises over whatever trials it is given."""

    name = "peeks"

    def enroll(self, state, recordings):
        return {"length": len(recordings[0].samples(8000))}

    def score(self, state, models, probes, pairs):
        scores = np.array([models[m]["length"] - len(probes[p].samples(8000)) for m, p in pairs])
        return scores - scores.mean()


def test_the_contract_catches_a_score_that_depends_on_other_trials():
    with pytest.raises(AssertionError, match="depend on the other trials"):
        check_component(Peeks)
