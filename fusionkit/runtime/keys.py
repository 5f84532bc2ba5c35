"""Cache keys. They follow code, library versions, settings and content, and never a path."""

from collections.abc import Callable, Mapping
from functools import cached_property
from importlib import metadata
from pathlib import Path

import attrs

from fusionkit.core.component import Component
from fusionkit.core.state import State, digest, state_digest
from fusionkit.runtime.files import file_digest

# Raise this when a change outside the plugins, such as to decoding, alters what they are given.
ENGINE_VERSION = 4
_ENGINE_LIBRARIES = ("numpy", "scipy", "soxr", "av", "soundfile")


def source_digest(cls: type[Component]) -> str:
    return digest(cls.__qualname__, sorted(cls.imported_source))


def settled(component: Component) -> dict[str, object]:
    """The plain settings on which its results depend."""
    holders = {name.partition(".")[0] for name in Component.parts(component)}
    return {
        field.name: getattr(component, field.name)
        for field in attrs.fields(type(component))
        if field.name not in holders and not field.metadata.get("local")
    }


def recipe(component: Component, key_of: Callable[[Component], str]) -> str:
    """A key for the component's code and settings, with `key_of` standing for each part."""
    parts = {name: key_of(part) for name, part in component.parts().items()}
    return digest(component.name, source_digest(type(component)), settled(component), parts)


def learned_settings(sections: Mapping[str, Component]) -> list[object]:
    """The settings on which the states of these sections depend, whatever the machine."""
    parts = (item for path, section in sections.items() for item in section.walk(path))
    return [(path, part.name, settled(part)) for path, part in parts]


def trained_id(sections: Mapping[str, Component], states: Mapping[str, State]) -> str:
    """An id for these sections of a system, trained to these states."""
    return digest(learned_settings(sections), state_digest(states))


class Installation:
    """What results depend on beyond a component itself: its files, and the libraries it imports."""

    @cached_property
    def _distributions(self) -> dict[str, list[str]]:
        return dict(metadata.packages_distributions())

    @cached_property
    def engine_key(self) -> str:
        return digest(ENGINE_VERSION, [*map(self._versions, _ENGINE_LIBRARIES)])

    def key(self, component: Component) -> str:
        libraries = sorted(name for kind, name in component.imported_source if kind == "library")
        return digest([*map(self._versions, libraries)], [*map(_content, component.input_files())])

    def _versions(self, module: str) -> list[str]:
        return [metadata.version(name) for name in self._distributions.get(module, ())]


def _content(path: Path) -> object:
    if path.is_dir():
        return [(child.name, _content(child)) for child in sorted(path.iterdir())]
    # What is no file is a name, such as that of a network on a hub.
    return file_digest(path) if path.is_file() else str(path)
