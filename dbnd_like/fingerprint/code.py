"""The digest of a function and of all the project code, constants and libraries that it reaches.

Each function, class, module, constant and library is one `Piece` with a digest of its own, so that a change can be
named. A `CodePrint` is the closure of some pieces.
"""

from __future__ import annotations

import builtins
import json
import marshal
import sys
import types
from collections.abc import Callable, Iterable, Sequence
from enum import Enum
from importlib import import_module
from importlib.util import resolve_name
from typing import Any, NamedTuple

from xxhash import xxh3_128_hexdigest

from dbnd_like.config import origins
from dbnd_like.config.project import Project
from dbnd_like.fingerprint import effects
from dbnd_like.fingerprint.files import FileDigests
from dbnd_like.fingerprint.libraries import Libraries
from dbnd_like.fingerprint.memo import Memo
from dbnd_like.fingerprint.setup import setup_statements
from dbnd_like.fingerprint.values import PLAIN, Hasher, Unhashable, is_code, text_digest

_ANALYSIS_VERSION = f"1:{sys.version_info[:3]}"
_OURS = ("dbnd_like", "targets")
_SEES_WHOLE_MODULE = {"builtins.globals", "builtins.eval", "builtins.exec", "sys.modules"}
_CLASS_DATA = {"__annotations__", "__dataclass_fields__", "__attrs_attrs__", "__pydantic_fields__"}
_CLASS_NOISE = {"__doc__", "__module__", "__firstlineno__", "__static_attributes__", "__slotnames__", "_abc_impl"}
_ABSENT = object()


class Body(NamedTuple):
    """A task's own function. Its defaults count as arguments, and its parameters may name files."""

    func: Any


class _Named(NamedTuple):
    what: str
    module: str
    name: str
    value: Any


class _Library(NamedTuple):
    package: str


class Piece:
    __slots__ = ("children", "digest", "effects", "file", "label", "native", "probes", "title", "where")

    def __init__(self, label: str, title: str = "", where: str = "") -> None:
        self.label = label
        self.title = title  # empty for what is not worth naming in a reason
        self.where = where
        self.file = ""
        self.digest = ""
        self.children: list[Any] = []
        self.effects: list[str] = []
        self.native: list[tuple[str, Any, str]] = []  # (mode, a path or its template, the function's name)
        self.probes: list[tuple[Any, Callable[[], Any]]] = []


class CodePrint:
    def __init__(self, digest: str, pieces: list[Piece], objects: list[Any], roots: list[Any]) -> None:
        self.digest = digest
        self.pieces = pieces
        self.objects = objects
        self.roots = roots
        self.effects = list(dict.fromkeys(effect for piece in pieces for effect in piece.effects))
        self.native = [use for piece in pieces for use in piece.native]
        # State that outlives a task, such as a memoised helper: (its identity, a cheap reading of it).
        self.probes = [probe for piece in pieces for probe in piece.probes]

    def summary(self) -> dict[str, list[str]]:
        """Label -> digest, title and place, for telling later what changed."""
        found: dict[str, list[str]] = {}
        for piece in self.pieces:
            if piece.title:
                label = piece.label if piece.label not in found else f"{piece.label}#{len(found)}"
                found[label] = [piece.digest, piece.title, piece.where]
        return found


