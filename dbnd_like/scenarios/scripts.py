"""Importing a file for its definitions, when it may be a script with no `__main__` guard.

Reading a value or submitting must not do the script's work again. So its top-level statements run one by one, and
these are left out: the first that would change a scenario, and all after it but new definitions; in a script, also
those that would write a file, start a program, connect, or ask for input. If what was left out could have changed
something that a function uses, that function is refused, since it might give another result than in the script.
"""

from __future__ import annotations

import ast
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import CodeType, FrameType, ModuleType
from typing import Any

from dbnd_like.analysis.top_level import TopLevel
from dbnd_like.analysis.trees import DEFINITIONS, is_main_guard
from dbnd_like.errors import UsageError
from dbnd_like.project import audit

_PLAIN = (*DEFINITIONS, ast.Import, ast.ImportFrom)
_ACTIONS = frozenset({
    "builtins.input", "os.exec", "os.fork", "os.posix_spawn", "os.remove", "os.rename", "os.rmdir", "os.system",
    "os.truncate", "shutil.rmtree", "socket.connect", "sqlite3.connect", "subprocess.Popen",
})  # fmt: skip
# No audit event tells of native writers, or of a look at a command line that is not the script's.
_UNSEEN = (
    "to_parquet", "to_feather", "to_orc", "to_hdf", "to_sql", "write_", "sink_", "save", "execute",
    "parse_args", "parse_known_args", "argv",
)  # fmt: skip
_CREATORS = {"create_scenario", "create_pipeline"}
_STEP, _GO = "__dbnd_step__", "__dbnd_go__"

_loading: ContextVar[_Import | None] = ContextVar("loading", default=None)
_partial: dict[str, _Import] = {}  # by module


class _LeftOut(BaseException):
    """Ends the statement that is running."""


def is_importing() -> bool:
    return _loading.get() is not None


def stop_if_importing() -> None:
    """Called before any change to a scenario."""
    if loading := _loading.get():
        loading.has_ended = True
        loading.leave_out()


def run(module: ModuleType, source: str, *, was_run: bool) -> None:
    """Fill a new module. `was_run` says that its file has been run as a script."""
    loading = _Import(module, source, was_run)
    if loading.is_script:
        audit.listen((*_ACTIONS, "open"), _stop_action)
    additions = {_STEP: loading.step, **({"print": _silent} if loading.is_script else {})}
    namespace, token = vars(module), _loading.set(loading)
    namespace.update(additions)
    try:
        exec(loading.compiled(), namespace)
    finally:
        _loading.reset(token)
        namespace.pop(_GO, None)
        for name in [name for name, added in additions.items() if namespace.get(name) is added]:
            del namespace[name]
    if loading.left_out or loading.is_script:
        namespace["__is_script__"] = True  # workers are sent its code, as importing it would run the rest
        _partial[module.__name__] = loading


def check(module: str, qualname: str | None) -> None:
    """Refuse a function that relies on a statement that was left out. With no name, that may be any function."""
    loading = _partial.get(module)
    if loading and loading.module is sys.modules.get(module) and (found := loading.unsettled(qualname)):
        name, line = found
        raise UsageError(
            f"cannot use {module} from another process: its functions need {name}, which "
            f"{os.path.basename(loading.file)}:{line} changes as part of the script's own work. Set {name} above that "
            'work, and put the work under if __name__ == "__main__":'
        )


def _silent(*values: object, file: Any = None, **options: Any) -> None:
    if file not in (None, sys.stdout, sys.stderr):
        print(*values, file=file, **options)


def _stop_action(event: str, arguments: tuple[Any, ...], frame: FrameType | None) -> None:
    loading = _loading.get()
    if not loading or not loading.is_script:
        return
    if event in _ACTIONS or arguments[2] & (os.O_WRONLY | os.O_RDWR):
        while frame and frame.f_code.co_filename != loading.file:
            if frame.f_code.co_filename.startswith("<frozen importlib"):
                return  # a module that it imports looks after itself
            frame = frame.f_back
        loading.leave_out()


