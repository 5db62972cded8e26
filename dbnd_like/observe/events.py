"""The audit events and wrapped calls that a watch is told of, and what those that concern no file mean."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Callable, Mapping
from types import BuiltinFunctionType, CodeType, FrameType
from typing import Any

from dbnd_like.analysis import effects
from dbnd_like.analysis.facts import codes_within, has_imports
from dbnd_like.observe import dependencies as kinds
from dbnd_like.observe import file_events
from dbnd_like.observe.callers import asked_by_project, asker_of, by_machinery, entry_of, library_that_asked
from dbnd_like.observe.watch import Watch
from dbnd_like.project import origins
from dbnd_like.surroundings import generators
from targets import system

# Here the standard library reads the environment for itself.
_PLUMBING = origins.standard("subprocess.py", "multiprocessing/", "tempfile.py")
_MULTIPROCESSING = origins.standard("multiprocessing/")
_PROBES = origins.standard("platform.py", "ctypes/", "uuid.py")
_WAKING = ("socketpair", "_fallback_socketpair", "_write_to_self")  # on Windows, an event loop connects to itself
# They copy the environment for their own ends, or use a part of it that is known from the code.
_COPYING_FOR_THEMSELVES = {
    "joblib", "sklearn", "matplotlib", "numpy", "pandas", "torch", "rich", "tqdm", "pydantic_settings", "requests",
    "httpx", "aiohttp", "fsspec", "botocore", "dask",
}  # fmt: skip


def _connected(watch: Watch, frame: FrameType | None, *arguments: Any) -> None:
    if not (frame and frame.f_code.co_name in _WAKING) and not by_machinery(frame, *_MULTIPROCESSING):
        watch.always_run(effects.NETWORK)


def _sent(watch: Watch, frame: FrameType | None, socket: Any) -> None:
    """Over a connection that may have been opened before the task. Other threads have business of their own."""
    if watch.thread == threading.get_ident() and socket.family.name.startswith("AF_INET"):
        _connected(watch, frame)


def _started_process(watch: Watch, frame: FrameType | None, *arguments: Any) -> bool:
    """Whether it does work for the project that goes unseen. One of `multiprocessing` reports what it reads."""
    asked, called = asked_by_project(frame)
    is_probe = called in ("processor", "platform", "uname", "architecture", "getnode", "uuid1", "find_library")
    package = library_that_asked(frame)
    is_unseen = (asked and not is_probe) or (bool(package) and not effects.is_watched(package) and not _is_probe(frame))
    if is_unseen and not by_machinery(frame, *_MULTIPROCESSING):
        watch.always_run(effects.SUBPROCESS)
        watch.note(kinds.ENV)  # which it inherits
        return True
    return False


def _is_probe(frame: FrameType | None) -> bool:
    return by_machinery(frame, *_PROBES)


def _ran_command(watch: Watch, frame: FrameType | None, command: Any, words: Any = (), *more: Any) -> None:
    """`more` may have a working folder, and then the program's environment."""
    if _started_process(watch, frame):
        from dbnd_like.observe.commands import Command

        given = [command, *([words] if isinstance(words, str | bytes | os.PathLike) else words)]
        start = next((os.fsdecode(one) for one in more if isinstance(one, str | bytes | os.PathLike)), "")
        search_path = next((one.get("PATH") for one in more if isinstance(one, Mapping)), None)
        named = Command([os.fsdecode(one) for one in given if one], start, search_path)
        for name in sorted(named.variables):
            if not kinds.is_incidental(name):
                watch.note(kinds.CONSULTED, name)
        for word, program in named.programs.items():
            if not _is_python(program):
                watch.note(kinds.PREFIXED, kinds.PROGRAM + word)
        for path in dict.fromkeys(map(system.absolute, named.paths)):
            is_output = path in map(system.absolute, named.outputs) and not path.endswith(".log")
            if is_output or (watch.claims and watch.claims.is_taken(path)):
                watch.claim(path)
        for path in dict.fromkeys(named.paths):
            if not _is_python(path):
                watch.native.path(path, writes=False)


def _is_python(path: str) -> bool:
    return os.path.realpath(path).startswith(os.path.realpath(sys.executable))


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
        qualname or asked_by_project(frame)[0] or origins.is_project_name(module)
    ):
        watch.found_code(module, qualname)


def _importing(watch: Watch, frame: FrameType | None, module: str, *details: Any) -> None:
    """What the project's own files import is known from their code."""
    asker = frame.f_code.co_filename if frame else "<frozen"
    is_known = asker.startswith("<frozen") or (asker.endswith(".py") and origins.is_project_file(asker))
    if not is_known and module.partition(".")[0] not in sys.stdlib_module_names and origins.is_project_name(module):
        watch.found_code(module, "")


def _executing(watch: Watch, frame: FrameType | None, code: object) -> None:
    """Code that was made from text, such as a template's, may import modules that are already loaded."""
    if type(code) is CodeType and frame and not frame.f_code.co_filename.startswith("<frozen"):
        for inner in filter(has_imports, codes_within(code)):
            for name in inner.co_names:
                if name in sys.modules and origins.is_project_module(name) and name != "__main__":
                    watch.found_code(name, "")


