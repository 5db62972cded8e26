"""Packing work for another process.

A task's code goes once to each worker, as a parcel. What a worker can import goes by name, with the digests that
its copy must have. If it has not, the parcel goes again, whole: then nothing of the worker's copy decides the result.
"""

from __future__ import annotations

import itertools
import os
import pickle
import sys
import threading
import types
from collections.abc import Callable, Collection, Sequence
from contextvars import copy_context
from typing import TYPE_CHECKING, Any, NamedTuple

from dbnd_like.fingerprint.values import SCALARS, is_code
from dbnd_like.redaction import secrets_within
from dbnd_like.runner.executors.dispatch import members
from dbnd_like.runner.executors.lanes import CannotLeave
from dbnd_like.runner.executors.messages import Aside, Request, WarningFilters
from dbnd_like.runner.work import Filled, Work
from dbnd_like.store import stored as codecs
from dbnd_like.store.stored import Stored
from targets import formats, tables

if TYPE_CHECKING:
    from dbnd_like.analysis.pieces import CodePrint
    from dbnd_like.graph.definitions import Task
    from dbnd_like.runner.executors.carrying import Carrier
    from dbnd_like.store.local import Store

_LARGE = 1 << 18
NONCE = 16


class Contents(NamedTuple):
    task: Task[..., Any]
    roots: list[list[Any]]  # of the code in its arguments
    formats: list[Any]  # those that users registered
    table_types: dict[Any, Any]
    expected: list[str]
    libraries: dict[str, str]
    filters: WarningFilters


class Parcel(NamedTuple):
    number: int
    content: bytes | Aside
    is_whole: bool
    carries_all: bool
    places: dict[int, tuple[int, int]]  # the id of a root -> where it is in `Contents.roots`


def description(task: Task[..., Any], code: Sequence[CodePrint]) -> list[str]:
    """What must be equal in the client and in a worker."""
    signature = task.signature
    configs = [param.config for param in (*signature.params.values(), *signature.places.values())]
    return [repr(configs), *(one.digest for one in code)]


def libraries_of(code: Sequence[CodePrint]) -> dict[str, str]:
    return {
        piece.label.removeprefix("library "): piece.digest
        for one in code
        for piece in one.pieces
        if piece.label.startswith("library ")
    }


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


class Shipper:
    def __init__(self, store: Store, *, is_remote: bool) -> None:
        self.secrets: set[str] = set()  # what holds one is sent, and never left in the store
        self._store = store
        self._is_remote = is_remote
        self._running = _running_modules()
        self._context = copy_context()  # packing goes on in other threads
        self._filters = WarningFilters.current()
        self._guard = threading.RLock()
        self._numbers = itertools.count()
        self._parcels: dict[tuple[int, ...], Parcel | str] = {}
        self._literals: dict[tuple[int, int], tuple[Filled, Aside]] = {}
        self._blobs: list[str] = []

    def parcel(self, task: Task[..., Any], code: Sequence[CodePrint], *, whole: bool = False) -> Parcel:
        identity = (id(task), *map(id, code))
        with self._guard:
            known = self._parcels.get(identity)
            if known is None or (whole and isinstance(known, Parcel) and not known.is_whole):
                try:
                    known = self._pack(task, code, whole)
                except Exception as error:
                    known = f"its code cannot be sent to a worker ({error})"
                self._parcels[identity] = known
        if isinstance(known, str):
            raise CannotLeave(known)
        return known

    def request(self, work: Work, parcel: Parcel, known: Collection[int]) -> Request:
        options = work.options if work.options.result is None else work.options._replace(result=None)
        bare = work._replace(task=None, options=options)  # type: ignore[arg-type]
        settings = work.given.settings.values() if work.given else ()
        is_simple = all(map(_is_simple, (*work.arguments.values(), *settings)))
        try:
            content = (
                pickle.dumps(bare, 5)
                if is_simple
                else self._carrier(parcel.carries_all, self._stand_in(parcel)).pack(bare)
            )
        except (pickle.PicklingError, TypeError, AttributeError) as error:
            raise CannotLeave(f"its arguments cannot be sent to a worker ({error})") from None
        if self._is_remote:
            stored = [one for value in work.arguments.values() for one in members(value) if type(one) is Stored]
            self._store.blobs.publish(blob for one in stored for blob in one.blobs())
        code = None if parcel.number in known else parcel.content
        return Request(parcel.number, code, self._small(content), is_simple)

    def close(self) -> None:
        self._store.blobs.discard(self._blobs)

    def _pack(self, task: Task[..., Any], code: Sequence[CodePrint], whole: bool) -> Parcel:
        roots = [list(one.roots) for one in code[1:]]
        reached = [found for one in code for found in one.objects]
        own_formats, own_types = formats.registered_formats(), tables.registered_types()
        carrier = self._carrier(whole)
        contents = Contents(
            task, roots, own_formats, own_types, description(task, code), libraries_of(code), self._filters,
        )  # fmt: skip
        content = carrier.pack(contents, reached)
        places = {id(one): (i, j) for i, row in enumerate(roots) for j, one in enumerate(row) if is_code(one)}
        is_whole = not carrier.names_project_code
        return Parcel(next(self._numbers), self._small(bytes([is_whole]) + content), is_whole, whole, places)

    def _carrier(self, whole: bool, stand_in: Callable[[Any], Any] | None = None) -> Carrier:
        from dbnd_like.runner.executors.carrying import Carrier  # workers start sooner without cloudpickle

        return Carrier(self._running, self._context, whole, stand_in)

    def _stand_in(self, parcel: Parcel) -> Callable[[Any], Any]:
        from dbnd_like.runner.executors.worker import literal_from_store, root_of

        def stand_in(value: Any) -> Any:
            if id(value) in parcel.places:
                return root_of, (parcel.number, *parcel.places[id(value)])
            if type(value) is Filled and len(value.pickled) + sum(map(len, value.buffers)) > _LARGE:
                is_stored = (id(value.pickled), id(value.buffers)) in self._literals
                if not is_stored and secrets_within(self.secrets, value.pickled, *value.buffers):
                    return None
                return literal_from_store, (self._literal(value), value.kept)
            return None

        return stand_in

    def _literal(self, value: Filled) -> Aside:
        """A large argument is written once, however many calls it is given to."""
        identity = id(value.pickled), id(value.buffers)
        with self._guard:
            if identity not in self._literals:
                self._literals[identity] = value, self._aside(pickle.dumps((value.pickled, value.buffers), 5))
            return self._literals[identity][1]

    def _small(self, content: bytes) -> bytes | Aside:
        is_large = self._is_remote and len(content) > _LARGE
        return self._aside(content) if is_large and not secrets_within(self.secrets, content) else content

    def _aside(self, content: bytes) -> Aside:
        # The random start gives it a name that nothing else has, so that it can be removed after the run.
        (name,), _ = self._store.blobs.write([[os.urandom(NONCE), content]], lambda: None)
        self._blobs.append(name)
        if self._is_remote:
            self._store.blobs.publish([name])
        return Aside(name)


def _is_simple(argument: Any) -> bool:
    """Whether it names no code, so that plain pickle will do."""
    if type(argument) is Stored:
        is_built = argument.codec in (codecs.TUPLE, codecs.TEMPLATE) and argument.data is not None
        return not is_built and all(map(_is_simple, argument.parts))
    return type(argument) in SCALARS