class _Import:
    def __init__(self, module: ModuleType, source: str, was_run: bool) -> None:
        self.module, self.file = module, str(module.__file__)
        self.statements = [TopLevel(node) for node in ast.parse(source, self.file).body]
        self.left_out: set[TopLevel] = set()
        self.has_ended = False
        self._running: TopLevel | None = None
        work = [one for one in self.statements if not isinstance(one.node, _PLAIN)]
        is_guarded = any(is_main_guard(one.node) for one in work)
        self.is_script = not is_guarded and (
            was_run or any(_CREATORS & (one.attributes | one.called) for one in self._with_called(work))
        )

    def compiled(self) -> CodeType:
        """One module, so that its functions get the very code that an import gives them."""
        body: list[ast.stmt] = []
        for position, node in enumerate(one.node for one in self.statements):
            is_docstring = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
            if not is_docstring and not (isinstance(node, ast.ImportFrom) and node.module == "__future__"):
                step: Any = ast.parse(f"with {_STEP}({position}) as {_GO}:\n if {_GO}: pass").body[0]
                for part in ast.walk(step):
                    ast.copy_location(part, node)
                step.body[0].body, node = [node], step
            body.append(node)
        return compile(ast.Module(body, []), self.file, "exec", dont_inherit=True)

    def leave_out(self) -> None:
        assert self._running is not None
        self.left_out.add(self._running)  # now, since the script may catch the exception
        raise _LeftOut

    def unsettled(self, qualname: str | None) -> tuple[str, int] | None:
        """A name that the function reaches and that is not as the script would leave it, with the line."""
        kinds = ast.ClassDef if qualname else (*DEFINITIONS, ast.Lambda)  # a class may reach it as a value
        wanted = [qualname.partition(".")[0]] if qualname else []
        for one in self.statements:
            if one not in self.left_out and any(isinstance(node, kinds) for node in one.nodes):
                wanted += sorted(one.reads)
        changed = {one: self._changed_by(one) for one in self.statements}
        for name in wanted:  # it grows meanwhile
            for one in (one for one in self.statements if name in changed[one]):
                if one in self.left_out:
                    return name, one.node.lineno
                wanted += sorted(one.reads.difference(wanted))
        return None

    @contextmanager
    def step(self, position: int) -> Iterator[bool]:
        """Around each statement. Gives whether it is to run."""
        statement = self._running = self.statements[position]
        if not self._may_run(statement):
            self.left_out.add(statement)
        try:
            yield statement not in self.left_out
        except _LeftOut:
            pass
        except Exception:
            if not self.left_out:
                raise
            self.left_out.add(statement)  # it may need what another did not do

    def _may_run(self, statement: TopLevel) -> bool:
        node = statement.node
        if self.has_ended:
            value = node.value if isinstance(node, ast.Assign | ast.AnnAssign) else None
            is_constant = value is not None and not any(isinstance(part, ast.Call) for part in ast.walk(value))
            is_new = not statement.binds & vars(self.module).keys()
            is_definition = isinstance(node, _PLAIN) or (is_constant and not statement.changes({}))
            return isinstance(node, ast.Import) or (is_definition and is_new)
        if isinstance(node, _PLAIN) or not self.is_script:
            return True
        called = self._with_called([statement])
        return not any(word.startswith(_UNSEEN) for one in called for word in one.attributes)

    def _changed_by(self, statement: TopLevel) -> set[str]:
        if isinstance(statement.node, _PLAIN):
            return statement.binds
        return statement.binds.union(*(one.changes(vars(self.module)) for one in self._with_called([statement])))

    def _with_called(self, statements: list[TopLevel]) -> list[TopLevel]:
        """These, and the definitions that they call by name."""
        found = list(statements)
        for statement in found:  # it grows meanwhile
            found += [
                one
                for one in self.statements
                if isinstance(one.node, DEFINITIONS) and one.node.name in statement.called and one not in found
            ]
        return found
