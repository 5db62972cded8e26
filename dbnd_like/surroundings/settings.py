"""Surroundings that can be captured and installed: the working folder, the environment and libraries' settings.

Each group is read as a flat mapping. `Values` hold only some entries, such as those that differ from the defaults, so
that a library which is not imported has none.
"""

from __future__ import annotations

import functools
import os
import sys
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from contextvars import Context, ContextVar
from importlib import import_module
from typing import Any

from targets import system
from targets.named_tuple import NamedTuple

FOLDER = "folder"
ENVIRONMENT = "environment"
CONTEXT = "the context variables"
WARNINGS = "warnings"
WITHOUT_DEFAULTS = (FOLDER, ENVIRONMENT, CONTEXT)  # a worker starts with them as the client has them
Setting = tuple[str, str]  # a group, and a name in it
Values = Mapping[Setting, Any]
Reading = dict[str, Mapping[str, Any]]  # of whole groups


class Group(NamedTuple):
    module: str
    read: Callable[[Any], Mapping[str, Any]]
    write: Callable[[Any, str, Any], object]
    defaults: Callable[[Any], Mapping[str, Any]]
    package: str = ""  # whoever names or requires it reaches the settings
    is_per_thread: bool = False
    file: str = ""  # in the working folder, which the library reads when it is imported


def _set_variable(os_module: object, name: str, value: str | None) -> None:
    if value is None:
        os.environ.pop(name, None)
    else:
        os.environ[name] = value
    if name == "TZ" and hasattr(time, "tzset"):
        time.tzset()


_context_variables: dict[str, ContextVar[Any]] = {}  # the project's, by name


def note_context_variables(variables: Mapping[str, ContextVar[Any]]) -> None:
    if not variables.items() <= _context_variables.items():
        _context_variables.update(variables)
        defaults.cache_clear()


def _context(_: object) -> dict[str, object]:
    """One without a value reads as None."""
    found = dict.fromkeys(_context_variables)
    for name, variable in _context_variables.items():
        with suppress(LookupError):
            found[name] = variable.get()
    return found


def _set_context(_: object, name: str, value: object) -> None:
    if name in _context_variables:  # a worker has only those that its tasks reach
        _context_variables[name].set(value)


def _decimal(decimal: Any) -> dict[str, object]:
    context = decimal.getcontext()
    plain = {name: getattr(context, name) for name in ("prec", "rounding", "Emin", "Emax", "capitals", "clamp")}
    return {**plain, "traps": sorted(signal.__name__ for signal, is_on in context.traps.items() if is_on)}


def _set_decimal(decimal: Any, name: str, value: Any) -> None:
    context = decimal.getcontext()
    setattr(context, name, {one: one.__name__ in value for one in context.traps} if name == "traps" else value)


def _numpy(numpy: Any) -> dict[str, object]:
    return {**numpy.get_printoptions(), **numpy.geterr()}


def _set_numpy(numpy: Any, name: str, value: object) -> None:
    if name in numpy.geterr():
        numpy.seterr(**{name: value})
    else:  # each call resets the formatter
        numpy.set_printoptions(**{"formatter": numpy.get_printoptions()["formatter"], name: value})


def _is_for_display(option: str) -> bool:
    return option.startswith(("display", "styler", "plotting"))


def _flattened(options: Mapping[str, object], start: str = "") -> dict[str, object]:
    found = {}
    for name, value in options.items():
        if type(value) is dict and value:
            found.update(_flattened(value, f"{start}{name}."))
        else:
            found[start + name] = value
    return found


def _pandas_group(is_for_display: bool) -> Group:
    def read(pandas: Any) -> dict[str, Any]:
        options = pandas._config.config._global_config
        return _flattened({name: one for name, one in options.items() if _is_for_display(name) == is_for_display})

    def defaults(pandas: Any) -> dict[str, Any]:
        options = pandas._config.config._registered_options
        return {name: options[name].defval if name in options else value for name, value in read(pandas).items()}

    return Group(
        "pandas", read, lambda pandas, *option: pandas.set_option(*option), defaults, "" if is_for_display else "pandas"
    )


def _style(parameters: dict[str, object]) -> dict[str, object]:
    """Which back end draws, and whether at once, is settled by the first plot and decides no result."""
    return {name: one for name, one in dict.items(parameters) if not name.startswith(("backend", "interactive"))}


def _torch(torch: Any) -> dict[str, object]:
    return {
        "set_default_dtype": torch.get_default_dtype(),
        "set_grad_enabled": torch.is_grad_enabled(),
        "use_deterministic_algorithms": torch.are_deterministic_algorithms_enabled(),
        "set_float32_matmul_precision": torch.get_float32_matmul_precision(),
    }


