"""What each audit event and wrapped call means for a task, and which are a library's own business."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Callable
from types import FrameType
from typing import Any

from dbnd_like.analysis import effects
from dbnd_like.observe import dependencies as kinds
from dbnd_like.observe.watch import Watch
from dbnd_like.project import origins
from dbnd_like.surroundings import generators
from targets.fs.paths import is_pattern

_STANDARD = origins.STANDARD_LIBRARY
_OBSERVE = os.path.dirname(__file__)
_SYSTEM = ("/proc/", "/sys/", "/dev/")
_LIBRARY_DATA = (
    "/usr/lib/", "/usr/share/fonts/", "/usr/share/zoneinfo/", "/etc/ssl/", "/etc/fonts/", "/var/cache/", "/System/",
    "/Library/Fonts/",
)  # fmt: skip
# Code that opens files for its own ends, whoever called it.
_OWN_ENDS = (
    "<frozen importlib._bootstrap",
    "<frozen zipimport",
    *(_STANDARD + name for name in ("logging/", "linecache.py", "importlib/metadata", "pdb.py")),
)
_EXISTENCE_TESTS = {"exists", "lexists", "is_file", "is_dir", "isfile", "isdir", "_glob0"}
_GLOBS = {"glob", "iglob", "_iglob", "rglob", "select_wildcard"}
_STATUS_READS = {"stat", "lstat", "getsize", "getmtime", "getctime"}
# The standard library reads the environment for the project in these, and elsewhere for itself.
_PLUMBING = ("subprocess.py", "multiprocessing/", "tempfile.py")
# They copy the environment for their own ends, or use a part of it that is known from the code.
_COPYING_FOR_THEMSELVES = {
    "joblib", "sklearn", "matplotlib", "numpy", "pandas", "torch", "rich", "tqdm", "pydantic_settings", "requests",
    "httpx", "aiohttp", "fsspec", "botocore", "dask",
}  # fmt: skip
_WRITES = os.O_WRONLY | os.O_RDWR


def _by_machinery(frame: FrameType | None, *also: str) -> bool:
    """Whether imports, logging or the like lie between the event and the nearest project code."""
    while frame is not None and not frame.f_code.co_filename.endswith("/runner/work.py"):
        filename = frame.f_code.co_filename
        if frame.f_back and frame.f_back.f_code.co_filename == _STANDARD + "pkgutil.py":
            return False  # it reads a package's data through the loader
        if filename.startswith((*_OWN_ENDS, *also)) or filename.endswith("/font_manager.py"):
            return True
        if origins.is_project_file(filename):
            break
        frame = frame.f_back
    return False


def _asker(frame: FrameType | None) -> tuple[FrameType | None, str]:
    """The nearest frame outside the standard library, and which function of that it called. None within an import."""
    called = ""
    while frame is not None:
        filename = frame.f_code.co_filename
        if filename.startswith(_OWN_ENDS):
            break
        is_standard = filename.startswith(("<frozen", _STANDARD)) and "-packages/" not in filename
        if not (is_standard or filename.startswith((origins.OWN_FOLDERS[1], _OBSERVE))):
            return frame, called
        called, frame = frame.f_code.co_name, frame.f_back
    return None, ""


def _asked_by_project(frame: FrameType | None) -> tuple[bool, str]:
    """Whether project code caused this through the standard library alone, and which function of that it called."""
    asker, called = _asker(frame)
    return (True, called) if asker and origins.is_project_file(asker.f_code.co_filename) else (False, "")


def _library_that_asked(frame: FrameType | None) -> str:
    """Its package; empty if that was the project, our own code, or a library that is being imported."""
    asker, _ = _asker(frame)
    if not asker or origins.is_project_file(asker.f_code.co_filename) or _by_machinery(asker):
        return ""
    package = effects.package_of(asker.f_globals.get("__name__", ""))
    return "" if package in origins.OWN_PACKAGES else package


def _own_file(watch: Watch, frame: FrameType | None, given: Any) -> str | None:
    """The absolute path, unless the file is a library's own business."""
    if not isinstance(given, str | bytes | os.PathLike):
        return None
    spelled = os.fsdecode(given)
    path = kinds.absolute(spelled)
    if path == "/dev/stdin":
        watch.always_run("reads standard input")
    if not watch.is_own(path) or _by_machinery(frame):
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
        watch.wrote(path, keeps_content=not flags & (os.O_TRUNC | os.O_EXCL), appends=bool(flags & os.O_APPEND))
    else:
        watch.looked_at(kinds.READ, path)


