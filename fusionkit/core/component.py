"""What all kinds of component share: settings, parts, and a versioned state."""

from abc import ABC
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, Literal, TypeVar

import attrs

from fusionkit.core.source_code import source_record
from fusionkit.core.state import State

T = TypeVar("T")


def setting(
    default: T,
    description: str,
    *,
    minimum: float | None = None,
    maximum: float | None = None,
    names: Literal["attributes", "file", "vectors"] | None = None,
    local: bool = False,
) -> T:
    """A field of a component. `names` says what a text value refers to, so it can be checked.

    A `local` setting suits a machine and changes no result, so a trained model may override it.
    """
    metadata = {"description": description, "minimum": minimum, "maximum": maximum, "names": names}
    metadata["local"] = local or names == "file"
    return attrs.field(default=default, metadata=metadata, kw_only=True)


def uses(default: object, description: str, *, needs: str | None = None) -> Any:
    """A field that holds other components. The default is written as in a system file.

    `needs` names the array that is read from an extractor, to be checked against its `gives`.
    """
    metadata = {"description": description, "needs": needs}
    return attrs.field(default=default, metadata=metadata, kw_only=True)


@attrs.frozen
class Table:
    """Rows under a header, which the terminal and reports can show."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[object]]


@attrs.frozen
class Component(ABC):
    """An algorithm with its settings. What it learns is kept apart from it, in a state."""

    name: ClassVar[str]
    kind: ClassVar[str]
    state_version: ClassVar[int] = 1
    imported_source: ClassVar[frozenset[tuple[str, str]]] = frozenset()

    @classmethod
    def __attrs_init_subclass__(cls) -> None:
        inherited = (getattr(base, "imported_source", ()) for base in cls.__bases__)
        cls.imported_source = source_record(cls.__module__).union(*inherited)

    def parts(self) -> dict[str, "Component"]:
        """The components that this one works with, under names that stay the same."""
        found: dict[str, object] = {}
        for name, value in attrs.asdict(self, recurse=False).items():
            items = enumerate(value) if isinstance(value, tuple) else ()
            found |= {name: value} | {f"{name}.{index}": item for index, item in items}
        return {name: part for name, part in found.items() if isinstance(part, Component)}

    def walk(self, path: str) -> Iterator[tuple[str, "Component"]]:
        """This component and all below it, each after its parts, with their dotted paths."""
        for name, part in self.parts().items():
            yield from part.walk(f"{path}.{name}")
        yield path, self

    def values_naming(self, what: str) -> Iterator[tuple[str, str]]:
        """The name and each value of the settings that were declared with `names=what`."""
        for field in attrs.fields(type(self)):
            if field.metadata.get("names") == what:
                value = getattr(self, field.name)
                yield from ((field.name, v) for v in (value if type(value) is tuple else [value]))

    def input_files(self) -> list[Path]:
        """The files and folders that it reads. Cached results follow their content."""
        return [Path(value) for _, value in self.values_naming("file") if value]

    def portable_settings(self) -> Mapping[str, object]:
        """Values that a saved model stores in place of local settings, such as a file's path."""
        return {}

    @property
    def has_time_axis(self) -> bool:
        """Whether a part of a recording means something to this component."""
        return all(part.has_time_axis for part in self.parts().values())

    def describe(self, state: State) -> list[Table]:
        """What it learned, for reports."""
        return []

    def check(self) -> None:  # noqa: B027
        """Raises FusionkitError if this machine lacks something that the component needs."""

    def verify(self, state: State) -> None:  # noqa: B027
        """Raises FusionkitError if a stored state cannot be used here, say for a changed file."""

    def migrate(self, state: State, version: int) -> State | None:
        """A state stored under an earlier `state_version`, in today's form."""
        return None

    def part_states(self, state: State) -> Mapping[str, str | None]:
        """Where `state` keeps its parts' states, so that those can be migrated.

        Each part's name maps to a key of `state`, or to "" for all of it, or to None for nowhere.
        """
        return {name: name for name in self.parts() if name in state}