class Fingerprinter:
    """Reads each object once, so it serves one run."""

    def __init__(self, project: Project, memo: Memo, files: FileDigests) -> None:
        self._project = project
        self._memo = memo
        self._libraries = Libraries(memo, files)
        self._sources: Any = None
        self._pieces: dict[Any, tuple[Piece, Any]] = {}
        self._setups: dict[int, list[_Named]] = {}
        self._prints: dict[Any, CodePrint] = {}

    def of(self, roots: Iterable[Any]) -> CodePrint:
        objects = list(roots)
        wanted = tuple(map(_identity, objects))
        if wanted not in self._prints:
            numbers = {identity: number for number, identity in enumerate(wanted)}
            pieces, lines = [], []
            for current in objects:
                piece = self._piece(current)
                links = []
                for child in piece.children:
                    number = numbers.setdefault(_identity(child), len(objects))
                    if number == len(objects):
                        objects.append(child)
                    links.append(number)
                pieces.append(piece)
                lines.append(f"{piece.digest}{links}")
            if any(piece.label == "reads docstrings" for piece in pieces):
                lines += [str(one.__doc__) for one in (getattr(one, "func", one) for one in objects) if is_code(one)]
            self._prints[wanted] = CodePrint(text_digest("\n".join(lines)), pieces, objects, objects[: len(wanted)])
        return self._prints[wanted]

    def of_references(self, references: Iterable[Sequence[str]]) -> CodePrint:
        """The print of code that is known by name, as in a stored value."""
        return self.of([self._referenced(module, qualname) for module, qualname in references])

    def _referenced(self, module: str, qualname: str) -> Any:
        if module != origins.module_name("__main__") and not origins.is_project_name(module):
            return _Library(module.partition(".")[0])
        try:
            return origins.find_object(module, qualname)
        except Exception:
            return _Named("name", module, qualname, None)

    def _piece(self, value: Any) -> Piece:
        identity = _identity(value)
        if identity not in self._pieces:
            self._pieces[identity] = (self._read(value), value)  # holding the value keeps its id from being reused
        return self._pieces[identity][0]

    def _read(self, value: Any) -> Piece:
        if isinstance(value, _Library):
            return self._library(value.package)
        if isinstance(value, _Named):
            return self._constant(value)
        if isinstance(value, Body):
            is_own = isinstance(value.func, types.FunctionType) and _is_project_function(value.func)
            return self._function(value.func, is_task=True) if is_own else self._holding("task", value.func)
        if isinstance(value, types.ModuleType):
            return self._module(value)
        if isinstance(value, type) and origins.is_project_module(str(value.__module__)):
            return self._class(value)
        if isinstance(value, types.FunctionType) and _is_project_function(value):
            return self._function(value, is_task=False)
        return self._foreign(value) if is_code(value) else self._holding("value", value)

    def _holding(self, label: str, content: Any, piece: Piece | None = None) -> Piece:
        piece = piece or Piece(label)
        hasher = Hasher(project=self._project)
        try:
            piece.digest = hasher.digest(content)
        except Unhashable as error:
            cls = type(content)
            known = effects.of_name(effects.package_of(cls.__module__), [cls.__name__], [])
            piece.effects.append(known or f"{piece.title or label} cannot be fingerprinted ({error})")
        piece.children += hasher.reached
        return piece

    def _library(self, package: str) -> Piece:
        if package == "reads docstrings" or package in sys.stdlib_module_names or package in _OURS:
            return Piece(package)
        versions = self._libraries.versions(package)
        piece = Piece(f"library {package}", f"library {package}")
        piece.digest = " ".join(f"{name}={version}" for name, version in versions.items())
        return piece

    def _constant(self, named: _Named) -> Piece:
        piece = Piece(f"{named.module}.{named.name}", f"{named.what} {named.name}", named.module)
        if isinstance(named.value, dict | list | set):
            piece.probes.append((id(named.value), named.value.__len__))
        elif type(named.value) not in PLAIN and hasattr(named.value, "__dict__"):
            piece.probes.append((id(named.value), lambda: _shallow_state(named.value)))
        return self._holding("", named.value, piece)

    def _module(self, module: types.ModuleType) -> Piece:
        if not origins.is_project_module(module.__name__):
            return self._foreign(module)
        name = origins.module_name(module.__name__)
        piece = Piece(name, f"module {name}")
        piece.file = getattr(module, "__file__", None) or ""
        members = sorted(
            member for member in vars(module) if not member.startswith(("__", "@")) or member == "__getattr__"
        )
        piece.children += [_member("constant", name, member, vars(module)[member]) for member in members]
        piece.digest = text_digest(" ".join(members))
        return piece

    def _class(self, cls: type) -> Piece:
        module = origins.module_name(cls.__module__)
        piece = Piece(f"{module}.{cls.__qualname__}", f"class {cls.__name__}", module)
        piece.file = getattr(sys.modules.get(cls.__module__), "__file__", None) or ""
        members = {name: _class_member(name, value) for name, value in sorted(vars(cls).items())}
        if issubclass(cls, Enum):
            members = {name: value for name, value in members.items() if not name.startswith("_") or callable(value)}
            members["__members__"] = [(name, member.value) for name, member in cls.__members__.items()]
        content = {name: value for name, value in members.items() if value is not _ABSENT}
        piece.probes.append((id(cls), lambda: _shallow_state(cls)))
        return self._holding("", (piece.label, type(cls), cls.__bases__, content), piece)

    def _foreign(self, value: Any) -> Piece:
        """A library's function, class or module, or a wrapper that may hold project code."""
        module, name = _foreign_name(value)
        piece = Piece(f"{module}.{name}")
        content: list[Any] = [piece.label]
        if hasattr(type(value), "__fingerprint__"):
            return self._holding("", value.__fingerprint__(), piece)
        if "__wrapped__" in getattr(value, "__dict__", ()):
            # A wrapper takes the name of what it wraps, so its own type says whose it is.
            content = [type(value), value.__wrapped__]
            if hasattr(value, "cache_info") and _is_project_function(value.__wrapped__):
                value.cache_clear()  # what it read in an earlier run may have changed since
                piece.probes.append((id(value), lambda: value.cache_info().misses))
            elif origins.is_project_module(type(value).__module__):
                content.append(_attributes(value))
            elif hasattr(value, "registry"):
                content.append(dict(value.registry))
        if isinstance(value, types.FunctionType):
            module = value.__globals__.get("__name__", module)
            content += [cell for cell in _cells(value).values() if type(cell) in PLAIN - {dict, list} or is_code(cell)]
        if not origins.is_project_module(module):
            piece.children.append(_Library(module.partition(".")[0]))
        return self._holding("", content, piece)

    def _function(self, func: types.FunctionType, is_task: bool) -> Piece:
        code = func.__code__
        facts = self._facts(code)
        module = origins.module_name(func.__globals__.get("__name__") or "")
        title = "the task's code" if is_task else f"{'method' if _is_method(code) else 'helper'} {_short(code)}()"
        piece = Piece(
            f"{module}.{code.co_qualname}", title, f"{self._project.relative(code.co_filename)}:{code.co_firstlineno}"
        )
        piece.file = code.co_filename
        uses = _Uses(piece, func, module, facts, is_task)
        for scope, first, *rest in facts["chains"]:
            uses.variable(scope, first, rest)
        for level, name, path, spelled in facts["imports"]:
            uses.local_import(level, name, path, spelled)
        uses.finish()
        piece.children += self._setup(func, module)
        defaults = None if is_task else (func.__defaults__, func.__kwdefaults__)
        # A literal path into the project means another file once the project has been copied.
        anchored = [self._project.contains(text) for text in facts["texts"]]
        return self._holding(
            "", (facts["digest"], func.__name__, defaults, _attributes(func), anchored, uses.seen), piece
        )

    def _setup(self, func: types.FunctionType, module: str) -> list[_Named]:
        namespace = func.__globals__
        if id(namespace) not in self._setups:
            statements = setup_statements(namespace.get("__file__") or "")
            values = [(text, [namespace.get(name) for name in names]) for text, names in statements]
            kept = [(text, [value for value in used if not is_code(value)]) for text, used in values]
            self._setups[id(namespace)] = [_Named("top-level", module, "setup", kept)] if kept else []
        return self._setups[id(namespace)]

    def _facts(self, code: types.CodeType) -> dict[str, Any]:
        name = f"code:{_ANALYSIS_VERSION}:{xxh3_128_hexdigest(marshal.dumps(code, 2))}"
        if known := self._memo.recall(name):
            return json.loads(known)  # type: ignore[no-any-return]
        if self._sources is None:
            from dbnd_like.fingerprint.syntax import SourceFiles

            self._sources = SourceFiles()
        facts: dict[str, Any] = self._sources.analyse(code)
        self._memo.remember(name, json.dumps(facts))
        return facts


