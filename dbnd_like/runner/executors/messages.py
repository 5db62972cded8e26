"""What a client and a worker process say to each other."""

from __future__ import annotations

import os
import pickle
import sys
import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from enum import StrEnum
from types import ModuleType
from typing import Any, NamedTuple

from dbnd_like.errors import DbndError
from dbnd_like.fingerprint import snapshots
from dbnd_like.project import origins
from dbnd_like.runner.work import Item, Outcome, Site
from targets.fs import streams


class Logging(NamedTuple):
    """As much of the client's logging as makes a task's messages show: they go to the worker's stderr."""

    levels: dict[str, int]
    format: str | None  # None if the root logger has no handler

    @classmethod
    def current(cls) -> Logging | None:
        if (root := getattr(sys.modules.get("logging"), "root", None)) is None:
            return None
        loggers = {**root.manager.loggerDict, "": root}
        levels = {name: logger.level for name, logger in loggers.items() if getattr(logger, "level", 0) or not name}
        layouts = [str(getattr(handler.formatter, "_fmt", "")) for handler in root.handlers]
        return cls(levels, (layouts[0] if "%(message)s" in layouts[0] else "%(message)s") if layouts else None)

    def apply(self) -> None:
        import logging

        for name, level in self.levels.items():
            logging.getLogger(name).setLevel(level)
        if self.format:
            logging.basicConfig(format=self.format)


class WarningFilters(NamedTuple):
    filters: list[tuple[str, str, tuple[str, str], str, int]]  # with each category by name

    @classmethod
    def current(cls) -> WarningFilters:
        return cls(
            [
                (action, _pattern(message), (category.__module__, category.__name__), _pattern(module), line)
                for action, message, category, module, line in warnings.filters
                if isinstance(category, type)
            ]
        )

    def apply(self) -> None:
        for action, message, (home, name), module, line in reversed(self.filters):
            if category := getattr(sys.modules.get(home), name, None):
                warnings.filterwarnings(action, message, category, module, line)  # type: ignore[arg-type]


def _pattern(matcher: Any) -> str:
    return getattr(matcher, "pattern", matcher) or ""


class Preload(NamedTuple):
    """Before its `Setup`, a worker may be told to import libraries, in the client's surroundings if those are new."""

    modules: Sequence[str]
    surroundings: tuple[Mapping[str, str], Sequence[str], str] | None  # the environment, the import path and the folder
    is_answered: bool


class Setup(NamedTuple):
    """The client's surroundings, which a worker takes on as far as it can see them."""

    root: str
    folder: str
    project_path: Sequence[str]
    arguments: Sequence[str]
    script: str | None
    store_folder: str
    store_url: str | None
    logging: Logging | None
    cache_size: int | None
    own_folder: str | None = None  # for a worker that must not open the client's catalogue
    sees_disk: bool = True
    sources: Mapping[str, str] | None = None  # for a worker on another disk: module -> the digest of its file

    @classmethod
    def of(cls, site: Site) -> Setup:
        path = [one for one in map(os.path.abspath, sys.path) if not origins.is_installed(os.path.join(one, ""))]
        script = getattr(sys.modules["__main__"], "__file__", None)
        url = getattr(site.store, "url", None)
        root, folder, cache_size = site.project.root, site.store.folder, site.store.cache_size
        return cls(root, os.getcwd(), path, list(sys.argv), script, folder, url, Logging.current(), cache_size)


def project_sources() -> dict[str, str]:
    found = {}
    for name, module in list(sys.modules.items()):
        file = vars(module).get("__file__") if type(module) is ModuleType else None
        if isinstance(file, str) and origins.is_project_file(file) and os.path.isfile(file):
            found[name] = streams.digest(file)
    return found


class InStore(NamedTuple):
    """Stands for something large, which was left in the store as a pickle."""

    blob: str


class Request(NamedTuple):
    bundle: int
    code: bytes | InStore | None  # the bundle, for a worker that does not have it yet
    work: bytes | InStore
    is_simple: bool  # whether plain pickle made `work`
    variables: Mapping[str, str]  # of the environment, for a worker that was not started with all of them


class Kind(StrEnum):
    """What a reply is. A worker sends the first five, and its parent makes the others."""

    READY = "ready"  # it has imported what it was told to
    STARTED = "started"  # the task's code is loaded, and its time begins to count
    ANSWER = "answer"
    DIFFERS = "differs"  # the code could not be had from the worker's own files
    REFUSED = "refused"
    WAITING = "waiting"
    TIMED_OUT = "timed out"
    LOST = "lost"
    GONE = "gone"  # it had died before the request was sent


class Reply(NamedTuple):
    kind: Kind
    body: Any = None  # a packed result, or a reason
    output: Sequence[tuple[str, str]] = ()  # (stdout or stderr, text)
    seconds: float = 0.0  # of its time limit


class WorkerTraceback(Exception):
    """Where an exception was raised in its worker. It is that exception's cause."""


def pack_result(result: Item | Outcome) -> bytes:
    if type(result) is Outcome and result.failure:
        result = result._replace(failure=result.failure._replace(exception=_copies(result.failure.exception)))
    return pickle.dumps(result, 5)


def unpack_result(content: bytes) -> Item | Outcome:
    result: Item | Outcome = pickle.loads(content)
    if type(result) is not Outcome or not result.failure:
        return result
    error = _first_sound(result.failure.exception) or DbndError(result.failure.message)
    if result.failure.traceback:
        error.__cause__ = WorkerTraceback("\n" + result.failure.traceback.rstrip())
    return result._replace(failure=result.failure._replace(exception=error))


class _WithoutInit:
    """Pickle calls an exception's class with its `args`, which fails or garbles those with an __init__ of their own."""

    def __init__(self, error: BaseException, attributes: dict[str, Any]) -> None:
        self.parts = type(error), error.args, attributes

    def __reduce__(self) -> Any:
        return _rebuilt, self.parts


def _rebuilt(cls: Any, arguments: tuple[Any, ...], attributes: dict[str, Any]) -> Any:
    error = cls.__new__(cls)
    error.args = arguments
    vars(error).update(attributes)
    return error


def _copies(error: BaseException | None) -> Any:
    """The exception's text, and pickles of it, most faithful first."""
    if error is None:
        return "", []
    found = []
    for form in (error, _WithoutInit(error, vars(error)), _WithoutInit(error, {})):
        with suppress(Exception):
            snapshot = snapshots.take(form)
            found.append((snapshot.pickled, [bytearray(buffer) for buffer in snapshot.buffers]))
    return str(error), found


def _first_sound(copies: Any) -> BaseException | None:
    text, pickles = copies
    errors = []
    for pickled, buffers in pickles:
        with suppress(Exception):
            errors.append(error := snapshots.restore(pickled, buffers))
            if str(error) == text:
                return error  # type: ignore[no-any-return]
    return errors[0] if errors else None
