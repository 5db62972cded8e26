"""The digest of a function and of all the project code, constants and libraries that it reaches."""

from __future__ import annotations

import sys
import types
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from dbnd_like.analysis import caches, effects, holdings, logs
from dbnd_like.analysis.classes import class_content, hints_of, library_extensions, settings_variables
from dbnd_like.analysis.effects import Mark
from dbnd_like.analysis.facts import Analyses
from dbnd_like.analysis.libraries import Libraries
from dbnd_like.analysis.names import foreign_name
from dbnd_like.analysis.pieces import (
    LIBRARY_PREFIX,
    TASK_TITLE,
    Body,
    Callbacks,
    Library,
    Named,
    Piece,
    identity_of,
    member_of,
)
from dbnd_like.analysis.pieces import CodeFingerprint as CodeFingerprint
from dbnd_like.analysis.uses import Uses, is_variable
from dbnd_like.analysis.wrappers import is_made_class, made_with, may_read_hints, tables_of
from dbnd_like.fingerprint.files import FileDigests
from dbnd_like.fingerprint.memo import Memo
from dbnd_like.fingerprint.snapshots import ARROW_DATA
from dbnd_like.fingerprint.values import SCALARS, Hasher, Unhashable, as_written, is_code, text_digest
from dbnd_like.project import origins
from dbnd_like.project.digest_key import protected
from dbnd_like.project.root import Project
from dbnd_like.redaction import secrets_in_constant
from dbnd_like.surroundings import generators
from targets.named_tuple import NamedTuple


