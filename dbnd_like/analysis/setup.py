"""Project code outside tasks that sets a library up: at the top of a module, around the run, or in a pipeline's body.

What it did to the library cannot be read back. So its statements count, with the values that they used, for each task
that reaches the library.
"""

from __future__ import annotations

import json
import os
import types
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from dbnd_like.analysis import effects
from dbnd_like.analysis.code import Fingerprinter
from dbnd_like.analysis.facts import codes_within
from dbnd_like.analysis.pieces import Named, member_of
from dbnd_like.analysis.scopes import FINISHED, Scope, finished_scopes, is_interactive
from dbnd_like.analysis.uses import library_of, resolve
from dbnd_like.config import origins
from dbnd_like.config.project import Project
from dbnd_like.fingerprint.files import FileDigests, stamp
from dbnd_like.fingerprint.memo import Memo
from dbnd_like.fingerprint.values import Unhashable, is_code, text_digest
from dbnd_like.surroundings import generators
from targets import TargetError


class Statement(NamedTuple):
    first: int
    last: int
    digest: str
    calls: Sequence[str]  # dotted names
    actions: Sequence[str]  # as in changes.actions
    names: Sequence[str]
    bound: Sequence[str]
    contexts: Sequence[str]  # what a `with` calls
    repeats: bool
    is_main_guard: bool
    blocks: Sequence[Sequence[Statement]]


class SetUp(NamedTuple):
    """What has been done to one library."""

    digest: str = ""
    effects: tuple[str, ...] = ()
    is_seeded: bool = False
    modules: tuple[str, ...] = ()  # that a worker must import
    only_here: str = ""  # the place of a statement that no worker would repeat
    too_late: str = ""  # the place of one that runs after the call, and so before its task

    def joined(self, other: SetUp) -> SetUp:
        return SetUp(
            text_digest(self.digest + other.digest) if self.digest or other.digest else "",
            self.effects + other.effects,
            self.is_seeded or other.is_seeded,
            self.modules + other.modules,
            self.only_here or other.only_here,
            self.too_late or other.too_late,
        )


