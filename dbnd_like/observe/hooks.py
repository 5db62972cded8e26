"""The audit hook and the few wrappers through which a `Watch` learns what its task does.

Wrappers are in place only while a run is. An audit hook cannot be removed, and returns at once between tasks.
"""

from __future__ import annotations

import functools
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

from dbnd_like.config import origins
from dbnd_like.fingerprint import effects
from dbnd_like.observe import dependencies as kinds
from dbnd_like.observe.watch import Watch, running, this_thread

_STANDARD = origins.STANDARD_LIBRARY
_SYSTEM = ("/proc/", "/sys/", "/dev/")
_LIBRARY_DATA = (
    "/usr/",
    "/etc/",
    "/lib/",
    "/var/cache/",
    "/System/",
    "/Library/",
    os.path.join(sys.prefix, "share", ""),
)
# Code that opens files for its own ends, whoever called it.
_OWN_ENDS = (
    "<frozen importlib._bootstrap",
    "<frozen zipimport",
    *(_STANDARD + name for name in ("logging/", "linecache.py", "importlib/metadata", "multiprocessing/", "pdb.py")),
)
_FOR_US = ("fsspecIO", "dbnd-")  # threads whose work is seen where it is asked for, or is ours
_EXISTENCE_TESTS = {"exists", "lexists", "is_file", "is_dir", "isfile", "isdir", "_glob0"}
_STATUS_READS = {"stat", "lstat", "getsize", "getmtime", "getctime"}
_WRITES = os.O_WRONLY | os.O_RDWR


def _watches() -> list[Watch]:
    watch = this_thread.watch
    if watch is None:
        return [] if threading.current_thread().name.startswith(_FOR_US) else list(running.values())
    return [watch] if isinstance(watch, Watch) else []


def _tell(handler: Callable[..., None], frame: FrameType | None, *arguments: Any) -> None:
    watches = _watches()
    if not watches:
        return
    outer, this_thread.watch = this_thread.watch, False
    try:
        for watch in watches:
            try:
                handler(watch, frame, *arguments)
            except Exception as error:  # watching must never break a task; in doubt, it is not reused
                watch.effects.append(f"could not be watched ({error})")
    finally:
        this_thread.watch = outer


def _callers(frame: FrameType | None) -> Iterator[str]:
    """The files on the stack, from the event up to the task."""
    while frame is not None and not frame.f_code.co_filename.endswith("/runner/work.py"):
        yield frame.f_code.co_filename
        frame = frame.f_back


def _asked_by_project(frame: FrameType | None) -> tuple[bool, str]:
    """Whether project code caused this through the standard library alone, and which function of that it called."""
    called = ""
    while frame is not None:
        filename = frame.f_code.co_filename
        if filename.startswith(_OWN_ENDS):
            break
        if origins.is_project_file(filename):
            return True, called
        is_standard = filename.startswith(("<frozen", _STANDARD)) and "-packages/" not in filename
        if not is_standard and not filename.startswith((origins.OWN_FOLDERS[1], __file__)):
            break
        called, frame = frame.f_code.co_name, frame.f_back
    return False, ""


def _own_file(watch: Watch, frame: FrameType | None, given: Any) -> str | None:
    """The absolute path, unless the file is a library's own business."""
    if not isinstance(given, str | bytes | os.PathLike):
        return None
    spelled = os.fsdecode(given)
    path = os.path.abspath(spelled)
    if path == "/dev/stdin":
        watch.effects.append("reads standard input")
    is_system = path.startswith(_SYSTEM) and not path.startswith("/dev/shm/")
    if is_system or path.startswith(watch.ignored) or origins.is_installed(path) or "/__pycache__" in path:
        return None
    if any(name.startswith(_OWN_ENDS) or name.endswith("/font_manager.py") for name in _callers(frame)):
        return None
    if path.startswith(_LIBRARY_DATA) and not watch.project.contains(path) and not _asked_by_project(frame)[0]:
        return None
    if not os.path.isabs(spelled):
        watch.note(kinds.FOLDER)
    return path


def _in_tree_removal(frame: FrameType | None) -> bool:
    """`rmtree` works with names relative to descriptors; its own event stands for them all."""
    return frame is not None and "rmtree" in frame.f_code.co_name


def _opened(watch: Watch, frame: FrameType | None, given: Any, mode: Any, flags: int) -> None:
    if _in_tree_removal(frame) or not (path := _own_file(watch, frame, given)):
        return
    if os.path.isdir(path) and frame and frame.f_code.co_filename == _STANDARD + "tempfile.py":
        return
    if flags & _WRITES:
        watch.wrote(path, keeps_content=not flags & (os.O_TRUNC | os.O_EXCL))
    else:
        watch.looked_at(kinds.READ, path)