class Fingerprinter:
    """Reads each object once, so it serves one run."""

    def __init__(self, project: Project, memo: Memo, files: FileDigests) -> None:
        self._project = project
        self.memo = memo
        self.analyses = Analyses(memo)
        self.libraries = Libraries(memo, files)
        self._extensions = library_extensions()
        self._pieces: dict[Any, tuple[Piece, Any]] = {}
        self._fingerprints: dict[Any, CodeFingerprint] = {}

    def of(self, roots: Iterable[Any]) -> CodeFingerprint:
        given = list(roots)
        wanted = tuple(map(identity_of, given))
        if wanted not in self._fingerprints:
            found = self._closure(given, ())
            if asked := found.marks & {Mark.LISTS_SUBCLASSES, Mark.READS_HINTS}:
                found = self._closure(given, asked)
            if Mark.READS_CLOCK in found.marks and (where := self._use_of_clock(found)):
                found.effects.append(f"{effects.CLOCK} ({where})")
            self._fingerprints[wanted] = found
            self.analyses.save()
        return self._fingerprints[wanted]

    def _closure(self, roots: list[Any], asked: Collection[Mark]) -> CodeFingerprint:
        """`asked` says what else the code looks at, of all that it reaches."""
        objects = list(roots)
        numbers = {identity_of(root): number for number, root in enumerate(roots)}
        pieces, lines = [], []
        for current in objects:
            piece = self.piece(current)
            children, links = piece.children, []
            if Mark.LISTS_SUBCLASSES in asked and isinstance(current, type) and piece.title:
                children = [*children, *type.__subclasses__(current)]
            if Mark.READS_HINTS in asked and type(current) is types.FunctionType and piece.file:
                children = [*children, _Hints(current)]
            for child in children:
                number = numbers.setdefault(identity_of(child), len(objects))
                if number == len(objects):
                    objects.append(child)
                links.append(number)
            pieces.append(piece)
            lines.append(f"{piece.digest}{links}")
        found = CodeFingerprint("", pieces, objects, roots)
        if found.marks & {Mark.READS_DOCSTRINGS, Mark.READS_CLASS_DOCSTRINGS}:
            lines += found.docstrings(of_functions=Mark.READS_DOCSTRINGS in found.marks)
        if Mark.READS_LOG_LEVEL in found.marks:
            lines += map(str, logs.levels([one.value for one in objects if type(one) is Named]))
        found.digest = text_digest("\n".join(lines))
        return found

    def _use_of_clock(self, code: CodeFingerprint) -> str:
        """Where a reading of the clock may decide a result; empty if nowhere."""
        entry = f"clock:{code.digest}"
        if (label := self.memo.recall(entry)) is None:
            self.memo.remember(entry, label := self._follow_readings(code))
        return next((piece.where for piece in code.pieces if label and piece.label == label), "")

    def _follow_readings(self, code: CodeFingerprint) -> str:
        from dbnd_like.analysis import clock

        readers = []
        for func, piece in code.functions:
            if node := self.analyses.sources.function(as_written(func.__code__)):
                is_root = any(func is getattr(root, "func", root) for root in code.roots)
                readers.append(clock.Reader(node, piece.clocks, is_root, piece.label, piece.starts))
            elif Mark.READS_CLOCK in piece.marks:
                return piece.label
        return clock.first_use(readers) or ""

    def of_references(self, references: Iterable[Sequence[str]]) -> CodeFingerprint:
        """The fingerprint of code that is known by name, as in a stored value."""
        return self.of([self._referenced(module, qualname) for module, qualname in references])

    def _referenced(self, module: str, qualname: str) -> Any:
        if module != origins.module_name("__main__") and not origins.is_project_name(module):
            return Library(module.partition(".")[0], is_data=module == ARROW_DATA)
        try:
            found = origins.find_object(module, qualname)
            is_global = not is_code(found) and qualname.isidentifier()
            return (
                Named("constant", module, qualname, found, vars(origins.find_object(module, "")))
                if is_global
                else found
            )
        except Exception:
            return Named("name", module, qualname, None)

    def piece(self, value: object) -> Piece:
        identity = identity_of(value)
        if identity not in self._pieces:
            self._pieces[identity] = (self._read(value), value)  # holding the value keeps its id from being reused
        return self._pieces[identity][0]

    def _read(self, value: Any) -> Piece:
        if type(value) is types.FunctionType and _is_project_function(value):
            return self._function(value, is_task=False)
        if isinstance(value, Library):
            return self._with_collectors(self._library(value.package), value.package)
        if isinstance(value, Callbacks):
            return self._holding("callbacks", holdings.code_held_by(value.package))
        if isinstance(value, _Hints):
            return self._holding("hints", hints_of(value.func, value.func.__globals__))
        if isinstance(value, Named):
            return self._constant(value)
        if isinstance(value, Body):
            is_own = isinstance(value.func, types.FunctionType) and _is_project_function(value.func)
            return self._function(value.func, is_task=True) if is_own else self._callable(value.func)
        if isinstance(value, types.ModuleType):
            return self._module(value)
        if origins.is_project_class(value) or is_made_class(value):
            return self._class(value)
        return self._foreign(value) if is_code(value) else self._holding("value", value)

    def _callable(self, func: object) -> Piece:
        """A task that is a bound method or another object. Its state is like that of a global."""
        if is_code(func):
            return self._holding("task", func)
        piece, owner = Piece("task"), type(getattr(func, "__self__", func))
        name = f"{owner.__name__}()"
        piece.children.append(Named("the object", origins.module_name(owner.__module__), name, func, {name: func}))
        return piece

    def _holding(self, label: str, content: object, piece: Piece | None = None) -> Piece:
        piece = piece or Piece(label)
        hasher = Hasher(project=self._project)
        try:
            piece.digest, reached = hasher.digest(content), hasher.reached
            if hasher.generators and piece.title:
                in_sight = set(map(id, piece.generators))
                piece.hidden_generators = [one for key, one in hasher.generators.items() if key not in in_sight]
        except Unhashable as error:
            from dbnd_like.analysis.clients import partial_digest

            piece.digest, reached = partial_digest(content, self._project)
            known = effects.of_name(effects.package_of(type(content).__module__), [type(content).__name__])
            cause = str(error).partition("\n")[0]
            piece.effects = [known or f"{piece.title or label} cannot be fingerprinted ({cause})"]
        piece.children += reached
        if piece.title:
            for held in reached:
                if not isinstance(held, type | types.ModuleType) and (effect := _effect_of_calling(held)):
                    piece.effects = [*piece.effects, effect]
        return piece

    def _with_collectors(self, piece: Piece, package: str) -> Piece:
        """A log handler that collects messages in a variable changes it for whoever logs."""
        if package in logs.LOGGING:
            for one in logs.held_by(package):
                if type(one) is not types.FunctionType:
                    name = type(one).__name__
                    piece.children.append(Named("the handler", package, name, one, {name: one}))
                elif self.piece(one).changed:
                    piece.children.append(one)
        return piece

    def _library(self, package: str) -> Piece:
        if package in sys.stdlib_module_names or package in origins.OWN_PACKAGES:
            return Piece(package)
        versions = self.libraries.versions(package)
        piece = Piece(LIBRARY_PREFIX + package, f"library {package}")
        piece.digest = " ".join(f"{name}={version}" for name, version in versions.items())
        piece.requires = versions
        return piece

    def _constant(self, named: Named) -> Piece:
        spelled = named.spelled
        piece = Piece(f"{named.module}.{spelled}", f"{named.what} {spelled}", named.module)
        if type(named.value) not in SCALARS:
            piece.generators = generators.held_by(named.value)
            if (package := effects.package_of(type(named.value).__module__)) in logs.LOGGING:
                self._with_collectors(piece, package)
        self._holding("", named.value, piece)
        if secrets := secrets_in_constant(named.steps[-1].strip('["') if named.steps else named.name, named.value):
            piece.digest = protected(piece.digest, secrets, self._project)
        return piece

    def _module(self, module: types.ModuleType) -> Piece:
        if not origins.is_project_module(module.__name__):
            return self._foreign(module)
        name = origins.module_name(module.__name__)
        piece = Piece(name, f"module {name}")
        piece.file = getattr(module, "__file__", None) or ""
        members = sorted(filter(is_variable, vars(module)))
        piece.children += [
            member_of("constant", name, member, vars(module), vars(module)[member]) for member in members
        ]
        piece.digest = text_digest(" ".join(members))
        return piece

    def _class(self, cls: type) -> Piece:
        module = origins.module_name(cls.__module__)
        piece = Piece(f"{module}.{cls.__qualname__}", f"class {cls.__name__}", module)
        piece.file = getattr(sys.modules.get(cls.__module__), "__file__", None) or ""
        content = class_content(cls)
        if variables := settings_variables(cls):
            piece.children.append(Named("the environment of", module, cls.__name__, variables))
        piece.generators = generators.held_by(cls)
        return self._holding("", (piece.label, type(cls), cls.__bases__, content), piece)

    def _foreign(self, value: Any) -> Piece:
        """A library's function, class or module, or a wrapper that may hold project code."""
        module, name = foreign_name(value)
        piece = Piece(f"{module}.{name}")
        content: list[Any] = [piece.label]
        if hasattr(type(value), "__fingerprint__"):
            return self._holding("", value.__fingerprint__(), piece)
        if "__wrapped__" in getattr(value, "__dict__", ()):
            # A wrapper takes the name of what it wraps, so its own type says whose it is.
            content = [type(value), value.__wrapped__]
            if caches.is_cache(value):
                piece.title, piece.where = f"what {name}() has cached", origins.module_name(module)
                piece.label = f"{piece.where}.{name}()"
                content.append(_Cached(value))
            elif origins.is_project_module(type(value).__module__):
                content.append(_attributes(value))
            elif hasattr(value, "registry"):
                content.append(dict(value.registry))
            else:
                content += tables_of(value)
                piece.marks = [Mark.READS_HINTS] if may_read_hints(value) else []
        if not isinstance(value, type | types.ModuleType):
            content += made_with(value)
        if type(value) is types.FunctionType:
            module = value.__globals__.get("__name__", module)
        if not origins.is_project_module(module):
            piece.children.append(Library(module.partition(".")[0]))
        return self._holding("", content, piece)

    def _function(self, func: types.FunctionType, is_task: bool) -> Piece:
        code = func.__code__
        module = origins.module_name(func.__globals__.get("__name__") or "")
        short = code.co_qualname.rpartition("<locals>.")[2]
        title = TASK_TITLE if is_task else f"{'method' if '.' in short else 'helper'} {short}()"
        piece = Piece(
            f"{module}.{code.co_qualname}", title, f"{self._project.relative(code.co_filename)}:{code.co_firstlineno}"
        )
        if code.co_filename.startswith(("<string>", "<attrs")):  # generated; its class is named instead
            piece.title = ""
        piece.file = code.co_filename
        facts = piece.facts = self.analyses.of(code)
        uses = Uses(piece, func, module, facts)
        uses.follow_all()
        if code.co_filename.startswith("<attrs"):  # what attrs generates is no set-up by the project
            piece.sets_up = ()
        if self._extensions:
            for attribute in facts.attributes:
                piece.children += self._extensions.get(attribute, ())
        # A literal path into the project means another file once the project has been copied.
        anchored = [self._project.contains(text) for text in facts.texts]
        plain = f"{facts.digest} {func.__name__} {anchored} {uses.seen}"
        defaults = None if is_task else (func.__defaults__, func.__kwdefaults__)
        if func.__dict__ or (defaults and any(defaults)):
            piece.generators = [one for given in defaults or () for one in generators.held_by(given)]
            return self._holding("", (plain, defaults, _attributes(func)), piece)
        piece.digest = text_digest(plain)
        return piece


class _Hints(NamedTuple):
    func: Any


class _Cached:
    def __init__(self, cache: Any) -> None:
        self.cache = cache

    def __fingerprint__(self) -> object:
        return caches.from_outside(self.cache)


def _effect_of_calling(held: object) -> str | None:
    """Why code always runs that holds a library's function as a value, where no call of it can be read."""
    module, name = foreign_name(held)
    if origins.is_project_module(module):
        return None
    package, names = effects.package_of(module), name.split(".")
    return effects.CLOCK if effects.is_clock(package, names) else effects.of_name(package, names)


def _attributes(wrapper: object) -> dict[str, Any]:
    return {name: value for name, value in vars(wrapper).items() if not name.startswith("__") or name == "__wrapped__"}


def _is_project_function(func: Any) -> bool:
    filename = getattr(getattr(func, "__code__", None), "co_filename", "<frozen>")
    if filename.startswith("<") and not filename.startswith("<frozen"):
        return origins.is_project_module(func.__globals__.get("__name__") or "__main__")
    return origins.is_project_file(filename)