def _got_lines(watch: Watch, frame: FrameType | None, given: Any) -> None:
    """Tracebacks read source for their own ends, and it is kept for whoever asks next."""
    while frame and frame.f_globals.get("__name__") in ("linecache", "inspect"):
        frame = frame.f_back
    if frame and origins.is_project_file(frame.f_code.co_filename) and (path := _own_file(watch, frame, given)):
        watch.looked_at(kinds.READ, path)


def _listed(watch: Watch, frame: FrameType | None, given: Any) -> None:
    if not watch.has_deep_glob and _asked_by_project(frame)[1] in _GLOBS:
        return  # what its pattern matches has been noted
    if path := _own_file(watch, frame, "." if given is None else given):
        watch.looked_at(kinds.LISTED, path)


def _globbed(watch: Watch, frame: FrameType | None, folder: Any, pattern: Any) -> None:
    pattern = os.fsdecode(pattern)
    start, end = os.path.split(pattern)
    is_deep = is_pattern(start) or "**" in end
    watch.has_deep_glob |= is_deep
    if not (path := _own_file(watch, frame, os.path.join(os.fsdecode(folder), pattern))):
        return
    if not is_pattern(end):  # from Python 3.13, pathlib tests it without listing its folder
        watch.looked_at(kinds.READ_TREE if is_deep and folder else kinds.EXISTS, path)
    elif not is_deep:
        watch.looked_at(kinds.MATCHED, path)


def _globbed_text(watch: Watch, frame: FrameType | None, pattern: Any, _: bool, root: Any, descriptor: Any) -> None:
    watch.has_deep_glob |= descriptor is not None
    _globbed(watch, frame, root or "", pattern)


def _globbed_deeply(watch: Watch, frame: FrameType | None, *arguments: Any) -> None:
    watch.has_deep_glob = True


def _renamed(watch: Watch, frame: FrameType | None, source: Any, destination: Any, *descriptors: Any) -> None:
    if path := _own_file(watch, frame, destination):
        watch.moved(os.path.abspath(os.fsdecode(source)), path)


def _removed(watch: Watch, frame: FrameType | None, given: Any, *descriptor: Any) -> None:
    if not _in_tree_removal(frame) and (path := _own_file(watch, frame, given)):
        watch.wrote(path)


def _removed_tree(watch: Watch, frame: FrameType | None, given: Any, *descriptor: Any) -> None:
    if path := _own_file(watch, frame, given):
        watch.wrote(path, kinds.WROTE_TREE)


def _made_folder(watch: Watch, frame: FrameType | None, given: Any, *details: Any) -> None:
    if (path := _own_file(watch, frame, given)) and (_asked_by_project(frame)[0] or watch.project.contains(path)):
        watch.made_folder(path)


def _linked(watch: Watch, frame: FrameType | None, source: Any, destination: Any, *descriptors: Any) -> None:
    _removed(watch, frame, destination)


def _connected(watch: Watch, frame: FrameType | None, *arguments: Any) -> None:
    if not _by_machinery(frame, _STANDARD + "multiprocessing/"):
        watch.always_run(effects.NETWORK)


def _sent(watch: Watch, frame: FrameType | None, socket: Any) -> None:
    """Over a connection that may have been opened before the task. Other threads have business of their own."""
    if watch.thread == threading.get_ident() and socket.family.name.startswith("AF_INET"):
        _connected(watch, frame)


def _opened_database(watch: Watch, frame: FrameType | None, database: Any) -> None:
    if _own_file(watch, frame, database):
        watch.always_run(effects.DATABASE)


def _started_process(watch: Watch, frame: FrameType | None, *arguments: Any) -> bool:
    """Whether it does work for the project that goes unseen. One of `multiprocessing` reports what it reads."""
    asked, called = _asked_by_project(frame)
    is_probe = called in ("processor", "platform", "uname", "architecture", "getnode", "uuid1", "find_library")
    package = _library_that_asked(frame)
    is_unseen = (asked and not is_probe) or (bool(package) and not effects.is_watched(package) and not _is_probe(frame))
    if is_unseen and not _by_machinery(frame, _STANDARD + "multiprocessing/"):
        watch.always_run(effects.SUBPROCESS)
        return True
    return False


def _is_probe(frame: FrameType | None) -> bool:
    return _by_machinery(frame, *(_STANDARD + name for name in ("platform.py", "ctypes/", "uuid.py")))


def _ran_command(
    watch: Watch, frame: FrameType | None, command: Any, words: Any = (), folder: Any = None, *_: Any
) -> None:
    if _started_process(watch, frame):
        from dbnd_like.observe.commands import files_named

        given = [command, *([words] if isinstance(words, str | bytes | os.PathLike) else words)]
        start = os.fsdecode(folder) if isinstance(folder, str | bytes | os.PathLike) else ""
        for path in files_named([os.fsdecode(one) for one in given if one], start):
            if not os.path.realpath(path).startswith(os.path.realpath(sys.executable)):
                watch.native.path(path, writes=False)