class _Deeds(NamedTuple):
    set_up: Counter[str]
    seeded: set[str]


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
        self._digests: dict[tuple[int, int], tuple[tuple[str, tuple[str, ...]], Scope]] = {}
        self._deeds: dict[int, _Deeds] = {}

    def before_the_run(self, callers: Sequence[Scope]) -> dict[str, SetUp]:
        """By package. One that was only seeded has no digest."""
        running = {scope.filename for scope in callers if not scope.function_line}
        found: dict[str, SetUp] = {}
        for scope in (*finished_scopes(running), *callers):
            self._add(found, scope, is_wiring=False)
        return found

    def in_pipelines(self, before: Mapping[str, SetUp], scopes: Sequence[Scope]) -> dict[str, SetUp]:
        found = dict(before)
        for scope in scopes:
            self._add(found, scope, is_wiring=True)
        return found

    def is_named_later(self, name: str, callers: Sequence[Scope]) -> bool:
        """Whether the code around the run may go on to use a variable."""
        for scope in callers:
            for statement, is_late in self._in_force(self._read(scope), scope, is_script=True):
                if is_late and name in statement.names:
                    return True
        return is_interactive()

    def _add(self, found: dict[str, SetUp], scope: Scope, *, is_wiring: bool) -> None:
        statements = self._read(scope)
        is_script = scope.namespace.get("__name__") == "__main__"
        is_imported = scope.line == FINISHED and not is_script and not scope.namespace.get("__is_script__")
        for statement, is_late in self._in_force(statements, scope, is_script):
            deeds = self._deeds_of(statement, scope)
            for package in {*deeds.set_up, *deeds.seeded}:
                where = f"{self._project.relative(scope.filename)}:{statement.first}"
                one = SetUp(is_seeded=package in deeds.seeded and not is_late)
                if package in deeds.set_up and is_late:
                    one = one._replace(too_late=where if is_wiring else "")
                elif package in deeds.set_up:
                    key = id(scope), statement.first
                    if key not in self._digests:
                        self._digests[key] = self._digest(statement, statements, scope), scope
                    digest, problems = self._digests[key][0]
                    one = one._replace(digest=digest, effects=problems, only_here="" if is_imported else where)
                    one = one._replace(modules=(scope.namespace["__name__"],) if is_imported else ())
                found[package] = found.get(package, SetUp()).joined(one) if one != SetUp() else found.get(package, one)

    def _in_force(self, block: Sequence[Statement], scope: Scope, is_script: bool) -> Iterator[tuple[Statement, bool]]:
        """Each statement that has run or is yet to, and whether it is."""
        for statement in block:
            if not statement.first <= scope.line <= statement.last:
                if is_script or not statement.is_main_guard:
                    yield statement, statement.first > scope.line
                continue
            if statement.contexts:
                opening = statement._replace(calls=statement.contexts, actions=statement.contexts)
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
        deeds = _Deeds(Counter(), set())
        for action in statement.actions:
            package, names = library_of(action, namespace)
            if package and effects.sets_up(package, names):
                deeds.set_up[package] += 1
        for name in statement.calls:
            package, names = library_of(name, namespace)
            deeds.seeded.update(generators.seeded_by(package, names) if package else ())
            called, rest = resolve(name, namespace)
            if not package and not (rest and hasattr(type(called), "__fingerprint__")):
                self._add_helper(deeds, called if is_code(called) else type(called))
        if statement.calls is not statement.contexts:  # else it is a passing copy
            self._deeds[id(statement)] = deeds
        return deeds

    def _add_helper(self, deeds: _Deeds, helper: Any) -> None:
        reached = {id(helper): helper}
        packages: set[str] = set()
        pending = [helper]
        for one in pending:
            is_own = origins.is_project_module(str(getattr(one, "__module__", "builtins")))
            if is_own and not self._is_task(one) and not isinstance(one, types.ModuleType):
                piece = self._code.piece(one)
                packages.update(piece.sets_up)
                deeds.seeded.update(piece.seeds)
                fresh = {id(child): child for child in piece.children if is_code(child) and id(child) not in reached}
                reached.update(fresh)
                pending += fresh.values()
        deeds.set_up.update(packages)

    def _digest(self, statement: Statement, block: Sequence[Statement], scope: Scope) -> tuple[str, tuple[str, ...]]:
        """Of the statement, the values that it names, and the files and variables that its texts name."""
        from dbnd_like.analysis.statements import texts_between

        namespace = {**scope.namespace, **scope.variables}
        counts = Counter(name for one in block for name in one.bound)
        lost = {name for name in statement.names if counts[name] > 1 or name not in namespace}
        parts = [statement, *(one for one in block if one.last < statement.first and not lost.isdisjoint(one.bound))]
        names = sorted({name for one in parts for name in one.names if name in namespace and name[:2] != "__"})
        values = [member_of("value", "set-up", name, None, namespace[name]) for name in names]
        code = self._code.of([one for one in values if not self._is_task(one)])
        texts: list[object] = [text for one in parts for text in texts_between(scope.filename, one.first, one.last)]
        texts += [one.value for one in code.objects if type(one) is Named]
        texts += [one for func, _ in code.functions for inner in codes_within(func.__code__) for one in inner.co_consts]
        words = [code.digest, *(one.digest for one in parts), *self._named_by(texts)]
        if os.path.exists(scope.filename) and os.stat(scope.filename).st_ctime_ns > origins.STARTED:
            words.append(str(origins.STARTED))  # its text may not be what this process ran
        return text_digest("\n".join(words)), tuple(code.effects)

    def _named_by(self, values: Iterable[object]) -> Iterator[str]:
        for text in [os.fspath(one) for one in values if isinstance(one, str | os.PathLike)]:
            for name in (text, *text.split("'")[1::2]):
                if name.isidentifier() and name in os.environ:
                    yield text_digest(os.environ[name])
                is_path = any(map(str.isalnum, name)) and "\0" not in name and os.path.exists(name)
                if is_path and not self._project.lies_in(os.path.abspath(name)):
                    try:
                        yield self._files.of_tree(os.path.abspath(name))
                    except (OSError, TargetError, Unhashable):
                        yield "unreadable"

    def _read(self, scope: Scope) -> Sequence[Statement]:
        key = scope.filename, scope.function_line
        if key not in self._statements:
            entry, now = f"statements:{text_digest(repr(key))}", stamp(scope.filename)
            known, _, content = (self._memo.recall(entry) or "").partition(" ")
            if known != now or not os.path.isfile(scope.filename):
                from dbnd_like.analysis.statements import of_scope

                content = json.dumps(of_scope(*key))
                if os.path.isfile(scope.filename):
                    self._memo.remember(entry, f"{now} {content}")
            self._statements[key] = _decoded(json.loads(content))
        return self._statements[key]


def _decoded(block: list[Any]) -> list[Statement]:
    return [Statement(*fields)._replace(blocks=list(map(_decoded, fields[-1]))) for fields in block]