def _sought_module(watch: Watch, frame: FrameType | None, module: str) -> None:
    if asked_by_project(frame)[0]:
        watch.found_code(module, "")


def _read_variable(watch: Watch, frame: FrameType | None, name: str | None = None) -> None:
    """`name` is None for a look at all the names."""
    asker, _ = asker_of(frame)
    if not asker or by_machinery(frame, *_PLUMBING):
        return
    name = name and system.variable_name(os.fsdecode(name))
    asked = origins.is_project_file(asker.f_code.co_filename)
    if not asked and not library_that_asked(frame):
        return
    if name and (kinds.VARIABLE_NAMES, "") in watch.seen and kinds.is_of_workers(name):
        return
    if name is None and (asked or watch.takes_environment):
        watch.note(kinds.VARIABLE_NAMES)
    elif name is None:
        watch.copying_environment = id(asker)
        if library_that_asked(frame) not in _COPYING_FOR_THEMSELVES:
            watch.note(kinds.PREFIXED, kinds.ANY_LIBRARY)
    elif asked or watch.takes_environment:
        if (kinds.VARIABLE, name) not in watch.seen:
            watch.variable_values.append(os.environ.get(name, ""))
        watch.note(kinds.VARIABLE, name)
    elif watch.copying_environment != id(asker) and not kinds.is_incidental(name):
        watch.note(kinds.CONSULTED, name)


def _set_variable(watch: Watch, frame: FrameType | None, name: bytes, *value: bytes) -> None:
    if not by_machinery(frame):
        watch.sets_variable(system.variable_name(os.fsdecode(name)))


def _uses_folder(watch: Watch, frame: FrameType | None, *path: Any) -> None:
    if path or asked_by_project(frame)[0]:
        watch.note(kinds.FOLDER)


def _made_absolute(watch: Watch, frame: FrameType | None, given: Any) -> None:
    if not os.path.isabs(given):
        _uses_folder(watch, frame)


def _read_registry(watch: Watch, frame: FrameType | None, *arguments: Any) -> None:
    if frame and origins.is_project_file(frame.f_code.co_filename):
        watch.always_run("uses the Windows registry")


def _took_lines(watch: Watch, frame: FrameType | None, files: Any) -> None:
    if not files or files == "-" or (isinstance(files, list | tuple) and "-" in files):
        watch.always_run(effects.STANDARD_INPUT)


def _drew(watch: Watch, frame: FrameType | None) -> None:
    if asked_by_project(frame)[0] or library_that_asked(frame):
        watch.drew()


def _seeded_itself(watch: Watch, frame: FrameType | None, seed: object) -> None:
    if seed is None:
        _drew(watch, frame)


def read_clock(watch: Watch, frame: FrameType | None) -> None:
    """If the project itself asked for the time, as with `arrow.now()`, its code tells where that goes."""
    entry = entry_of(frame)
    if entry and entry.f_code.co_name not in effects.CLOCK_NAMES and not by_machinery(frame):
        package = effects.package_of(entry.f_globals.get("__name__", ""))
        watch.always_run(f"{effects.CLOCK} (through {package})")


def _parsed_date(watch: Watch, frame: FrameType | None, parts: Any) -> None:
    """dateutil takes any missing part from today. pandas, which calls it from native code, does so for a bare time."""
    is_by_dateutil = bool(frame and frame.f_back and frame.f_back.f_code.co_filename == frame.f_code.co_filename)
    missing = [part is None for part in (parts.year, parts.month, parts.day)]
    if (any(missing) if is_by_dateutil else all(missing)) and not by_machinery(frame):
        watch.note(kinds.TODAY)


def _made_rule(watch: Watch, frame: FrameType | None, start: object) -> None:
    if start is None:
        read_clock(watch, frame)


def _uses_settings(watch: Watch, frame: FrameType | None, group: str) -> None:
    watch.note(kinds.SETTINGS, group)


def _seeded(watch: Watch, frame: FrameType | None, package: str) -> None:
    if watch.on_seed:
        watch.on_seed(package)


EVENTS: dict[str, Callable[..., object]] = {
    "open": file_events.opened,
    "os.listdir": file_events.listed,
    "os.scandir": file_events.scanned,
    "ctypes.dlopen": file_events.loaded_library,
    "glob.glob/2": file_events.globbed_text,
    "pathlib.Path.glob": file_events.globbed,
    "pathlib.Path.rglob": file_events.globbed_deeply,
    "targets.native": file_events.declared,
    "os.rename": file_events.renamed,
    "os.putenv": _set_variable,
    "os.unsetenv": _set_variable,
    "os.mkdir": file_events.made_folder,
    "os.remove": file_events.removed,
    "os.chmod": file_events.set_mode,
    "os.truncate": file_events.truncated,
    "os.link": file_events.linked,
    "os.symlink": file_events.linked,
    "shutil.rmtree": file_events.removed_tree,
    "tempfile.mkstemp": file_events.temporary,
    "tempfile.mkdtemp": file_events.temporary,
    "socket.connect": _connected,
    "socket.sendto": _connected,
    "http.client.send": _connected,
    "sqlite3.connect": file_events.opened_database,
    "subprocess.Popen": _ran_command,
    "os.posix_spawn": _ran_command,
    "os.system": _ran_command,
    "os.spawn": _started_process,
    "os.startfile": _started_process,
    "os.fork": _started_process,
    "_winapi.CreateJunction": file_events.linked,
    **dict.fromkeys(("winreg.OpenKey", "winreg.CreateKey", "winreg.QueryValue"), _read_registry),
    "os.chdir": _uses_folder,
    "pickle.find_class": _found_code,
    "import": _importing,
    "exec": _executing,
}


