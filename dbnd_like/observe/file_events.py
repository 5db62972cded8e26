"""What each use of a file means for a task, and which are a library's own business."""

from __future__ import annotations

import os
from types import FrameType
from typing import Any

from dbnd_like.analysis import effects
from dbnd_like.observe import dependencies as kinds
from dbnd_like.observe.callers import asked_by_project, asker_of, by_machinery, library_that_asked
from dbnd_like.observe.watch import Watch
from dbnd_like.project import origins
from targets import system
from targets.fs.paths import is_pattern, is_url

_EXISTENCE_TESTS = {"exists", "lexists", "is_file", "is_dir", "isfile", "isdir", "_glob0"}
_GLOBS = {"glob", "iglob", "_iglob", "rglob", "select_wildcard"}
_STATUS_READS = {"stat", "lstat", "getsize", "getmtime", "getctime"}
_LINK_TESTS = {"islink", "is_symlink"}
_WRITES = os.O_WRONLY | os.O_RDWR


def _own_file(watch: Watch, frame: FrameType | None, given: object) -> str | None:
    """The absolute path, unless the file is a library's own business."""
    if not isinstance(given, str | bytes | os.PathLike):
        return None
    spelled = os.fsdecode(given)
    path = system.absolute(spelled)
    if path == system.STANDARD_INPUT:
        watch.always_run(effects.STANDARD_INPUT)
    if not watch.is_own(path) or by_machinery(frame):
        return None
    if path.startswith(system.LIBRARY_DATA) and not watch.project.contains(path) and not asked_by_project(frame)[0]:
        return None
    if not os.path.isabs(spelled):
        watch.note(kinds.FOLDER)
    return path


def _in_tree_removal(frame: FrameType | None) -> bool:
    """`rmtree` works with names relative to descriptors; its own event stands for them all."""
    return frame is not None and "rmtree" in frame.f_code.co_name


def opened(watch: Watch, frame: FrameType | None, given: object, mode: object, flags: int) -> None:
    if _in_tree_removal(frame) or not (path := _own_file(watch, frame, given)):
        return
    if os.path.isdir(path) and frame and frame.f_code.co_filename == origins.STANDARD_LIBRARY + "tempfile.py":
        return
    if flags & _WRITES:
        if watch.has_native and (not (writer := library_that_asked(frame)) or effects.is_watched(writer)):
            watch.native.note_if_sought(path)  # the writer is not the library that was given the path
        watch.wrote(path, keeps_content=not flags & (os.O_TRUNC | os.O_EXCL), appends=bool(flags & os.O_APPEND))
    else:
        watch.looked_at(kinds.READ, path)


def logged(watch: Watch, frame: FrameType | None, stream: object) -> None:
    """To a file that was opened before the task, or by logging for its own ends."""
    if watch.last_log is not stream:
        watch.last_log = stream
        name = getattr(stream, "name", None)
        if isinstance(name, str) and os.path.isfile(name) and watch.is_own(path := system.absolute(name)):
            watch.note(kinds.LOGGED, watch.project.relative(path))


def got_lines(watch: Watch, frame: FrameType | None, given: object) -> None:
    """Tracebacks read source for their own ends, and it is kept for whoever asks next."""
    while frame and frame.f_globals.get("__name__") in ("linecache", "inspect"):
        frame = frame.f_back
    if frame and origins.is_project_file(frame.f_code.co_filename) and (path := _own_file(watch, frame, given)):
        watch.looked_at(kinds.READ, path)


def listed(watch: Watch, frame: FrameType | None, given: object) -> None:
    if not watch.has_deep_glob and asked_by_project(frame)[1] in _GLOBS:
        return  # what its pattern matches has been noted
    if path := _own_file(watch, frame, "." if given is None else given):
        watch.looked_at(kinds.LISTED, path)


def scanned(watch: Watch, frame: FrameType | None, given: Any) -> None:
    """An entry of `os.scandir` asks for its status unseen."""
    listed(watch, frame, given)
    is_wanted = watch.asks_status and asked_by_project(frame) == (True, "")
    if is_wanted and (path := _own_file(watch, frame, given or ".")) and os.path.isdir(path):
        for name in os.listdir(path):
            if watch.is_own(os.path.join(path, name, "")):
                watch.looked_at(kinds.STATUS, os.path.join(path, name))


def asked_permission(watch: Watch, frame: FrameType | None, given: object) -> None:
    if asked_by_project(frame)[0] and (path := _own_file(watch, frame, given)):
        watch.looked_at(kinds.PERMITTED, path)


def loaded_library(watch: Watch, frame: FrameType | None, given: Any) -> None:
    if given and os.path.dirname(given) and (path := _own_file(watch, frame, given)):
        watch.looked_at(kinds.READ, path)


def globbed(watch: Watch, frame: FrameType | None, folder: Any, pattern: Any) -> None:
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