def _listed(watch: Watch, frame: FrameType | None, given: Any) -> None:
    if path := _own_file(watch, frame, "." if given is None else given):
        watch.looked_at(kinds.LISTED, path)


def _renamed(watch: Watch, frame: FrameType | None, source: Any, destination: Any, *descriptors: Any) -> None:
    if path := _own_file(watch, frame, destination):
        watch.moved(os.path.abspath(os.fsdecode(source)), path)


def _removed(watch: Watch, frame: FrameType | None, given: Any, *descriptor: Any) -> None:
    if not _in_tree_removal(frame) and (path := _own_file(watch, frame, given)):
        watch.wrote(path)


def _removed_tree(watch: Watch, frame: FrameType | None, given: Any, *descriptor: Any) -> None:
    if path := _own_file(watch, frame, given):
        watch.wrote(path, kinds.WROTE_TREE)


def _linked(watch: Watch, frame: FrameType | None, source: Any, destination: Any, *descriptors: Any) -> None:
    _removed(watch, frame, destination)


def _connected(watch: Watch, frame: FrameType | None, *arguments: Any) -> None:
    if not any(name.startswith(_OWN_ENDS) for name in _callers(frame)):
        watch.effects.append(effects.NETWORK)


def _opened_database(watch: Watch, frame: FrameType | None, database: Any) -> None:
    if _own_file(watch, frame, database):
        watch.effects.append(effects.DATABASE)


def _started_process(watch: Watch, frame: FrameType | None, *arguments: Any) -> None:
    asked, called = _asked_by_project(frame)
    if asked and called not in ("processor", "platform", "uname", "architecture", "getnode", "uuid1", "find_library"):
        watch.effects.append(effects.SUBPROCESS)


def _found_code(watch: Watch, frame: FrameType | None, module: str, qualname: str = "") -> None:
    if (module, qualname) != (origins.__name__, "find_object") and (
        qualname or _asked_by_project(frame)[0] or origins.is_project_name(module)
    ):
        watch.note(kinds.CODE, f"{origins.module_name(module)}:{qualname}".rstrip(":"))


def _tested(watch: Watch, frame: FrameType | None, given: Any) -> None:
    asked, called = _asked_by_project(frame)
    kind = kinds.EXISTS if called in _EXISTENCE_TESTS | {"glob", "iglob", "_iglob", "rglob"} else kinds.STATUS
    is_wanted = kind == kinds.EXISTS or not called or called in _STATUS_READS
    if asked and is_wanted and (path := _own_file(watch, frame, given)):
        watch.looked_at(kind, path)


def _read_variable(watch: Watch, frame: FrameType | None, name: str | None = None) -> None:
    asked, called = _asked_by_project(frame)
    is_direct = not called or frame is None or frame.f_code.co_filename.startswith("<frozen")
    if (
        asked
        and is_direct
        and called
        in (
            "",
            "get",
            "getenv",
            "getenvb",
            "__contains__",
            "__iter__",
            "copy",
            "expandvars",
            "setdefault",
            "pop",
            "__or__",
        )
    ):
        watch.note(*((kinds.VARIABLE_NAMES,) if name is None else (kinds.VARIABLE, os.fsdecode(name))))


def _native(watch: Watch, frame: FrameType | None, given: Any, is_write: bool) -> None:
    if (isinstance(given, str) and "://" in given) or _own_file(watch, frame, given):
        _declared(watch, frame, given, is_write)


def _declared(watch: Watch, frame: FrameType | None, given: Any, is_write: bool) -> None:
    spelled = os.fspath(given)
    path = os.path.abspath(spelled)
    if "://" in spelled:
        watch.effects.append(effects.NETWORK)
    elif path.startswith(_SYSTEM) and not path.startswith("/dev/shm/"):
        watch.effects.append(f"reads {path}, which is no plain file")
    elif not path.startswith(watch.ignored):
        if not os.path.isabs(spelled):
            watch.note(kinds.FOLDER)
        watch.wrote(path, kinds.WROTE_TREE) if is_write else watch.looked_at(kinds.READ_TREE, path)


def uses_library(package: str) -> None:
    """Make the running task depend on a library's version, which is then checked without importing it."""
    _tell(lambda watch, _: watch.note(kinds.CODE, package), None)


def declare(given: Any, *, is_write: bool = False) -> None:
    """Tell the running task's watch of a file, folder or glob that native code is about to use."""
    _tell(_declared, None, given, is_write)