class _Uses:
    """Follows the names that one function uses, and adds what they lead to to its piece."""

    def __init__(self, piece: Piece, func: types.FunctionType, module: str, facts: dict[str, Any], is_task: bool):
        self.piece = piece
        self.func = func
        self.module = module
        self.facts = facts
        self.is_task = is_task
        self.cells = _cells(func)
        self.seen: list[str] = []
        self._native_names: set[str] = set()

    def variable(self, scope: str, first: str, rest: list[str]) -> None:
        spelled = ".".join([first, *rest])
        value = (self.cells if scope == "closure" else self.func.__globals__).get(first, _ABSENT)
        if value is _ABSENT:
            if hasattr(builtins, first):
                self._library_name("builtins", [first], spelled)
        elif first == "__name__":
            self.seen.append(self.module)
        else:
            self._follow(
                "closure value" if scope == "closure" else "constant", self.module, first, value, rest, spelled
            )

    def local_import(self, level: int, name: str, path: list[str], spelled: str) -> None:
        try:
            package = self.func.__globals__.get("__package__")
            name, start = (resolve_name("." * level + one, package) for one in (name, path[0]))
            if not origins.is_project_name(name):  # a library is not imported just to learn its version
                self._library_name(start, path[1:], spelled)
                return
            import_module(name)
            value, rest = sys.modules[start], path[1:]
            if rest and not hasattr(value, rest[0]):
                import_module(f"{start}.{rest[0]}")
        except Exception:
            self.seen.append(f"cannot import {name}")
            return
        self._follow("constant", self.module, start, value, rest, spelled)

    def finish(self) -> None:
        for method in self.facts["methods"]:
            self._effect(effects.of_method(method))
            if (use := effects.native_method(method)) and method not in self._native_names:
                self._native(use, method, f".{method}")
        if "__doc__" in self.facts["attributes"]:
            self.piece.children.append(_Library("reads docstrings"))
        if "__subclasses__" in self.facts["attributes"]:
            for cls in self.piece.children:
                if isinstance(cls, type) and origins.is_project_module(cls.__module__):
                    self.piece.children += type.__subclasses__(cls)
        func = self.func
        for name in self.facts["assigned"]:
            self.piece.probes.append(
                ((self.module, name), lambda name=name: id(_cells(func).get(name, func.__globals__.get(name))))  # type: ignore[misc]
            )

    def _follow(self, what: str, module: str, name: str, value: Any, rest: list[str], spelled: str) -> None:
        while rest and isinstance(value, types.ModuleType) and origins.is_project_module(value.__name__):
            if rest[0].startswith("__") or (inner := getattr(value, rest[0], _ABSENT)) is _ABSENT:
                break
            what, module, name, value, rest = "constant", origins.module_name(value.__name__), rest[0], inner, rest[1:]
        self.piece.children.append(_member(what, module, name, value))
        if is_code(value):
            owner, own_name = _foreign_name(value)
            if not origins.is_project_module(owner):
                self._library_name(owner, [*own_name.split("."), *rest], spelled)

    def _library_name(self, module: str, names: list[str], spelled: str) -> None:
        package = effects.package_of(module)
        self.piece.children.append(_Library(module.partition(".")[0]))
        self._effect(effects.of_name(package, names, self.facts["texts"]))
        last = names[-1] if names else ""
        if use := effects.native_use(package, last):
            self._native_names.add(last)
            self._native(use, f"{package}.{last}", spelled)
        if effects.asks_status_unseen(package, last, spelled, self.facts["methods"]):
            self._effect(effects.unwatchable(f"os.{last}"))
        if (package, names[:1]) == ("sys", ["modules"]) and ["global", "__name__"] not in self.facts["chains"]:
            self._effect(effects.BY_NAME)
        if any(f"{package}.{name}" in _SEES_WHOLE_MODULE for name in names):
            own = sys.modules.get(self.func.__globals__.get("__name__", ""))
            if own is not None and vars(own) is self.func.__globals__:
                self.piece.children.append(own)
            else:
                self._effect(effects.BY_NAME)

    def _native(self, use: effects.NativeUse, name: str, spelled: str) -> None:
        for site in self.facts["calls"].get(spelled) or [[None, None]]:
            path = site[use.position] and effects.fill(site[use.position], self._lookup)
            if path is None:
                self._effect(effects.unwatchable(name))
            else:
                self.piece.native.append((use.mode, path, name))

    def _lookup(self, scope: str, dotted: str) -> Any:
        if scope == "parameter":
            return NotImplemented if self.is_task else None
        first, *rest = dotted.split(".")
        value = self.cells.get(first, self.func.__globals__.get(first))
        for name in rest:
            value = getattr(value, name, None)
        return value

    def _effect(self, effect: str | None) -> None:
        if effect:
            self.piece.effects.append(f"{effect} ({self.piece.where})")