def _starting_child(watch: Watch, frame: FrameType | None, process: object) -> None:
    from dbnd_like.observe import children

    children.starting(watch, process)
    watch.drew()


def _awaiting(watch: Watch, frame: FrameType | None) -> None:
    if frame and "process" in os.path.basename(frame.f_code.co_filename):
        from dbnd_like.observe import children

        if children.has_silent_ones():
            watch.always_run("uses worker processes that were started before the run")


def _found_code(watch: Watch, frame: FrameType | None, module: str, qualname: str = "") -> None:
    if (module, qualname) != (origins.__name__, "find_object") and (
        qualname or _asked_by_project(frame)[0] or origins.is_project_name(module)
    ):
        watch.found_code(module, qualname)


def _tested(watch: Watch, frame: FrameType | None, given: Any) -> None:
    asked, called = _asked_by_project(frame)
    kind = kinds.EXISTS if called in _EXISTENCE_TESTS | _GLOBS else kinds.STATUS
    is_wanted = kind == kinds.EXISTS or not called or called in _STATUS_READS
    if asked and is_wanted and (path := _own_file(watch, frame, given)):
        watch.looked_at(kind, path)
    elif asked or (_asker(frame)[1] in _EXISTENCE_TESTS and _library_that_asked(frame)):
        path = _own_file(watch, frame, given) or ""
        is_near = watch.project.contains(path) or watch.project.lies_in(os.path.dirname(path))
        if path and is_near and (os.path.isfile(path) if asked and os.path.exists(path) else not os.path.exists(path)):
            watch.looked_at(kinds.PROBED, path)  # as a .env that may appear, or a file that is compared by its size


def _followed_link(watch: Watch, frame: FrameType | None, given: Any) -> None:
    if (_asked_by_project(frame)[0] or _library_that_asked(frame)) and (path := _own_file(watch, frame, given)):
        watch.looked_at(kinds.LINK, path)


def _read_variable(watch: Watch, frame: FrameType | None, name: str | None = None) -> None:
    """`name` is None for a look at all the names."""
    asker, _ = _asker(frame)
    if not asker or _by_machinery(frame, *(_STANDARD + one for one in _PLUMBING)):
        return
    asked = origins.is_project_file(asker.f_code.co_filename)
    if not asked and not _library_that_asked(frame):
        return
    if name and (kinds.VARIABLE_NAMES, "") in watch.seen and kinds.is_of_workers(os.fsdecode(name)):
        return
    if name is None and (asked or watch.takes_environment):
        watch.note(kinds.VARIABLE_NAMES)
    elif name is None:
        watch.copying_environment = id(asker)
        if _library_that_asked(frame) not in _COPYING_FOR_THEMSELVES:
            watch.note(kinds.PREFIXED, kinds.ANY_LIBRARY)
    elif asked or (
        watch.copying_environment != id(asker) and (watch.takes_environment or not kinds.is_incidental(name))
    ):
        if (asked or watch.takes_environment) and (kinds.VARIABLE, os.fsdecode(name)) not in watch.seen:
            watch.variable_values.append(os.environ.get(os.fsdecode(name), ""))
        watch.note(kinds.VARIABLE, os.fsdecode(name))


def _set_variable(watch: Watch, frame: FrameType | None, name: bytes, *value: bytes) -> None:
    if not _by_machinery(frame):
        watch.sets_variable(os.fsdecode(name))


def _uses_folder(watch: Watch, frame: FrameType | None, *path: Any) -> None:
    if path or _asked_by_project(frame)[0]:
        watch.note(kinds.FOLDER)


def _drew(watch: Watch, frame: FrameType | None) -> None:
    if _asked_by_project(frame)[0] or _library_that_asked(frame):
        watch.drew()


def _seeded_itself(watch: Watch, frame: FrameType | None, seed: object) -> None:
    if seed is None:
        _drew(watch, frame)


def _uses_settings(watch: Watch, frame: FrameType | None, group: str) -> None:
    watch.note(kinds.SETTINGS, group)


def _native(watch: Watch, frame: FrameType | None, given: Any, is_write: bool) -> None:
    for one in given if isinstance(given, list | tuple) else [given]:
        if (isinstance(one, str) and "://" in one) or _own_file(watch, frame, one):
            declared(watch, frame, one, is_write)