def always_run(reason: str) -> None:
    """Tell the running task's watch that its result must not be reused."""
    _tell(lambda watch, _: watch.effects.append(reason), None)


def _temporary(watch: Watch, frame: FrameType | None, path: Any) -> None:
    watch.made_temporary(os.path.abspath(os.fsdecode(path)))


_EVENTS: dict[str, Callable[..., None]] = {
    "open": _opened,
    "os.listdir": _listed,
    "os.scandir": _listed,
    "os.rename": _renamed,
    "os.remove": _removed,
    "os.link": _linked,
    "os.symlink": _linked,
    "shutil.rmtree": _removed_tree,
    "tempfile.mkstemp": _temporary,
    "tempfile.mkdtemp": _temporary,
    "socket.connect": _connected,
    "socket.sendto": _connected,
    "http.client.send": _connected,
    "sqlite3.connect": _opened_database,
    "subprocess.Popen": _started_process,
    "os.system": _started_process,
    "pickle.find_class": _found_code,
}


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event in _EVENTS and running:
        _tell(_EVENTS[event], sys._getframe(1), *arguments)


def _argument(position: int, name: str) -> Callable[..., tuple[Any, ...]]:
    return lambda *args, **kwargs: (args[position] if len(args) > position else kwargs.get(name),)


def _path_argument(position: int, is_write: bool) -> Callable[..., tuple[Any, ...]]:
    return lambda *args, **kwargs: (*_argument(position, "path")(*args, **kwargs), is_write)


def _imported_name(name: str, package: str | None = None, level: int = 0) -> tuple[str]:
    return (f"{package.rsplit('.', level - 1)[0]}.{name}".rstrip(".") if level and package else name,)


# Module -> (attribute, handler, the handler's arguments from the call's). They are what callers reach by attribute,
# so that `from pandas import read_parquet` is seen too.
_WRAPPED: dict[str, list[tuple[str, Callable[..., None], Callable[..., tuple[Any, ...]]]]] = {
    "os": [
        ("stat", _tested, _argument(0, "path")),
        ("lstat", _tested, _argument(0, "path")),
        ("_Environ.__getitem__", _read_variable, _argument(1, "key")),
        ("_Environ.__iter__", _read_variable, lambda environment: ()),
    ],
    "_frozen_importlib": [("_gcd_import", _found_code, _imported_name)],
    "pandas.io.parquet": [
        ("PyArrowImpl.read", _native, _path_argument(1, False)),
        ("PyArrowImpl.write", _native, _path_argument(2, True)),
    ],
    "pandas.io.pytables": [("HDFStore.__init__", _opened_database, _argument(1, "path"))],
    "fsspec.asyn": [("sync", _connected, lambda *args, **kwargs: ())],
}
_originals: list[tuple[Any, str, Any]] = []
_guard = threading.RLock()
_users = 0
_hooked = False


def _wrap_module(name: str) -> None:
    for dotted, handler, pick in _WRAPPED[name]:
        owner: Any = sys.modules[name]
        *path, attribute = dotted.split(".")
        for step in path:
            owner = getattr(owner, step)
        original = getattr(owner, attribute)
        _originals.append((owner, attribute, original))
        setattr(owner, attribute, _wrapper(original, handler, pick))


@functools.cache
def _wrapper(original: Any, handler: Callable[..., None], pick: Callable[..., tuple[Any, ...]]) -> Any:
    @functools.wraps(original)
    def watched(*args: Any, **kwargs: Any) -> Any:
        if running and this_thread.watch is not False:
            _tell(handler, sys._getframe(1), *pick(*args, **kwargs))
        return original(*args, **kwargs)

    for supported in (os.supports_fd, os.supports_dir_fd, os.supports_follow_symlinks):
        if original in supported:
            supported.add(watched)
    return watched


class _WrapOnImport:
    """Wraps a library that a task imports only once it runs."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name not in _WRAPPED:
            return None
        from importlib.machinery import PathFinder

        spec: Any = PathFinder.find_spec(name, path)
        if spec is not None:
            load = spec.loader.exec_module

            def load_and_wrap(module: Any) -> None:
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
    always_run("starts a run of its own") if isinstance(this_thread.watch, Watch) else None
    outer, this_thread.watch = this_thread.watch, False
    with _guard:
        _users += 1
        if _users == 1:
            for name in _WRAPPED.keys() & sys.modules.keys():
                _wrap_module(name)
            sys.meta_path.insert(0, _FINDER)
        if not _hooked:
            _hooked = True
            sys.addaudithook(_audit)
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