def _identity(value: Any) -> Any:
    if isinstance(value, _Named):
        return value.module, value.name, id(value.value)
    if isinstance(value, Body):
        return "body", id(value.func)
    return value if isinstance(value, _Library) else id(value)


def _member(what: str, module: str, name: str, value: Any) -> Any:
    return value if is_code(value) else _Named(what, module, name, value)


def _class_member(name: str, value: Any) -> Any:
    """What counts of a class attribute. Libraries hang caches and validators on classes under dunder names."""
    if name in _CLASS_NOISE:
        return _ABSENT
    if name in _CLASS_DATA:
        if name == "__annotations__":
            return {field: _hint_form(hint) for field, hint in value.items()}
        wanted = ("name", "default", "default_factory", "converter", "validator", "compare", "kw_only", "alias")
        fields = value.values() if isinstance(value, dict) else value
        forms = [[getattr(field, attribute, None) for attribute in wanted] for field in fields]
        return [(form, list(getattr(field, "metadata", ()))) for form, field in zip(forms, fields, strict=True)]
    if type(value).__name__ == "_tuplegetter":
        return name
    is_behaviour = isinstance(value, types.FunctionType | classmethod | staticmethod | property)
    is_private_data = name.startswith("__") and name.endswith("__") and not is_behaviour
    return _ABSENT if is_private_data and type(value) not in PLAIN - {dict, list} else value