def declared(watch: Watch, frame: FrameType | None, given: Any, is_write: bool) -> None:
    spelled = os.path.expanduser(given)
    path = kinds.absolute(spelled)
    if "://" in spelled:
        watch.always_run(effects.NETWORK)
    elif path.startswith(_SYSTEM) and not path.startswith("/dev/shm/"):
        watch.always_run(f"reads {path}, which is no plain file")
    elif not path.startswith(watch.ignored):
        if not os.path.isabs(spelled):
            watch.note(kinds.FOLDER)
        watch.wrote(path, kinds.WROTE_TREE) if is_write else watch.looked_at(kinds.READ_TREE, path)


def _seeded(watch: Watch, frame: FrameType | None, package: str) -> None:
    if watch.on_seed:
        watch.on_seed(package)


def _temporary(watch: Watch, frame: FrameType | None, path: Any) -> None:
    if _asked_by_project(frame)[0]:
        watch.made_folder(os.path.abspath(os.fsdecode(path)))  # if the task leaves it, it may have handed it on
    watch.made_temporary(os.path.abspath(os.fsdecode(path)))


EVENTS: dict[str, Callable[..., object]] = {
    "open": _opened,
    "os.listdir": _listed,
    "os.scandir": _listed,
    "glob.glob/2": _globbed_text,
    "pathlib.Path.glob": _globbed,
    "pathlib.Path.rglob": _globbed_deeply,
    "os.rename": _renamed,
    "os.putenv": _set_variable,
    "os.unsetenv": _set_variable,
    "os.mkdir": _made_folder,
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
    "subprocess.Popen": _ran_command,
    "os.posix_spawn": _ran_command,
    "os.system": _ran_command,
    "os.fork": _started_process,
    "os.chdir": _uses_folder,
    "pickle.find_class": _found_code,
}


def _argument(position: int, name: str) -> Callable[..., tuple[Any, ...]]:
    return lambda *args, **kwargs: (args[position] if len(args) > position else kwargs.get(name),)


def _always(*arguments: object) -> Callable[..., tuple[Any, ...]]:
    return lambda *args, **kwargs: arguments


def _path_argument(position: int, is_write: bool) -> Callable[..., tuple[Any, ...]]:
    return lambda *args, **kwargs: (*_argument(position, "path")(*args, **kwargs), is_write)


def _imported_name(name: str, package: str | None = None, level: int = 0) -> tuple[str]:
    return (f"{package.rsplit('.', level - 1)[0]}.{name}".rstrip(".") if level and package else name,)


# Module -> (attribute, handler, the handler's arguments from the call's). They are what callers reach by attribute,
# so that `from pandas import read_parquet` is seen too.
WRAPPED: dict[str, list[tuple[str, Callable[..., object], Callable[..., tuple[Any, ...]]]]] = {
    "os": [
        ("stat", _tested, _argument(0, "path")),
        ("lstat", _tested, _argument(0, "path")),
        ("readlink", _followed_link, _argument(0, "path")),
        ("getcwd", _uses_folder, _always()),
        ("urandom", _drew, _always()),
        ("_Environ.__getitem__", _read_variable, _argument(1, "key")),
        ("_Environ.__iter__", _read_variable, lambda environment: ()),
    ],
    "_frozen_importlib": [("_gcd_import", _found_code, _imported_name)],
    "random": [("_urandom", _drew, _always()), ("Random.seed", _seeded_itself, _argument(1, "a"))],
    "socket": [(f"socket.{name}", _sent, _argument(0, "self")) for name in ("send", "sendall")],
    "ssl": [("SSLSocket.send", _sent, _argument(0, "self"))],
    "linecache": [("getlines", _got_lines, _argument(0, "filename"))],
    "multiprocessing.process": [("BaseProcess.start", _starting_child, _argument(0, "self"))],
    "concurrent.futures._base": [("Future.__init__", _awaiting, _always())],
    "matplotlib.figure": [("Figure.__init__", _uses_settings, _always("matplotlib"))],
    "matplotlib.pyplot": [("gcf", _uses_settings, _always("matplotlib"))],
    "pandas.io.formats.format": [("format_array", _uses_settings, _always("pandas' display"))],
    "pandas.io.parquet": [
        ("PyArrowImpl.read", _native, _path_argument(1, False)),
        ("PyArrowImpl.write", _native, _path_argument(2, True)),
    ],
    "pandas.io.pytables": [("HDFStore.__init__", _opened_database, _argument(1, "path"))],
    "fsspec.asyn": [("sync", _connected, _always())],
}
for _package, (_module, _function) in generators.GLOBAL.items():
    WRAPPED.setdefault(_module, []).append((_function, _seeded, _always(_package)))
