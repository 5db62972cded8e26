"""What the client has told libraries to do, wherever it said so. Other threads and processes do not know of it."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from contextvars import Context
from importlib import import_module
from typing import Any, NamedTuple


class _Library(NamedTuple):
    module: str
    read: Callable[[Any], Mapping[str, Any]]
    defaults: Callable[[Any], Mapping[str, Any]] | None  # None if they are what is read in an empty context
    write: Callable[[Any, dict[str, Any]], object]

    def changed(self) -> dict[str, Any]:
        if (module := sys.modules.get(self.module)) is None:
            return {}
        defaults = self._defaults(module)
        return {name: one for name, one in self.read(module).items() if one != defaults.get(name)}

    def apply(self, wanted: Mapping[str, Any]) -> None:
        """Also undo what a module set when it was imported here, and the client has since set back."""
        if wanted or self.module in sys.modules:
            with suppress(ImportError):  # then no task here can use it
                module = import_module(self.module)
                defaults = self._defaults(module)
                self.write(module, {**{name: defaults.get(name) for name in self.changed()}, **wanted})

    def _defaults(self, module: Any) -> Mapping[str, Any]:
        return self.defaults(module) if self.defaults else Context().run(self.read, module)


def _decimal(decimal: Any) -> dict[str, Any]:
    context = decimal.getcontext()
    plain = {name: getattr(context, name) for name in ("prec", "rounding", "Emin", "Emax", "capitals", "clamp")}
    return {**plain, "traps": dict(context.traps)}


def _set_decimal(decimal: Any, new: dict[str, Any]) -> None:
    for name, value in new.items():
        setattr(decimal.getcontext(), name, value)


def _pandas_defaults(pandas: Any) -> dict[str, Any]:
    config = pandas._config.config
    return {
        name: one.defval for name, one in config._registered_options.items() if name not in config._deprecated_options
    }


_LIBRARIES = {
    "decimal": _Library("decimal", _decimal, None, _set_decimal),
    "numpy printing": _Library(
        "numpy", lambda lib: lib.get_printoptions(), None, lambda lib, new: lib.set_printoptions(**new)
    ),
    "numpy errors": _Library("numpy", lambda lib: lib.geterr(), None, lambda lib, new: lib.seterr(**new)),
    "pandas": _Library(
        "pandas",
        lambda lib: {name: lib.get_option(name) for name in _pandas_defaults(lib)},
        _pandas_defaults,
        lambda lib, new: [lib.set_option(*one) for one in new.items()],
    ),
    "scikit-learn": _Library(
        "sklearn",
        lambda lib: lib.get_config(),
        lambda lib: lib._config._global_config,
        lambda lib, new: lib.set_config(**new),
    ),
}
_PER_THREAD = ("scikit-learn",)  # the rest are global, or in context variables


def result_settings(package: str) -> str:
    """The settings of a library that can change a result and are not as it sets them, as text."""
    changed = [one for library in _LIBRARIES.values() if library.module == package for one in library.changed().items()]
    return "".join(repr(one) for one in changed if not one[0].startswith(("display", "styler", "plotting")))


class Settings(NamedTuple):
    changed: dict[str, dict[str, Any]]  # only what is not the default, so that a worker imports no library in vain
    filters: list[tuple[str, str, tuple[str, str], str, int]]  # of warnings, with each category by name

    @classmethod
    def current(cls) -> Settings:
        filters = [
            (action, _pattern(message), (category.__module__, category.__name__), _pattern(module), line)
            for action, message, category, module, line in warnings.filters
            if isinstance(category, type)
        ]
        return cls({title: new for title, one in _LIBRARIES.items() if (new := one.changed())}, filters)

    def apply_to_thread(self) -> None:
        for title in self.changed.keys() & _PER_THREAD:
            _LIBRARIES[title].apply(self.changed[title])

    def apply_to_process(self) -> None:
        for title, library in _LIBRARIES.items():
            library.apply(self.changed.get(title, {}))
        for action, message, (home, name), module, line in reversed(self.filters):
            if category := getattr(sys.modules.get(home), name, None):
                warnings.filterwarnings(action, message, category, module, line)  # type: ignore[arg-type]


def _pattern(matcher: Any) -> str:
    return getattr(matcher, "pattern", matcher) or ""
