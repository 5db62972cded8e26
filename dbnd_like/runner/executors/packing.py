"""Packing work for another process.

A task's code goes once to each worker, as a bundle. What a worker can import goes by name, with the digests that
its copy must have. If it has not, the bundle goes again, whole: then nothing of the worker's copy decides the result.
"""

from __future__ import annotations

import itertools
import os
import pickle
import sys
import threading
import types
from collections.abc import Callable, Collection, Mapping, Sequence
from contextvars import copy_context
from typing import TYPE_CHECKING, Any, NamedTuple

from dbnd_like.analysis.pieces import CodeFingerprint
from dbnd_like.fingerprint.values import SCALARS, is_code
from dbnd_like.graph.definitions import Task
from dbnd_like.redaction import secrets_within
from dbnd_like.runner.executors.messages import InStore, Request, WarningFilters
from dbnd_like.runner.executors.submission import CannotLeave, members
from dbnd_like.runner.task_inputs import Filled
from dbnd_like.runner.work import Work
from dbnd_like.store import stored as codecs
from dbnd_like.store.local import Store
from dbnd_like.store.stored import Stored
from targets import formats, tables

if TYPE_CHECKING:  # workers start sooner without cloudpickle
    from dbnd_like.runner.executors.code_transfer.sending import CodePickler

_LARGE = 1 << 18
_NONCE = 16


class Contents(NamedTuple):
    task: Task[..., Any]
    roots: list[list[Any]]  # of the code in its arguments
    formats: list[Any]  # those that users registered
    table_types: dict[Any, Any]
    expected: list[str]
    libraries: dict[str, Mapping[str, str]]
    filters: WarningFilters


class Bundle(NamedTuple):
    number: int
    content: bytes | InStore
    is_whole: bool
    copies_all: bool
    places: dict[int, tuple[int, int]]  # the id of a root -> where it is in `Contents.roots`


def description(task: Task[..., object], code: Sequence[CodeFingerprint]) -> list[str]:
    """What must be equal in the client and in a worker."""
    signature = task.signature
    configs = [param.config for param in (*signature.params.values(), *signature.places.values())]
    return [repr(configs), *(one.digest for one in code)]


def libraries_of(code: Sequence[CodeFingerprint]) -> dict[str, Mapping[str, str]]:
    return {package: versions for one in code for package, versions in one.library_versions().items()}


def _running_modules() -> set[str]:
    """Scripts, and modules that are still being imported. Importing one in a worker would start the run again."""
    found = {"__main__"}
    for name, module in list(sys.modules.items()):
        if type(module) is types.ModuleType and vars(module).get("__is_script__") is True:
            found.add(name)
    for frame in list(sys._current_frames().values()):
        current: types.FrameType | None = frame
        while current:
            if current.f_code.co_name == "<module>":
                found.add(current.f_globals.get("__name__", "__main__"))
            current = current.f_back
    return found


