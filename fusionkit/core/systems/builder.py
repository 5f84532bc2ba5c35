"""Builds components from the tables of a system file."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, get_args, get_origin

import attrs

from fusionkit.core.component import Component
from fusionkit.core.errors import FusionkitError, suggest
from fusionkit.core.registry import Registry
from fusionkit.core.systems.settings import NONE, Place, component_kind, convert

NAMED_SECTIONS = {"extractor": "extractors", "degradation": "degradations"}
MAX_DEPTH = 32


class _AlreadyReportedError(Exception):
    pass


@attrs.define
class Builder:
    """Builds as much as it can, and collects every problem with its place."""

    document: Mapping[str, Any]
    registry: Registry
    folder_of: Callable[[Place], Path] = lambda place: Path()
    problems: list[tuple[Place, str]] = attrs.Factory(list)
    _open: list[Place] = attrs.Factory(list)

    def attempt(self, wanted: Any, spec: Any, place: Place) -> Any:
        """The component or plain attrs class that `spec` describes, or None after a problem."""
        try:
            if component_kind(wanted):
                return self._components(wanted, spec, place)
            return self._instance(wanted, spec, place)
        except _AlreadyReportedError:
            return None

    def _fail(self, place: Place, message: str) -> _AlreadyReportedError:
        self.problems.append((place, message))
        return _AlreadyReportedError()

    def _components(self, wanted: Any, spec: Any, place: Place) -> Any:
        kind = component_kind(wanted)
        assert kind is not None
        if get_origin(wanted) is tuple:
            if not isinstance(spec, list | tuple) or not spec:
                raise self._fail(place, f"expected a list of {kind.kind}s, got {spec!r}.")
            return tuple(self._component(kind.kind, item, place) for item in spec)
        if type(None) in get_args(wanted) and spec in (NONE, {"use": NONE}):
            return None
        if not isinstance(component := self._component(kind.kind, spec, place), kind):
            able = [
                n for n, cls in self.registry.of_kind(kind.kind).items() if issubclass(cls, kind)
            ]
            raise self._fail(place, f"'{component.name}' does not fit here. {suggest('', able)}")
        return component

    def _component(self, kind: str, spec: Any, place: Place) -> Component:
        section = NAMED_SECTIONS.get(kind, "")
        named = self.document.get(section, {})
        if isinstance(spec, str):
            if spec in named and place != (section, spec):
                return self._named(kind, (section, spec), place)
            if not self.registry.find(kind, spec):
                hint = suggest(spec, {*named, *self.registry.of_kind(kind)})
                raise self._fail(place, f"unknown {kind} '{spec}'. {hint}")
            spec = {"use": spec}
        if not isinstance(spec, Mapping) or not isinstance(spec.get("use"), str):
            raise self._fail(place, f'expected a table that names the {kind}, with use = "...".')
        if not (cls := self.registry.find(kind, use := spec["use"])):
            classes = self.registry.of_kind(kind)
            others = [its for its, name in self.registry.components if name == use]
            hint = f"It is a {others[0]} plugin." if others else suggest(use, classes)
            message = f"unknown {kind} '{use}'. {hint} Your own may need installing, or --plugin."
            raise self._fail((*place, "use"), message)
        table = {key: value for key, value in spec.items() if key != "use"}
        component: Component = self._instance(cls, table, place)
        return component

    def _named(self, kind: str, target: Place, place: Place) -> Component:
        if target in self._open:
            raise self._fail(place, f"'{target[1]}' needs itself, directly or through others.")
        self._open.append(target)
        try:
            return self._component(kind, self.document[target[0]][target[1]], target)
        finally:
            self._open.pop()

    def _instance(self, cls: Any, table: Any, place: Place) -> Any:
        if not isinstance(table, Mapping):
            raise self._fail(place, f"expected a table, got {table!r}.")
        if len(place) + len(self._open) > MAX_DEPTH:
            raise self._fail(place[:3], f"components are nested more than {MAX_DEPTH} deep.")
        fields, before, values = attrs.fields_dict(cls), len(self.problems), {}
        for key in table:
            if key not in fields:
                self._fail((*place, key), f"unknown setting '{key}'. {suggest(key, fields)}")
        for key, field in fields.items():
            here = (*place, key)
            if key not in table and field.default is attrs.NOTHING:
                self._fail(place, f"the setting '{key}' is missing.")
            elif component_kind(field.type):
                values[key] = self.attempt(field.type, table.get(key, field.default), here)
                self._check_features(values[key], cls, here)
            elif key in table:
                try:
                    values[key] = self._located(convert(table[key], field), field, here)
                except (ValueError, TypeError) as error:
                    self._fail(here, str(error))
        if len(self.problems) > before:
            raise _AlreadyReportedError
        try:
            return cls(**values)
        except (ValueError, TypeError, FusionkitError) as error:
            raise self._fail(place, str(error)) from error

    def _check_features(self, part: Any, cls: Any, place: Place) -> None:
        needed = attrs.fields_dict(cls)[place[-1]].metadata.get("needs")
        if needed and getattr(part, "gives", ()) and needed not in part.gives:
            able = self.registry.of_kind("extractor").items()
            hint = suggest("", [name for name, c in able if needed in getattr(c, "gives", ())])
            self._fail(place, f"needs an extractor of '{needed}', unlike '{part.name}'. {hint}")

    def _located(self, value: Any, field: "attrs.Attribute[Any]", place: Place) -> Any:
        if field.metadata.get("names") == "file" and value:
            path = self.folder_of(place) / Path(value).expanduser()
            return str(path.resolve()) if path.exists() else value
        return value