def globbed_text(
    watch: Watch, frame: FrameType | None, pattern: object, _: bool, root: object, descriptor: object
) -> None:
    watch.has_deep_glob |= descriptor is not None
    globbed(watch, frame, root or "", pattern)


def globbed_deeply(watch: Watch, frame: FrameType | None, *arguments: Any) -> None:
    watch.has_deep_glob = True


def renamed(watch: Watch, frame: FrameType | None, source: Any, destination: Any, *descriptors: Any) -> None:
    if path := _own_file(watch, frame, destination):
        watch.moved(os.path.abspath(os.fsdecode(source)), path)


def removed(watch: Watch, frame: FrameType | None, given: object, *descriptor: Any) -> None:
    if not _in_tree_removal(frame) and (path := _own_file(watch, frame, given)):
        watch.wrote(path)


def removed_tree(watch: Watch, frame: FrameType | None, given: object, *descriptor: Any) -> None:
    if path := _own_file(watch, frame, given):
        watch.wrote(path, kinds.WROTE_TREE)


def made_folder(watch: Watch, frame: FrameType | None, given: object, *details: Any) -> None:
    if (path := _own_file(watch, frame, given)) and (asked_by_project(frame)[0] or watch.project.contains(path)):
        watch.made_folder(path)


def set_mode(watch: Watch, frame: FrameType | None, given: object, *details: Any) -> None:
    if asked_by_project(frame)[0] and (path := _own_file(watch, frame, given)):
        watch.set_mode(path)


def truncated(watch: Watch, frame: FrameType | None, given: object, length: int) -> None:
    if path := _own_file(watch, frame, given):
        watch.wrote(path, keeps_content=bool(length))


def linked(watch: Watch, frame: FrameType | None, source: object, destination: object, *descriptors: Any) -> None:
    removed(watch, frame, destination)


def opened_database(watch: Watch, frame: FrameType | None, database: object) -> None:
    if _own_file(watch, frame, database):
        watch.always_run(effects.DATABASE)


def tested(watch: Watch, frame: FrameType | None, given: object, test: str = "") -> None:
    """`test` names a function of `os.path` that asks the system itself, and so has no frame."""
    asked, called = asked_by_project(frame)
    called = called or test
    kind = kinds.EXISTS if called in _EXISTENCE_TESTS | _GLOBS else kinds.STATUS
    is_wanted = kind == kinds.EXISTS or not called or called in _STATUS_READS
    if called in _LINK_TESTS:
        followed_link(watch, frame, given)
    if asked and is_wanted and (path := _own_file(watch, frame, given)):
        watch.looked_at(kind, path)
    elif asked or ((asker_of(frame)[1] or test) in _EXISTENCE_TESTS and library_that_asked(frame)):
        path = _own_file(watch, frame, given) or ""
        is_near = watch.project.contains(path) or watch.project.lies_in(os.path.dirname(path))
        if path and is_near and (os.path.isfile(path) if asked and os.path.exists(path) else not os.path.exists(path)):
            watch.looked_at(kinds.PROBED, path)  # as a .env that may appear, or a file that is compared by its size


def followed_link(watch: Watch, frame: FrameType | None, given: object) -> None:
    if (asked_by_project(frame)[0] or library_that_asked(frame)) and (path := _own_file(watch, frame, given)):
        watch.looked_at(kinds.LINK, path)


def resolved(watch: Watch, frame: FrameType | None, given: Any) -> None:
    """Windows follows all the links in a path with one call."""
    path = system.absolute(os.fsdecode(given))
    while path != os.path.dirname(path):
        if system.is_link(path):
            followed_link(watch, frame, path)
        path = os.path.dirname(path)


def native(watch: Watch, frame: FrameType | None, given: object, is_write: bool) -> None:
    for one in given if isinstance(given, list | tuple) else [given]:
        if (isinstance(one, str) and is_url(one)) or _own_file(watch, frame, one):
            declared(watch, frame, one, is_write)


def declared(watch: Watch, frame: FrameType | None, given: Any, is_write: bool) -> None:
    spelled = os.path.expanduser(given)
    path = system.absolute(spelled)
    if is_url(spelled):
        watch.always_run(effects.NETWORK)
    elif system.is_device(path):
        watch.always_run(f"reads {path}, which is no plain file")
    elif not watch.is_in_store(path):
        if not os.path.isabs(spelled):
            watch.note(kinds.FOLDER)
        watch.wrote(path, kinds.WROTE_TREE) if is_write else watch.looked_at(kinds.READ_TREE, path)


def temporary(watch: Watch, frame: FrameType | None, path: Any) -> None:
    if asked_by_project(frame)[0]:
        watch.made_folder(os.path.abspath(os.fsdecode(path)))  # if the task leaves it, it may have handed it on
    watch.made_temporary(os.path.abspath(os.fsdecode(path)))
