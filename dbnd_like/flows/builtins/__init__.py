"""The functions that a flow calls as `typhoon.<module>.<function>`, in `function:` and in expressions."""

from importlib import import_module
from types import ModuleType

from dbnd_like.errors import UsageError, suggestion

ROOT = "typhoon"
_MODULES = ("flow_control", "filesystem", "relational", "shell", "data", "templates", "debug")


def home_of(name: str) -> ModuleType:
    """The module that has the built-in of this dotted name. Raises UsageError."""
    module, _, function = name.removeprefix(f"{ROOT}.").partition(".")
    if module in _MODULES and function in _module(module).__all__:
        return _module(module)
    if name == f"{ROOT}.ifthen":
        raise UsageError(f"{name} is a component. Write `component: {name}`.")
    known = [f"{ROOT}.{module}.{function}" for module in _MODULES for function in _module(module).__all__]
    raise UsageError(f"there is no built-in {name}. {suggestion(name, known)}")


def _module(name: str) -> ModuleType:
    return import_module(f"{__name__}.{name}")
