"""Lets each call take either a loaded object or the path to one."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeAlias

import attrs

from fusionkit.core.errors import raise_all
from fusionkit.core.systems.loading import load_system
from fusionkit.core.systems.system import System
from fusionkit.formats.data import Corpus
from fusionkit.formats.kaldi.corpus import read_corpus
from fusionkit.formats.kaldi.lists import Reading

SystemInput: TypeAlias = System | str | Path | Mapping[str, Any]


def as_system(system: SystemInput) -> System:
    return system if isinstance(system, System) else load_system(system)


def reading_for(system: System, reading: Reading | None) -> Reading:
    vectors = {name for _, name in system.values_naming("vectors")}
    return attrs.evolve(reading or Reading(), vectors=sorted(vectors))


def as_corpus(corpus: Corpus | str | Path, system: System, reading: Reading | None) -> Corpus:
    raise_all(system.unmet_needs())
    if isinstance(corpus, Corpus):
        return corpus
    return read_corpus(corpus, reading_for(system, reading))