class Packer:
    def __init__(self, store: Store, *, is_remote: bool) -> None:
        self.secrets: set[str] = set()  # what holds one is sent, and never left in the store
        self._store = store
        self._is_remote = is_remote
        self._running = _running_modules()
        self._context = copy_context()  # packing goes on in other threads
        self._filters = WarningFilters.current()
        self._guard = threading.RLock()
        self._numbers = itertools.count()
        self._bundles: dict[tuple[int, ...], Bundle | str] = {}
        self._literals: dict[tuple[int, int], tuple[Filled, InStore]] = {}
        self._blobs: list[str] = []

    def bundle(self, task: Task[..., object], code: Sequence[CodeFingerprint], *, whole: bool = False) -> Bundle:
        identity = (id(task), *map(id, code))
        with self._guard:
            known = self._bundles.get(identity)
            if known is None or (whole and isinstance(known, Bundle) and not known.is_whole):
                try:
                    known = self._pack(task, code, whole)
                except Exception as error:
                    known = f"its code cannot be sent to a worker ({error})"
                self._bundles[identity] = known
        if isinstance(known, str):
            raise CannotLeave(known)
        return known

    def request(self, work: Work, bundle: Bundle, known: Collection[int], variables: Mapping[str, str]) -> Request:
        options = work.options if work.options.result is None else work.options._replace(result=None)
        bare = work._replace(task=None, options=options)  # type: ignore[arg-type]
        settings = work.given.settings.values() if work.given else ()
        is_simple = all(map(_is_simple, (*work.arguments.values(), *settings)))
        try:
            content = (
                pickle.dumps(bare, 5)
                if is_simple
                else self._pickler(bundle.copies_all, self._stand_in(bundle)).pack(bare)
            )
        except (pickle.PicklingError, TypeError, AttributeError) as error:
            raise CannotLeave(f"its arguments cannot be sent to a worker ({error})") from None
        if self._is_remote:
            stored = [one for value in work.arguments.values() for one in members(value) if type(one) is Stored]
            self._store.blobs.publish(blob for one in stored for blob in one.blobs())
        code = None if bundle.number in known else bundle.content
        return Request(bundle.number, code, self._small(content), is_simple, variables)

    def close(self) -> None:
        self._store.blobs.discard(self._blobs)

    def _pack(self, task: Task[..., object], code: Sequence[CodeFingerprint], whole: bool) -> Bundle:
        roots = [list(one.roots) for one in code[1:]]
        reached = [found for one in code for found in one.objects]
        own_formats, own_types = formats.registered_formats(), tables.registered_types()
        pickler = self._pickler(whole)
        contents = Contents(
            task, roots, own_formats, own_types, description(task, code), libraries_of(code), self._filters,
        )  # fmt: skip
        content = pickler.pack(contents, reached)
        places = {id(one): (i, j) for i, row in enumerate(roots) for j, one in enumerate(row) if is_code(one)}
        is_whole = not pickler.names_project_code
        return Bundle(next(self._numbers), self._small(bytes([is_whole]) + content), is_whole, whole, places)

    def _pickler(self, whole: bool, stand_in: Callable[[Any], object] | None = None) -> CodePickler:
        from dbnd_like.runner.executors.code_transfer.sending import CodePickler

        return CodePickler(self._running, self._context, whole, stand_in)

    def _stand_in(self, bundle: Bundle) -> Callable[[Any], object]:
        def stand_in(value: object) -> Any:
            if id(value) in bundle.places:
                return _root_of, (bundle.number, *bundle.places[id(value)])
            if type(value) is Filled and len(value.pickled) + sum(map(len, value.buffers)) > _LARGE:
                is_stored = (id(value.pickled), id(value.buffers)) in self._literals
                if not is_stored and secrets_within(self.secrets, value.pickled, *value.buffers):
                    return None
                return _literal_from_store, (self._literal(value), value.kept)
            return None

        return stand_in

    def _literal(self, value: Filled) -> InStore:
        """A large argument is written once, however many calls it is given to."""
        identity = id(value.pickled), id(value.buffers)
        with self._guard:
            if identity not in self._literals:
                self._literals[identity] = value, self._put_in_store(pickle.dumps((value.pickled, value.buffers), 5))
            return self._literals[identity][1]

    def _small(self, content: bytes) -> bytes | InStore:
        is_large = self._is_remote and len(content) > _LARGE
        return self._put_in_store(content) if is_large and not secrets_within(self.secrets, content) else content

    def _put_in_store(self, content: bytes) -> InStore:
        # The random start gives it a name that nothing else has, so that it can be removed after the run.
        (name,), _ = self._store.blobs.write([[os.urandom(_NONCE), content]], lambda: None)
        self._blobs.append(name)
        if self._is_remote:
            self._store.blobs.publish([name])
        return InStore(name)


def _is_simple(argument: object) -> bool:
    """Whether it names no code, so that plain pickle will do."""
    if type(argument) is Stored:
        is_built = argument.codec in (codecs.TUPLE, codecs.TEMPLATE) and argument.data is not None
        return not is_built and all(map(_is_simple, argument.parts))
    return type(argument) in SCALARS


class _Received:
    """In a worker: what the stand-ins in a request are looked up in."""

    store: Store

    def __init__(self) -> None:
        self.bundles: dict[int, Contents] = {}

    def content(self, given: bytes | InStore) -> bytes:
        return bytes(self.store.blobs.read(given.blob)[_NONCE:]) if isinstance(given, InStore) else given


received = _Received()


def _root_of(bundle: int, row: int, column: int) -> object:
    return received.bundles[bundle].roots[row][column]


def _literal_from_store(literal: InStore, kept: Sequence[tuple[bool, object]]) -> Filled:
    pickled, buffers = pickle.loads(received.content(literal))
    return Filled(pickled, buffers, kept)
