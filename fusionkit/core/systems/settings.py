"""A component's settings: checked against their types, varied, and written as a table."""

import math
from collections.abc import Mapping
from types import UnionType
from typing import Any, Literal, TypeAlias, TypeVar, get_args, get_origin

import attrs
import cattrs

from fusionkit.core.component import Component
from fusionkit.core.errors import suggest

Place: TypeAlias = tuple[str, ...]
C = TypeVar("C", bound=Component)
NONE = "none"
_WANTED = {int: "a whole number", float: "a number", bool: "true or false", str: "text in quotes"}


def _exact(value: Any, wanted: Any) -> Any:
    # cattrs would read 2.5 as 2, and "no" as true.
    if type(value) is not wanted and not (wanted is float and type(value) is int):
        raise ValueError(f"expected {_WANTED[wanted]}, got {value!r}.")
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError(f"expected a finite number, got {value}.")
    return float(value) if wanted is float else value


def is_choice(wanted: Any) -> bool:
    return get_origin(wanted) is Literal


def _choice(value: Any, wanted: Any) -> Any:
    if value not in get_args(wanted):
        raise ValueError(f"unknown value {value!r}. {suggest(str(value), get_args(wanted))}")
    return value


def _any_of(value: Any, wanted: Any) -> Any:
    for option in get_args(wanted):
        if type(value) is option or (option is float and type(value) is int):
            return _exact(value, option)
    raise ValueError(f"expected {wanted}, got {value!r}.")


_converter = cattrs.Converter(detailed_validation=False)
for _plain in _WANTED:
    _converter.register_structure_hook(_plain, _exact)
_converter.register_structure_hook_func(is_choice, _choice)
_converter.register_structure_hook_func(lambda wanted: isinstance(wanted, UnionType), _any_of)


def convert(value: Any, field: "attrs.Attribute[Any]") -> Any:
    """A plain setting's value in its field's type. Raises ValueError with the reason."""
    if get_origin(field.type) is tuple and not isinstance(value, list | tuple):
        value = [value]
    wanted: Any = field.type or type(field.default)
    converted = _converter.structure(value, wanted)
    low, high = field.metadata.get("minimum"), field.metadata.get("maximum")
    for item in converted if isinstance(converted, tuple) else [converted]:
        if low is not None and item < low:
            raise ValueError(f"must be at least {low:g}, got {item}.")
        if high is not None and item > high:
            raise ValueError(f"must be at most {high:g}, got {item}.")
    hash(converted)
    return converted


def component_kind(wanted: Any) -> type[Component] | None:
    for candidate in (wanted, *get_args(wanted)):
        if isinstance(candidate, type) and issubclass(candidate, Component):
            return candidate
    return None


def as_table(
    settings: Any, names: Mapping[Component, str], portable: bool = False
) -> dict[str, Any]:
    """Every setting filled in. Parts that are in `names` are referred to by name."""

    def plain(value: Any) -> Any:
        if isinstance(value, Component):
            return names.get(value) or as_table(value, names, portable)
        if isinstance(value, tuple):
            return [plain(item) for item in value]
        return NONE if value is None else value

    table: dict[str, Any] = {"use": settings.name} if isinstance(settings, Component) else {}
    fields = attrs.fields(type(settings))
    table |= {
        field.name: plain(value)
        for field in fields
        if (value := getattr(settings, field.name)) is not None or component_kind(field.type)
    }
    if portable and isinstance(settings, Component):
        table |= settings.portable_settings()
    return table


def varied(component: C, path: str, value: object) -> C:
    """A copy with the setting at this dotted path changed. Raises ValueError with the reason."""
    name, _, rest = path.partition(".")
    fields = attrs.fields_dict(type(component))
    if name not in fields:
        raise ValueError(f"'{component.name}' has no setting '{name}'. {suggest(name, fields)}")
    part = getattr(component, name)
    if bool(rest) != isinstance(part, Component):
        raise ValueError(f"'{path}' does not lead to a plain setting of '{component.name}'.")
    changed = varied(part, rest, value) if rest else convert(value, fields[name])
    return attrs.evolve(component, **{name: changed})