def _argument(position: int, name: str) -> Callable[..., tuple[Any, ...]]:
    return lambda *args, **kwargs: (args[position] if len(args) > position else kwargs.get(name),)


def _attribute(name: str) -> Callable[..., tuple[Any, ...]]:
    return lambda owner, *args, **kwargs: (getattr(owner, name, None),)


def _always(*arguments: object) -> Callable[..., tuple[Any, ...]]:
    return lambda *args, **kwargs: arguments


def _path_argument(position: int, is_write: bool) -> Callable[..., tuple[Any, ...]]:
    return lambda *args, **kwargs: (*_argument(position, "path")(*args, **kwargs), is_write)


def _tested_by(test: str) -> Callable[..., tuple[Any, ...]]:
    return lambda *args, **kwargs: (next(iter([*args, *kwargs.values()]), None), test)


def _imported_name(name: str, package: str | None = None, level: int = 0) -> tuple[str]:
    return (f"{package.rsplit('.', level - 1)[0]}.{name}".rstrip(".") if level and package else name,)


# Module -> (attribute, handler, the handler's arguments from the call's). They are what callers reach by attribute,
# so that `from pandas import read_parquet` is seen too.
WRAPPED: dict[str, list[tuple[str, Callable[..., object], Callable[..., tuple[Any, ...]]]]] = {
    "os": [
        ("stat", file_events.tested, _argument(0, "path")),
        ("lstat", file_events.tested, _argument(0, "path")),
        ("access", file_events.asked_permission, _argument(0, "path")),
        ("readlink", file_events.followed_link, _argument(0, "path")),
        ("getcwd", _uses_folder, _always()),
        ("urandom", _drew, _always()),
        ("_Environ.__getitem__", _read_variable, _argument(1, "key")),
        ("_Environ.__iter__", _read_variable, lambda environment: ()),
    ],
    "_frozen_importlib": [("_gcd_import", _found_code, _imported_name)],
    "importlib.util": [("_find_spec", _sought_module, _argument(0, "name"))],
    "random": [("_urandom", _drew, _always()), ("Random.seed", _seeded_itself, _argument(1, "a"))],
    "socket": [(f"socket.{name}", _sent, _argument(0, "self")) for name in ("send", "sendall")],
    "ssl": [("SSLSocket.send", _sent, _argument(0, "self"))],
    "linecache": [("getlines", file_events.got_lines, _argument(0, "filename"))],
    "fileinput": [("FileInput.__init__", _took_lines, _argument(1, "files"))],
    "logging": [("StreamHandler.emit", file_events.logged, _attribute("stream"))],
    "loguru._file_sink": [("FileSink.write", file_events.logged, _attribute("_file"))],
    "multiprocessing.process": [("BaseProcess.start", _starting_child, _argument(0, "self"))],
    "concurrent.futures._base": [("Future.__init__", _awaiting, _always())],
    "matplotlib.figure": [("Figure.__init__", _uses_settings, _always("matplotlib"))],
    "matplotlib.pyplot": [("gcf", _uses_settings, _always("matplotlib"))],
    "pandas.io.formats.format": [("format_array", _uses_settings, _always("pandas' display"))],
    "pandas.io.parquet": [
        ("PyArrowImpl.read", file_events.native, _path_argument(1, False)),
        ("PyArrowImpl.write", file_events.native, _path_argument(2, True)),
    ],
    "pandas.io.pytables": [("HDFStore.__init__", file_events.opened_database, _argument(1, "path"))],
    "dateutil.parser._parser": [("parserinfo.validate", _parsed_date, _argument(1, "res"))],
    "dateutil.rrule": [("rrule.__init__", _made_rule, _argument(2, "dtstart"))],
    "fsspec.asyn": [("sync", _connected, _always())],
    "asyncio.windows_events": [(f"IocpProactor.{name}", _connected, _always()) for name in ("connect", "sendto")],
}
if system.WINDOWS:  # where `os.path` does not go through `os`
    WRAPPED["ntpath"] = [
        *(
            (name, file_events.tested, _tested_by(name))
            for name in ("exists", "lexists", "isfile", "isdir", "islink", "isjunction")
            if isinstance(getattr(os.path, name, None), BuiltinFunctionType)
        ),
        ("_getfullpathname", _made_absolute, _argument(0, "path")),
        ("_getfinalpathname", file_events.resolved, _argument(0, "path")),
    ]
for _package, (_module, _function) in generators.GLOBAL.items():
    WRAPPED.setdefault(_module, []).append((_function, _seeded, _always(_package)))
