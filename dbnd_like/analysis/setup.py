"""Project code outside tasks that sets a library up: at the top of a module, around the run, or in a pipeline's body.

What it did to the library cannot be read back. So its statements count, with the values that they used, for each task
that reaches the library.
"""

from __future__ import annotations

import functools
import glob
import io
import os
import sys
import types
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from dbnd_like.analysis import effects, holdings
from dbnd_like.analysis.code import Fingerprinter
from dbnd_like.analysis.facts import Statement, codes_within
from dbnd_like.analysis.names import library_of, resolve
from dbnd_like.analysis.outlines import statements_of
from dbnd_like.analysis.pieces import ABSENT, Library, Named, member_of
from dbnd_like.analysis.scopes import FINISHED, Scope, finished_scopes, is_interactive
from dbnd_like.analysis.variables import is_library_object
from dbnd_like.fingerprint.companions import companions_of
from dbnd_like.fingerprint.files import FileDigests
from dbnd_like.fingerprint.memo import Memo, decided
from dbnd_like.fingerprint.values import Unhashable, has_digest, is_code, text_digest
from dbnd_like.project import origins
from dbnd_like.project.root import Project
from dbnd_like.surroundings import generators
from targets import TargetError
from targets.fs.paths import is_pattern
from targets.system import changed_at


class Act(NamedTuple):
    """A statement that sets a library up, or seeds it."""

    package: str
    statement: Statement
    scope: Scope
    is_late: bool  # it runs after the line that its scope has reached
    sets_up: bool
    seeds: bool


class SetUp(NamedTuple):
    """What has been done to one library."""

    digest: str
    effects: Sequence[str]
    modules: Sequence[str]  # that a worker must import
    only_here: str  # the place of a statement that no worker would repeat
    too_late: str  # the place of one that a pipeline runs after the call, and so before its task


class _Deeds(NamedTuple):
    set_up: Counter[str]
    seeded: set[str]
    doubtful: set[str]  # libraries that it may set up: enough to count, but not to refuse a run
    called: set[str]
    handles: set[str]  # variables that it acts on, whose values cannot be read