def _locale(locale: Any) -> dict[str, object]:
    return {
        name: locale.setlocale(getattr(locale, name)) for name in ("LC_COLLATE", "LC_MONETARY", "LC_NUMERIC", "LC_TIME")
    }


def _errors(warnings: Any) -> dict[str, object]:
    """Only a warning that is raised can decide a result."""
    return {"errors": [one for one in warnings.filters if one[0] == "error"]}


def _set_errors(warnings: Any, _: str, errors: list[Any]) -> None:
    warnings.filters[:] = [one for one in warnings.filters if one[0] != "error"]
    for action, message, category, module, line in reversed(errors):
        patterns = [getattr(one, "pattern", one) or "" for one in (message, module)]
        warnings.filterwarnings(action, patterns[0], category, patterns[1], line)


def _in_empty_context(read: Callable[[Any], Mapping[str, object]]) -> Callable[[Any], Mapping[str, object]]:
    return lambda module: Context().run(read, module)


GROUPS = {
    FOLDER: Group("os", lambda _: {"": os.getcwd()}, lambda _, __, path: os.chdir(path), lambda _: {}),
    ENVIRONMENT: Group("os", lambda _: system.variables(), _set_variable, lambda _: {}),
    CONTEXT: Group("contextvars", _context, _set_context, _in_empty_context(_context), is_per_thread=True),
    "decimal": Group("decimal", _decimal, _set_decimal, _in_empty_context(_decimal), "decimal", is_per_thread=True),
    "locale": Group(
        "_locale",
        _locale,
        lambda locale, name, value: locale.setlocale(getattr(locale, name), value),
        lambda locale: dict.fromkeys(_locale(locale), "C"),
        "locale",
    ),
    WARNINGS: Group("warnings", _errors, _set_errors, lambda _: {"errors": []}, "warnings"),
    "numpy": Group("numpy", _numpy, _set_numpy, _in_empty_context(_numpy), "numpy", is_per_thread=True),
    "pandas": _pandas_group(is_for_display=False),
    "pandas' display": _pandas_group(is_for_display=True),
    "sklearn": Group(
        "sklearn",
        lambda sklearn: sklearn.get_config(),
        lambda sklearn, name, value: sklearn.set_config(**{name: value}),
        lambda sklearn: sklearn._config._global_config,
        "sklearn",
        is_per_thread=True,
    ),
    "matplotlib": Group(
        "matplotlib",
        lambda matplotlib: _style(matplotlib.rcParams),
        lambda matplotlib, name, value: matplotlib.rcParams.update({name: value}),
        lambda matplotlib: _style(matplotlib.rcParamsDefault),
        "matplotlib",
        file="matplotlibrc",
    ),
    "torch": Group(
        "torch",
        _torch,
        lambda torch, name, value: getattr(torch, name)(value),
        lambda torch: dict(zip(_torch(torch), (torch.float32, True, False, "highest"), strict=True)),
        "torch",
    ),
}


def read(groups: Iterable[str] = GROUPS) -> Reading:
    modules = ((group, sys.modules.get(GROUPS[group].module)) for group in groups)
    return {group: GROUPS[group].read(module) for group, module in modules if module and _is_imported(module)}


def _is_imported(module: Any) -> bool:
    """Another thread may be half way through it."""
    return not getattr(module.__spec__, "_initializing", False)


@functools.cache
def defaults(group: str) -> Mapping[str, Any]:
    return GROUPS[group].defaults(import_module(GROUPS[group].module))


def differences(before: Reading, after: Reading) -> dict[Setting, Any]:
    """A group that is not in `before` was as its library sets it. A variable that is gone has the value None."""
    found = {}
    for group, now in after.items():
        earlier = before[group] if group in before else defaults(group)
        if now is not earlier and now != earlier:
            names = now.keys() | earlier.keys() if group == ENVIRONMENT else now
            found.update({(group, name): now.get(name) for name in names if now.get(name) != earlier.get(name)})
    return found


def impose(values: Values, now: Reading) -> bool:
    """Install `values`, and give the rest of the groups in `now` their defaults. Says whether anything changed."""
    libraries = {group: one for group, one in now.items() if group not in WITHOUT_DEFAULTS}
    wanted = {(group, name): defaults(group).get(name) for group, name in differences({}, libraries)} | dict(values)
    missing = {
        (group, name): one for (group, name), one in wanted.items() if group not in now or now[group].get(name) != one
    }
    install(missing)
    return bool(missing)


def install(values: Values) -> None:
    for (group, name), value in values.items():
        GROUPS[group].write(import_module(GROUPS[group].module), name, value)
