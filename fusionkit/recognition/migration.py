"""Brings stored states up to date: earlier model formats, and earlier versions of a plugin."""

from collections.abc import Mapping
from typing import Any

from fusionkit.core.component import Component
from fusionkit.core.errors import FusionkitError, blame
from fusionkit.core.interfaces import Degradation, Extractor
from fusionkit.core.state import State, as_state


def from_format_1(manifest: dict[str, Any], states: dict[str, State]) -> None:
    """Format 1 kept the whole fusion in one state, and had one id for both halves."""
    whole = dict(states.pop("back_end"))
    routing, rejectors = whole.pop("fusion"), whole.pop("rejectors")
    states["score_files"] = whole.pop("inputs", {})
    states["scores"] = {name: routing[name] for name in ("limits", "sets")}
    states |= whole | {"router": routing["router"]}
    states |= {f"rejectors.{name}": state for name, state in rejectors.items()}
    for number, routes in routing["fusions"].items():
        states |= {f"fuser@{number}.{route}": state for route, state in routes.items()}
    # Speakers were enrolled under the model's id, so that becomes the scorers'.
    manifest["scorers_id"] = manifest["fusion_id"] = manifest["id"]


def migrated(component: Component, path: str, state: State, versions: Mapping[str, int]) -> State:
    """The state of the component at `path`, whose stored version and its parts' are `versions`."""
    if (stored := versions.get(path, component.state_version)) != component.state_version:
        with blame(component.name, "migrating its stored state"):
            newer = component.migrate(state, stored) if stored < component.state_version else None
        if newer is None:
            raise _unreadable(component, stored)
        state = as_state(newer)
    places = component.part_states(state)
    for name, part in component.parts().items():
        below = f"{path}.{name}"
        if (key := places.get(name)) is not None:
            newer = migrated(part, below, state[key] if key else state, versions)
            state = {**state, key: newer} if key else newer
        elif name not in places and not isinstance(part, Extractor | Degradation):
            # An extractor's state is stored by itself, and a degradation's not at all.
            for its_path, hidden in part.walk(below):
                stored = versions.get(its_path, hidden.state_version)
                if stored != hidden.state_version and hidden.kind == part.kind:
                    raise _unreadable(hidden, stored, f"'{component.name}' hides its state. ")
    return state


def _unreadable(component: Component, stored: int, cause: str = "") -> FusionkitError:
    remedy = "Train it again." if stored < component.state_version else "Upgrade the plugin."
    return FusionkitError(
        f"The model holds version {stored} of the plugin '{component.name}', and the installed "
        f"one reads version {component.state_version}. {cause}{remedy}"
    )