class SetUps:
    """`is_task` tells the functions that a call only wires."""

    def __init__(
        self, project: Project, code: Fingerprinter, memo: Memo, files: FileDigests, is_task: Callable[[Any], bool]
    ) -> None:
        self._project = project
        self._code = code
        self._memo = memo
        self._files = files
        self._is_task = is_task
        self._statements: dict[tuple[str, int], Sequence[Statement]] = {}
        self._digests: dict[tuple[int, int], tuple[tuple[str, Sequence[str]], Act]] = {}
        self._deeds: dict[int, _Deeds] = {}
        self._held = functools.cache(holdings.Held)

    def before_the_run(self, callers: Sequence[Scope]) -> list[Act]:
        running = {scope.filename for scope in callers if not scope.function_line}
        return [act for act in self.within([*finished_scopes(running), *callers]) if not act.is_late]

    def within(self, scopes: Sequence[Scope]) -> list[Act]:
        found = []
        for scope in scopes:
            for statement, is_late in self._in_force(self._read(scope), scope, _is_script(scope)):
                deeds = self._deeds_of(statement, scope)
                set_up, seeded = {*deeds.set_up, *(() if is_late else deeds.doubtful)}, deeds.seeded
                found += [
                    Act(one, statement, scope, is_late, one in set_up, one in seeded)
                    for one in sorted({*set_up, *seeded})
                ]
        return found

    def of(self, acts: Sequence[Act]) -> SetUp:
        """What the acts on one library amount to."""
        done = [act for act in acts if not act.is_late]
        digests = [self._digest(act) for act in done]
        imported = [act for act in done if act.scope.line == FINISHED and _is_importable(act.scope)]
        return SetUp(
            text_digest(" ".join(digest for digest, _ in digests)),
            [effect for _, problems in digests for effect in problems],
            [act.scope.namespace["__name__"] for act in imported],
            next((self._place(act) for act in done if all(act is not one for one in imported)), ""),
            next((self._place(act) for act in acts if act.is_late), ""),
        )

    def _place(self, act: Act) -> str:
        return f"{self._project.relative(act.scope.filename)}:{act.statement.first}"

    def by_module(self, name: str) -> str:
        """The digest of what a module does to libraries, for one that is imported only as a task runs."""
        namespace = getattr(sys.modules.get(name), "__dict__", {})
        scope = Scope(namespace.get("__file__") or "", 0, FINISHED, namespace, {})
        acts = [act for act in self.within([scope]) if act.sets_up and act.package not in effects.MESSENGERS]
        # Any statement that acts may set a variable or the like, which only the task that imports it then finds.
        acting = [one for one in self._read(scope) if one.actions and not one.is_main_guard]
        return self.of([*acts, *(Act("", one, scope, False, True, False) for one in acting)]).digest

    def is_named_later(self, name: str, callers: Sequence[Scope]) -> bool:
        """Whether the code around the run may go on to use a variable."""
        for scope in callers:
            for statement, is_late in self._in_force(self._read(scope), scope, is_script=True):
                if is_late and name in statement.names:
                    return True
        return is_interactive()

    def _in_force(self, block: Sequence[Statement], scope: Scope, is_script: bool) -> Iterator[tuple[Statement, bool]]:
        """Each statement that has run or is yet to, and whether it is."""
        for statement in block:
            if not statement.first <= scope.line <= statement.last:
                if is_script or not statement.is_main_guard:
                    yield statement, statement.first > scope.line
                continue
            for opening in statement.opening:
                yield from ((opening, False), (opening, True))
            for inner in statement.blocks:
                if inner[0].first <= scope.line <= inner[-1].last:
                    yield from self._in_force(inner, scope, is_script)
            several = not statement.blocks and max(self._deeds_of(statement, scope).set_up.values(), default=0) > 1
            if statement.repeats or several:
                yield statement, True

    def _deeds_of(self, statement: Statement, scope: Scope) -> _Deeds:
        if id(statement) in self._deeds:
            return self._deeds[id(statement)]
        namespace = {**scope.namespace, **scope.variables} if scope.variables else scope.namespace
        deeds = _Deeds(Counter(), set(), set(), set(), set())
        for action in statement.actions:
            package, names = library_of(action, namespace, is_acted_on=True)
            if not package:  # it may be what a library lent, as with `registry = get_registry()`
                owner, names = resolve(action, namespace)
                package = self._keeper(statement, scope, action, owner, [type(owner).__module__])
                if not package and (package := self._hider(statement, action, owner, names)):
                    deeds.handles.add(action.partition(".")[0])
            if package and effects.sets_up(package, names):
                deeds.set_up[package] += 1
                deeds.seeded.update(generators.seeded_by(package, names))
        for name in statement.calls:
            package, names = library_of(name, namespace)
            deeds.called.add(package)
            if package in effects.MESSENGERS and not scope.function_line:  # a logger has no digest of its own
                deeds.set_up[package] = 1
            deeds.seeded.update(generators.seeded_by(package, names) if package else ())
            called, rest = resolve(name, namespace)
            if not package and not (rest and hasattr(type(called), "__fingerprint__")):
                self._add_helper(deeds, called if is_code(called) else type(called), name in statement.actions)
        for name in statement.unread:
            deeds.set_up[self._keeper(statement, scope, name, namespace.get(name, ABSENT), deeds.called)] += 1
        for name in statement.defined:
            value = namespace.get(name, ABSENT)
            told = [*deeds.called, *(_told_of(value) if isinstance(value, type) else ())]
            deeds.set_up[self._keeper(statement, scope, name, value, told)] += 1
        del deeds.set_up[""]
        self._deeds[id(statement)] = deeds
        return deeds

    def _keeper(self, statement: Statement, scope: Scope, name: str, value: object, modules: Iterable[str]) -> str:
        """The library among these that keeps a statement's value or code, or that was called although it gives none."""
        for package in sorted(
            {effects.package_of(one) for one in modules if one and not origins.is_project_module(one)}
        ):
            if not effects.may_keep(package) or value is ABSENT:
                continue
            if value is None:
                return package if effects.sets_up(package, statement.calls[0].split(".")) else ""
            entry = f"keeps:{package}:{name}:{statement.digest}:{self._code.of([Library(package)]).digest}"
            if decided(self._memo, entry, functools.partial(self._keeps, package, statement, scope, value)):
                return package
        return ""

    def _keeps(self, package: str, statement: Statement, scope: Scope, value: object) -> bool:
        held = self._held(package)
        return held.has(value) or held.has_function_from(scope.namespace, statement.first, statement.last)

    def _hider(self, statement: Statement, action: str, value: object, names: Sequence[str]) -> str:
        """The library of an object that cannot be read, and that may thus share its state with any other."""
        package = effects.package_of(str(type(value).__module__))
        if not is_library_object(value) or not effects.sets_up(package, [effects.CALLED, *names]):
            return ""
        entry = f"hides:{package}:{action}:{statement.digest}:{type(value).__qualname__}"
        return package if decided(self._memo, entry, lambda: not has_digest(value)) else ""

    def _add_helper(self, deeds: _Deeds, helper: object, is_for_effect: bool) -> None:
        reached = {id(helper): helper}
        packages: set[str] = set()
        pending = [helper]
        for one in pending:
            is_own = origins.is_project_module(str(getattr(one, "__module__", "builtins")))
            if is_own and not self._is_task(one) and not isinstance(one, types.ModuleType):
                piece = self._code.piece(one)
                packages.update(piece.sets_up)
                deeds.doubtful.update(piece.may_set_up if is_for_effect else ())
                deeds.seeded.update(piece.seeds)
                deeds.called.update(child.package for child in piece.children if type(child) is Library)
                fresh = {id(child): child for child in piece.children if is_code(child) and id(child) not in reached}
                reached.update(fresh)
                pending += fresh.values()
        deeds.set_up.update(packages)

    def _digest(self, act: Act) -> tuple[str, Sequence[str]]:
        key = id(act.scope), id(act.statement)
        if key not in self._digests:
            self._digests[key] = self._read_values(act.statement, act.scope), act
        return self._digests[key][0]

    def _read_values(self, statement: Statement, scope: Scope) -> tuple[str, Sequence[str]]:
        """The digest of the statement, its values, and the files and variables that its texts name; and its effects."""
        from dbnd_like.analysis.statements import texts_between

        block = self._read(scope)
        namespace = {**scope.namespace, **scope.variables}
        counts = Counter(name for one in block for name in one.bound)
        handles = self._deeds_of(statement, scope).handles
        lost = {name for name in statement.names if counts[name] > 1 or name not in namespace} | handles
        parts = [statement, *(one for one in block if one.last < statement.first and not lost.isdisjoint(one.bound))]
        names = sorted(
            {name for one in parts for name in one.names if name in namespace and name[:2] != "__"} - handles
        )
        values = [member_of("value", "set-up", name, None, namespace[name]) for name in names]
        code = self._code.of([one for one in values if not self._is_task(one)])
        texts: list[object] = [text for one in parts for text in texts_between(scope.filename, one.first, one.last)]
        held = [one.value for one in code.objects if type(one) is Named]
        texts += [getattr(one, "name", None) if isinstance(one, io.IOBase) else one for one in held]
        texts += [one for func, _ in code.functions for inner in codes_within(func.__code__) for one in inner.co_consts]
        words = [code.digest, *(one.digest for one in parts), *self._named_by(texts, os.path.dirname(scope.filename))]
        if os.path.exists(scope.filename) and changed_at(scope.filename, os.stat(scope.filename)) > origins.STARTED:
            words.append(str(origins.STARTED))  # its text may not be what this process ran
        return text_digest("\n".join(words)), tuple(code.effects)

    def _named_by(self, values: Iterable[object], folder: str) -> Iterator[str]:
        """The states of the variables and files that texts name. A path may start from the module's folder."""
        texts = [os.fspath(one) for one in values if isinstance(one, str | os.PathLike)]
        names = [name for text in texts for name in (text, *text.split("'")[1::2])]
        variables = [os.environ[name] for name in names if name.isidentifier() and name in os.environ]
        yield from map(text_digest, variables)
        paths = [
            path
            for name in (*names, *variables)
            if any(map(str.isalnum, name)) and "\0" not in name
            for path in dict.fromkeys([os.path.abspath(name), os.path.abspath(os.path.join(folder, name))])
            if os.path.exists(path) or (is_pattern(name) and any(glob.iglob(path)))
        ]
        for path in paths:
            if not self._project.lies_in(path):
                try:
                    yield self._files.of_tree(path)
                    found = companions_of(path) if os.path.isfile(path) else ()
                    paths += [one for one in dict.fromkeys(found) if one not in paths and not origins.is_installed(one)]
                except (OSError, TargetError, Unhashable):
                    yield "unreadable"

    def _read(self, scope: Scope) -> Sequence[Statement]:
        key = scope.filename, scope.function_line
        if key not in self._statements:
            self._statements[key] = statements_of(*key, self._memo)
        return self._statements[key]


def _told_of(cls: type) -> list[str]:
    """The modules whose code ran when the class was made, and may have registered it."""
    hooked = [base for base in cls.__mro__[1:] if "__init_subclass__" in vars(base)]
    return [str(one.__module__) for one in (*hooked, *type.mro(type(cls)))]


def _is_script(scope: Scope) -> bool:
    return scope.namespace.get("__name__") == "__main__"


def _is_importable(scope: Scope) -> bool:
    return not _is_script(scope) and not scope.namespace.get("__is_script__")
