"""The audit hook and the few wrappers through which a `Watch` learns what its task does.

Wrappers are in place only while a run is. An audit hook cannot be removed, and returns at once between tasks.
"""

from __future__ import annotations

import functools
import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from types import BuiltinFunctionType, CodeType, FrameType, FunctionType
from typing import Any

from dbnd_like.analysis.effects import is_watched, package_of
from dbnd_like.fingerprint.values import as_written
from dbnd_like.observe import dependencies as kinds
from dbnd_like.observe.events import EVENTS, WRAPPED
from dbnd_like.observe.file_events import declared
from dbnd_like.observe.watch import Watch, in_context, running, this_thread
from dbnd_like.project import audit
from dbnd_like.project.origins import is_project_module
from targets import system

_FOR_US = ("fsspecIO", "dbnd-")  # threads whose work is seen where it is asked for, or is ours
_STARTERS = {"os": "system", "subprocess": "Popen._get_handles"}  # `programs` has a stand-in for each
_originals: list[tuple[Any, str, Any]] = []
_wrappers: dict[Any, Any] = {}  # by their originals
_guard = threading.RLock()
_users = 0
_hooked = False
_swapped: dict[FunctionType, CodeType] = {}  # the functions that run rewritten code while a run lasts, and their own


def watches() -> Sequence[Watch]:
    """Those that the calling thread may be working for."""
    watch = this_thread.watch
    # What an async task has left going on may work for any of the later ones.
    if watch is None and (watch := in_context.get()) is not False and watch not in running:
        return () if not running or threading.current_thread().name.startswith(_FOR_US) else list(running)
    return (watch,) if isinstance(watch, Watch) else ()


def _tell(handler: Callable[..., object], frame: FrameType | None, *arguments: Any) -> None:
    for watch in watches():
        tell_one(watch, handler, frame, *arguments)


def tell_one(watch: Watch, handler: Callable[..., object], frame: FrameType | None, *arguments: Any) -> None:
    outer, this_thread.watch = this_thread.watch, False
    try:
        handler(watch, frame, *arguments)
    except Exception as error:  # watching must never break a task; in doubt, it is not reused
        watch.always_run(f"could not be watched ({error})")
    finally:
        this_thread.watch = outer


def declare(given: object, *, is_write: bool = False) -> None:
    """Tell the running task's watch of a file, folder or glob that native code is about to use."""
    _tell(declared, None, given, is_write)


def uses_library(package: str) -> None:
    """Make the running task depend on a library's version, which is then checked without importing it."""
    _tell(lambda watch, _: watch.note(kinds.CODE, package), None)


def depends_on(kind: str, name: str = "") -> None:
    """Tell the running task's watch of what our own code has read for it. `name` is an absolute path for a file."""
    _tell(lambda watch, _: (watch.looked_at if kind == kinds.READ else watch.note)(kind, name), None)


def always_run(reason: str) -> None:
    """Tell the running task's watch that its result must not be reused."""
    _tell(lambda watch, _: watch.always_run(reason), None)


def swap(func: FunctionType, code: CodeType) -> None:
    """Give a function rewritten code until the run ends."""
    _swapped.setdefault(func, as_written(func.__code__))
    func.__code__ = code


def _audit(event: str, arguments: tuple[Any, ...], frame: FrameType | None) -> None:
    if running:
        _tell(EVENTS[event], frame, *arguments)


def _show_own_code(event: str, arguments: tuple[Any, ...], frame: FrameType | None) -> None:
    """A library that compiles bytecode, as Numba does, must get the function's own. A copy goes on reporting."""
    if _swapped and frame and arguments[1] == "__code__":
        func, asker = arguments[0], frame.f_globals.get("__name__", "")
        if not is_watched(package_of(asker)) and "pickle" not in asker and not is_project_module(asker):
            func.__code__ = as_written(func.__code__)


def _forked() -> None:
    if children := sys.modules.get("dbnd_like.observe.children"):
        children.forked()
    else:  # a child must not use its parent's catalogue
        running.clear()
        this_thread.watch = None


def _wrap_module(name: str) -> None:
    for dotted, handler, pick in WRAPPED.get(name, ()):
        _replace(name, dotted, _wrapper, handler, pick)
    if name in _STARTERS:
        _replace(name, _STARTERS[name], _starter)


def _replace(module: str, dotted: str, wrap: Callable[..., object], *arguments: object) -> None:
    *path, attribute = dotted.split(".")
    owner = functools.reduce(getattr, path, sys.modules[module])
    original = getattr(owner, attribute)
    _originals.append((owner, attribute, original))
    setattr(owner, attribute, wrap(original, *arguments))


@functools.cache
def _starter(original: Any) -> Any:
    @functools.wraps(original)
    def diverted(*args: Any, **kwargs: Any) -> Any:
        if len(found := watches()) != 1 or not (pipes := found[0].output_pipes):
            return original(*args, **kwargs)
        from dbnd_like.observe import programs

        return getattr(programs, original.__name__.lstrip("_"))(pipes, original, *args, **kwargs)

    _wrappers[original] = diverted
    return diverted


def reporting(value: object) -> Any:
    """The wrapper for a built-in function that was imported by name, before the run; any other value as it is."""
    return _wrappers.get(value, value) if type(value) is BuiltinFunctionType else value


@functools.cache
def _wrapper(original: Any, handler: Callable[..., object], pick: Callable[..., tuple[Any, ...]]) -> Any:
    @functools.wraps(original)
    def watched(*args: Any, **kwargs: Any) -> Any:
        if running and this_thread.watch is not False:
            _tell(handler, sys._getframe(1), *pick(*args, **kwargs))
        return original(*args, **kwargs)

    _wrappers[original] = watched
    for supported in (os.supports_fd, os.supports_dir_fd, os.supports_follow_symlinks):
        if original in supported:
            supported.add(watched)
    return watched


class _WrapOnImport:
    """Wraps a library that a task imports only once it runs."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name not in WRAPPED and name not in _STARTERS:
            return None
        from importlib.machinery import PathFinder

        spec: Any = PathFinder.find_spec(name, path)
        if spec is not None:
            load = spec.loader.exec_module

            def load_and_wrap(module: object) -> None:
                load(module)
                with _guard:
                    if _users:
                        _wrap_module(name)

            spec.loader.exec_module = load_and_wrap
        return spec


_FINDER: Any = _WrapOnImport()


@contextmanager
def installed() -> Iterator[None]:
    """Watching is possible within this block, and what the calling thread does outside tasks is ignored."""
    global _users, _hooked
    if isinstance(this_thread.watch or in_context.get(), Watch):
        always_run("starts a run of its own")
    outer, this_thread.watch = this_thread.watch, False
    with _guard:
        _users += 1
        if _users == 1:
            for name in {*WRAPPED, *_STARTERS} & sys.modules.keys():
                _wrap_module(name)
            sys.meta_path.insert(0, _FINDER)
        if not _hooked:
            _hooked = True
            audit.listen(EVENTS, _audit)
            audit.listen(["object.__getattr__"], _show_own_code)
            system.on_fork(after_in_child=_forked)
    try:
        yield
    finally:
        this_thread.watch = outer
        with _guard:
            _users -= 1
            if not _users:
                sys.meta_path.remove(_FINDER)
                while _originals:
                    setattr(*_originals.pop())
                while _swapped:
                    func, code = _swapped.popitem()
                    func.__code__ = code
