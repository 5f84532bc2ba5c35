"""Lets each call take either a loaded object or the path to one."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeAlias

from fusionkit.core.loading import load_system
from fusionkit.core.model import Model
from fusionkit.core.storage import load_model
from fusionkit.core.system import System

SystemInput: TypeAlias = System | str | Path | Mapping[str, Any]
ModelInput: TypeAlias = Model | str | Path


def as_system(system: SystemInput) -> System:
    return system if isinstance(system, System) else load_system(system)


def as_model(model: ModelInput) -> Model:
    return model if isinstance(model, Model) else load_model(model)