def _hint_form(hint: Any) -> Any:
    if isinstance(hint, type | str) or not hasattr(hint, "__args__"):
        return hint if isinstance(hint, type | str) else repr(hint)
    return getattr(hint, "__origin__", None), [_hint_form(one) for one in hint.__args__]


def _attributes(wrapper: Any) -> dict[str, Any]:
    return {name: value for name, value in vars(wrapper).items() if not name.startswith("__") or name == "__wrapped__"}


def _shallow_state(holder: Any) -> list[int]:
    return [len(value) if isinstance(value, dict | list | set) else id(value) for value in list(vars(holder).values())]


def _cells(func: types.FunctionType) -> dict[str, Any]:
    found = {}
    for name, cell in zip(func.__code__.co_freevars, func.__closure__ or (), strict=True):
        try:
            found[name] = cell.cell_contents
        except ValueError:
            continue
    return found


def _foreign_name(value: Any) -> tuple[str, str]:
    if isinstance(value, types.ModuleType):
        return value.__name__, ""
    owner = getattr(value, "__self__", None)
    module = getattr(value, "__module__", None) or getattr(owner, "__module__", None) or type(value).__module__
    return str(module), str(getattr(value, "__qualname__", type(value).__name__))


def _is_project_function(func: Any) -> bool:
    filename = getattr(getattr(func, "__code__", None), "co_filename", "<frozen>")
    if filename.startswith("<") and not filename.startswith("<frozen"):
        return origins.is_project_module(func.__globals__.get("__name__") or "__main__")
    return origins.is_project_file(filename)


def _short(code: types.CodeType) -> str:
    return code.co_qualname.rpartition("<locals>.")[2]


def _is_method(code: types.CodeType) -> bool:
    return "." in _short(code)
