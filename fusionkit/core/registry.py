"""Finds components, presets and ready models, through pluggy and the entry points `fusionkit`."""

import hashlib
import importlib.util
import inspect
import logging
import sys
from collections.abc import Callable, Iterable
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from types import ModuleType

import attrs
import pluggy

from fusionkit.core.component import Component
from fusionkit.core.errors import FusionkitError
from fusionkit.core.interfaces import KINDS

GROUP = "fusionkit"
FILE_MODULE_PREFIX = "fusionkit_file_"
hookimpl = pluggy.HookimplMarker(GROUP)
_hookspec = pluggy.HookspecMarker(GROUP)
log = logging.getLogger(__name__)


class _Hooks:
    @_hookspec
    def fusionkit_components(self) -> Iterable[type[Component]]:
        """The plugin's component classes."""
        return ()

    @_hookspec
    def fusionkit_presets(self) -> Iterable[Path]:
        """The plugin's system files. Each is known by its name without `.toml`."""
        return ()

    @_hookspec
    def fusionkit_models(self) -> Iterable[Path]:
        """The folders of the plugin's trained models. Each is known by its folder's name."""
        return ()


def provides(*components: type[Component]) -> Callable[[], Iterable[type[Component]]]:
    """A plugin module's hook: `fusionkit_components = provides(MyClassifier)`."""

    def fusionkit_components() -> Iterable[type[Component]]:
        return components

    return hookimpl(fusionkit_components)


def import_file(path: Path) -> ModuleType:
    """Imports a plugin file under a name that follows its content, the same in every process."""
    source = path.read_bytes()
    name = FILE_MODULE_PREFIX + hashlib.sha256(source).hexdigest()[:16]
    if name not in sys.modules:
        module = importlib.util.module_from_spec(importlib.machinery.ModuleSpec(name, None))
        module.__file__ = str(path.resolve())
        sys.modules[name] = module
        try:
            # Bytecode caches go by time and size, and can miss a quick edit.
            exec(compile(source, module.__file__, "exec"), vars(module))
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


class Registry:
    """Every installed plugin, and those in `files`. A broken one is reported and left out.

    Importing all built-in components would slow every command, so each waits until it is needed.
    """

    def __init__(self, files: Iterable[str | Path] = ()) -> None:
        self.presets: dict[str, Path] = {}
        self.models: dict[str, Path] = {}
        self.origins: dict[type[Component] | Path, str] = {}
        self._components: dict[tuple[str, str], type[Component]] = {}
        self._manager = pluggy.PluginManager(GROUP)
        self._manager.add_hookspecs(_Hooks)
        # Each look at a distribution's name parses its whole metadata, README included.
        self._named = cache(lambda package: "{Name} {Version}".format_map(package.metadata))
        points = sorted(entry_points(group=GROUP), key=lambda point: point.name)
        self._waiting = {p.name: p for p in points if p.module.startswith("fusionkit_plugins.")}
        others = [point for point in points if not point.module.startswith("fusionkit_plugins.")]
        # Built-ins first, so that a clash of names never displaces one.
        self._load_built_in(self._waiting if others else ("models", "presets"))
        for point in others:
            self._load(point)
        for file in files:
            try:
                self.add(import_file(Path(file)), str(file))
            except (Exception, SystemExit) as error:
                message = f"The plugin {file} did not load: {type(error).__name__}: {error}"
                raise FusionkitError(message) from error

    @property
    def components(self) -> dict[tuple[str, str], type[Component]]:
        """Every component, by its kind and name."""
        self._load_built_in(self._waiting)
        return self._components

    def find(self, kind: str, name: str) -> type[Component] | None:
        """The component of this kind and name, if there is one."""
        self._load_built_in([name])
        return self._components.get((kind, name)) or self.components.get((kind, name))

    def of_kind(self, kind: str) -> dict[str, type[Component]]:
        """The components of one kind, such as `classifier`, by name."""
        return {name: cls for (its, name), cls in self.components.items() if its == kind}

    def add(self, plugin: object, origin: str) -> None:
        """Takes in a module, or any object, that has the hooks."""
        self._load_built_in(self._waiting)
        self._register(plugin, origin)

    def _load_built_in(self, names: Iterable[str]) -> None:
        for name in [*names]:
            if point := self._waiting.pop(name, None):
                self._load(point)

    def _load(self, point: EntryPoint) -> None:
        origin = self._named(point.dist) if point.dist else point.module
        try:
            self._register(point.load(), origin)
        except (Exception, SystemExit) as error:
            failure = f"{type(error).__name__}: {error}"
            log.warning("The plugin %s (%s) did not load: %s", point.name, origin, failure)

    def _register(self, plugin: object, origin: str) -> None:
        self._manager.register(plugin)
        try:
            hook = self._manager.hook
            components = [cls for found in hook.fusionkit_components() for cls in found]
            presets = [Path(path) for found in hook.fusionkit_presets() for path in found]
            models = [Path(path) for found in hook.fusionkit_models() for path in found]
        finally:
            self._manager.unregister(plugin)
        if not components and not presets and not models:
            raise ValueError("it offers nothing. Add `fusionkit_components = provides(YourClass)`")
        for cls in components:
            self._check(cls)
        for kind, known, paths in (
            ("preset", self.presets, presets),
            ("model", self.models, models),
        ):
            if taken := known.keys() & {path.stem for path in paths}:
                raise ValueError(f"there is already a {kind} '{min(taken)}'")
        self._components |= {(cls.kind, cls.name): cls for cls in components}
        self.presets |= {path.stem: path for path in presets}
        self.models |= {path.stem: path for path in models}
        self.origins |= dict.fromkeys([*components, *presets, *models], origin)

    def _check(self, cls: type[Component]) -> None:
        if not issubclass(cls, KINDS) or "__attrs_attrs__" not in vars(cls):
            raise TypeError(f"{cls.__name__} must be an @attrs.frozen subclass of a component kind")
        if not isinstance(getattr(cls, "name", None), str) or "name" in attrs.fields_dict(cls):
            raise TypeError(f'{cls.__name__} needs a line such as `name = "my-classifier"`')
        if inspect.isabstract(cls):
            raise TypeError(f"{cls.__name__} lacks {', '.join(sorted(cls.__abstractmethods__))}")
        if (other := self._components.get((cls.kind, cls.name), cls)) is not cls:
            raise ValueError(f"{self.origins[other]} already has the {cls.kind} '{cls.name}'")
        attrs.resolve_types(cls)
