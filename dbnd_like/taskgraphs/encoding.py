"""Any value as JSON, exactly. What JSON has no form for is tagged, and in the last resort pickled.

Code that can be imported is kept by name, with the folder to import it from. Lambdas, closures and whatever a script
or notebook defined are kept whole.
"""

from __future__ import annotations

import base64
import inspect
import io
import math
import os
import sys
import textwrap
import types
from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any, NamedTuple

import cloudpickle

from dbnd_like.errors import UsageError
from dbnd_like.graph.definitions import Definition
from dbnd_like.project import origins
from dbnd_like.project.names import import_folder, search_first
from dbnd_like.project.root import Project
from dbnd_like.taskgraphs.placeholders import Placeholder
from targets import unpickling

_TAG = "__dbnd__"
_PYTHON = "{}.{}".format(*sys.version_info)


def encode(value: object) -> Any:
    try:
        return _encode(value)
    except RecursionError:  # it holds itself
        return _pickled(value)


def _encode(value: Any) -> object:
    cls = type(value)
    if value is None or cls in (str, bool) or (cls is int and abs(value) < 2**63):
        return value
    if cls is float:
        return value if math.isfinite(value) else {_TAG: "float", "text": repr(value)}
    if isinstance(value, Placeholder):
        return {_TAG: "node", "client_node_id": str(value.id)}
    if cls is list:
        return [_encode(member) for member in value]
    if cls is tuple:
        return {_TAG: "tuple", "items": [_encode(member) for member in value]}
    if cls is dict and _TAG not in value and all(type(key) is str for key in value):
        return {key: _encode(member) for key, member in value.items()}
    if cls is dict:
        return {_TAG: "dict", "items": [[_encode(key), _encode(member)] for key, member in value.items()]}
    return _pickled(value)


def decode(form: object, nodes: Mapping[str, object]) -> Any:
    if isinstance(form, list):
        return [decode(member, nodes) for member in form]
    if not isinstance(form, dict):
        return form
    match form.get(_TAG):
        case None:
            return {key: decode(member, nodes) for key, member in form.items()}
        case "float":
            return float(form["text"])
        case "node":
            return nodes[form["client_node_id"]]
        case "tuple":
            return tuple(decode(form["items"], nodes))
        case "dict":
            return dict(decode(form["items"], nodes))
        case "pickle":
            return _unpickled(form, nodes)
    raise UsageError(f"it holds a value of the unknown kind {form[_TAG]!r}. Upgrade dbnd_like.")


def source_of(function: Any) -> str | None:
    try:
        return textwrap.dedent(inspect.getsource(getattr(function, "func", function)))
    except (OSError, TypeError):  # a name, or a function with no file
        return None


class _CodePickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, stream: io.BytesIO, cleanup: ExitStack) -> None:
        super().__init__(stream, protocol=5)
        self.node_ids: list[str] = []
        self.folders: dict[str, str] = {}  # top-level module -> the folder that it is imported from
        self.codes: set[types.CodeType] = set()
        self.functions: list[types.FunctionType] = []
        self._cleanup = cleanup
        self._is_importable: dict[str, bool] = {}

    def persistent_id(self, value: object) -> int | None:
        if type(value) is types.CodeType:
            self.codes.add(value)
        elif type(value) is types.FunctionType:
            self.functions.append(value)
        if not isinstance(value, Placeholder):
            return None
        self.node_ids.append(str(value.id))
        return len(self.node_ids) - 1

    def reducer_override(self, value: object) -> Any:
        if isinstance(value, type | types.FunctionType | types.ModuleType | Definition):
            name = value.__name__ if isinstance(value, types.ModuleType) else value.__module__
            if name not in self._is_importable:
                self._is_importable[name] = self._locate(name)
            if isinstance(value, Definition) and not self._is_importable[name]:
                return type(value), (value.func, value._settings, value._enclosing)
        return super().reducer_override(value)

    def _locate(self, name: str) -> bool:
        """Note where a module of the project lies. One that its name would not find again is kept whole."""
        module: Any = sys.modules.get(name)
        if not getattr(module, "__file__", None) or not origins.is_project_module(name):
            return name != "__main__" and module is not None
        file = os.path.realpath(module.__file__)
        home = None if name == "__main__" else import_folder(name, file)
        is_importable = home is not None
        # A script's folder is noted too: its functions may import their neighbours when they are called.
        folder = home or os.path.dirname(file)
        self.folders[name.partition(".")[0] if is_importable else ""] = Project.find().relative(folder)
        if not is_importable and name not in ("__main__", *cloudpickle.list_registry_pickle_by_value()):
            cloudpickle.register_pickle_by_value(module)
            self._cleanup.callback(cloudpickle.unregister_pickle_by_value, module)
        return is_importable


class Pickled(NamedTuple):
    content: bytes
    node_ids: list[str]
    folders: dict[str, str]
    whole_functions: list[types.FunctionType]  # those that it holds with their code, and not by name
    holds_bytecode: bool


def to_pickle(value: object) -> Pickled:
    stream = io.BytesIO()
    with ExitStack() as cleanup:
        pickler = _CodePickler(stream, cleanup)
        try:
            pickler.dump(value)
        except Exception as error:
            raise UsageError(
                f"a {type(value).__name__} in it cannot be stored ({error}). "
                "Make that value inside the function, or pass it as an input."
            ) from error
    whole = [function for function in dict.fromkeys(pickler.functions) if function.__code__ in pickler.codes]
    return Pickled(stream.getvalue(), pickler.node_ids, pickler.folders, whole, bool(pickler.codes))


def _pickled(value: object) -> dict[str, object]:
    pickled = to_pickle(value)
    extras = {"nodes": pickled.node_ids, "folders": pickled.folders, "python": pickled.holds_bytecode and _PYTHON}
    data = base64.b64encode(pickled.content).decode()
    return {_TAG: "pickle", **{key: extra for key, extra in extras.items() if extra}, "data": data}


class _NodeUnpickler(unpickling.Unpickler):
    nodes: list[Any]

    def persistent_load(self, number: int) -> Any:
        return self.nodes[number]


def _unpickled(form: Mapping[str, Any], nodes: Mapping[str, object]) -> object:
    if form.get("python", _PYTHON) != _PYTHON:  # another version's bytecode can crash the interpreter
        raise UsageError(
            f"its code was stored by Python {form['python']}, and this is {_PYTHON}. Register it again; "
            "a function in an importable module is kept by name, and works in every version."
        )
    folders = [Project.find().absolute(folder) for folder in form.get("folders", {}).values()]
    for module in form.get("folders", ()):
        search_first(folders, module)
    unpickler = _NodeUnpickler(io.BytesIO(base64.b64decode(form["data"])))
    unpickler.nodes = [nodes[key] for key in form.get("nodes", ())]
    try:
        return unpickler.load()
    except Exception as error:
        raise UsageError(
            f"{type(error).__name__}: {error}. Restore the code that it names, or register it again."
        ) from error
