"""What each audit event and wrapped call means for a task, and which are a library's own business."""

from __future__ import annotations

import os
from collections.abc import Callable
from types import FrameType
from typing import Any

from dbnd_like.analysis import effects
from dbnd_like.config import origins
from dbnd_like.observe import dependencies as kinds
from dbnd_like.observe.watch import Watch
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
_VARIABLE_READS = {
    "", "get", "getenv", "getenvb", "__contains__", "__iter__", "copy", "setdefault", "pop", "__or__", "expandvars",
    "expanduser", "home", "getuser",
}  # fmt: skip
# Libraries that read the environment for the project, not for themselves.
_SETTINGS_LIBRARIES = ("/decouple.py", "/environs/", "/dynaconf/", "/omegaconf/", "/starlette/config.py")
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
        is_settings = not is_standard and any(name in filename for name in _SETTINGS_LIBRARIES)
        if not (is_standard or is_settings or filename.startswith((origins.OWN_FOLDERS[1], _OBSERVE))):
            break
        called, frame = "getenv" if is_settings else frame.f_code.co_name, frame.f_back
    return False, ""


def _absolute(spelled: str) -> str:
    """The system follows a link before it takes `..`, where `abspath` drops the two."""
    start, steps_up, rest = spelled.rpartition("/../")
    return os.path.abspath(os.path.join(os.path.realpath(start + steps_up), rest) if steps_up else spelled)


def _own_file(watch: Watch, frame: FrameType | None, given: Any) -> str | None:
    """The absolute path, unless the file is a library's own business."""
    if not isinstance(given, str | bytes | os.PathLike):
        return None
    spelled = os.fsdecode(given)
    path = _absolute(spelled)
    if path == "/dev/stdin":
        watch.effects.append("reads standard input")
    is_system = (path.startswith(_SYSTEM) and not path.startswith("/dev/shm/")) or "/joblib_memmapping_folder_" in path
    if is_system or path.startswith(watch.ignored) or origins.is_installed(path) or "/__pycache__" in path:
        return None
    if _by_machinery(frame):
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
    if _asked_by_project(frame)[0] and (path := _own_file(watch, frame, given)):
        watch.made_folder(path)


def _linked(watch: Watch, frame: FrameType | None, source: Any, destination: Any, *descriptors: Any) -> None:
    _removed(watch, frame, destination)


def _connected(watch: Watch, frame: FrameType | None, *arguments: Any) -> None:
    if not _by_machinery(frame, _STANDARD + "multiprocessing/"):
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
    kind = kinds.EXISTS if called in _EXISTENCE_TESTS | _GLOBS else kinds.STATUS
    is_wanted = kind == kinds.EXISTS or not called or called in _STATUS_READS
    if asked and is_wanted and (path := _own_file(watch, frame, given)):
        watch.looked_at(kind, path)


def _read_variable(watch: Watch, frame: FrameType | None, name: str | None = None) -> None:
    asked, called = _asked_by_project(frame)
    if asked and called in _VARIABLE_READS:
        watch.note(*((kinds.VARIABLE_NAMES,) if name is None else (kinds.VARIABLE, os.fsdecode(name))))


def _set_variable(watch: Watch, frame: FrameType | None, name: bytes, *value: bytes) -> None:
    watch.sets_variable(os.fsdecode(name))


def _native(watch: Watch, frame: FrameType | None, given: Any, is_write: bool) -> None:
    for one in given if isinstance(given, list | tuple) else [given]:
        if (isinstance(one, str) and "://" in one) or _own_file(watch, frame, one):
            declared(watch, frame, one, is_write)


def declared(watch: Watch, frame: FrameType | None, given: Any, is_write: bool) -> None:
    spelled = os.path.expanduser(given)
    path = _absolute(spelled)
    if "://" in spelled:
        watch.effects.append(effects.NETWORK)
    elif path.startswith(_SYSTEM) and not path.startswith("/dev/shm/"):
        watch.effects.append(f"reads {path}, which is no plain file")
    elif not path.startswith(watch.ignored):
        if not os.path.isabs(spelled):
            watch.note(kinds.FOLDER)
        watch.wrote(path, kinds.WROTE_TREE) if is_write else watch.looked_at(kinds.READ_TREE, path)


def _seeded(watch: Watch, frame: FrameType | None, package: str) -> None:
    if watch.before_seeding:
        watch.before_seeding(package)


def _temporary(watch: Watch, frame: FrameType | None, path: Any) -> None:
    watch.made_temporary(os.path.abspath(os.fsdecode(path)))


EVENTS: dict[str, Callable[..., None]] = {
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
    "subprocess.Popen": _started_process,
    "os.fork": _started_process,
    "os.system": _started_process,
    "pickle.find_class": _found_code,
}


def _argument(position: int, name: str) -> Callable[..., tuple[Any, ...]]:
    return lambda *args, **kwargs: (args[position] if len(args) > position else kwargs.get(name),)


def _path_argument(position: int, is_write: bool) -> Callable[..., tuple[Any, ...]]:
    return lambda *args, **kwargs: (*_argument(position, "path")(*args, **kwargs), is_write)


def _imported_name(name: str, package: str | None = None, level: int = 0) -> tuple[str]:
    return (f"{package.rsplit('.', level - 1)[0]}.{name}".rstrip(".") if level and package else name,)


# Module -> (attribute, handler, the handler's arguments from the call's). They are what callers reach by attribute,
# so that `from pandas import read_parquet` is seen too.
WRAPPED: dict[str, list[tuple[str, Callable[..., None], Callable[..., tuple[Any, ...]]]]] = {
    "os": [
        ("stat", _tested, _argument(0, "path")),
        ("lstat", _tested, _argument(0, "path")),
        ("_Environ.__getitem__", _read_variable, _argument(1, "key")),
        ("_Environ.__iter__", _read_variable, lambda environment: ()),
    ],
    "_frozen_importlib": [("_gcd_import", _found_code, _imported_name)],
    "random": [("seed", _seeded, lambda *args, **kwargs: ("random",))],
    "numpy.random": [("seed", _seeded, lambda *args, **kwargs: ("numpy",))],
    "pandas.io.parquet": [
        ("PyArrowImpl.read", _native, _path_argument(1, False)),
        ("PyArrowImpl.write", _native, _path_argument(2, True)),
    ],
    "pandas.io.pytables": [("HDFStore.__init__", _opened_database, _argument(1, "path"))],
    "fsspec.asyn": [("sync", _connected, lambda *args, **kwargs: ())],
}
