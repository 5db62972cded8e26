"""From a job's arguments, in the form that any process can load, to the values that its function is given."""

from __future__ import annotations

import os
from collections.abc import Callable, Generator, Iterable, Sequence
from typing import TYPE_CHECKING, Any

from dbnd_like.errors import UsageError
from dbnd_like.fingerprint import snapshots
from dbnd_like.graph.frozen import HOLES, Frozen, Opaque
from dbnd_like.observe import dependencies
from dbnd_like.observe.watch import Watch
from dbnd_like.params import convert, hints
from dbnd_like.params.hints import Kind
from dbnd_like.params.signature import Param
from dbnd_like.params.source import Source
from dbnd_like.runner.scratch import Scratch, as_path
from dbnd_like.store import stored as codecs
from dbnd_like.store.local import Store
from dbnd_like.store.stored import Stored
from dbnd_like.store.values import LAZY_FRAME
from targets import Target, TargetError, tables
from targets.formats.base import find_keeper
from targets.fs.paths import name_of_copy
from targets.named_tuple import NamedTuple
from targets.types import Chunks

if TYPE_CHECKING:
    from targets.formats.keeper import Keeper


class Filled(NamedTuple):
    """A frozen argument whose nodes have become stored values. It no longer refers to the graph."""

    pickled: bytes
    buffers: Sequence[Any]
    kept: Sequence[tuple[bool, Any]]  # whether it is an argument still to load, and the object

    @classmethod
    def of(cls, frozen: Frozen, fillings: Sequence[Any]) -> Filled:
        kept = [
            (True, filling) if isinstance(one, HOLES) else (False, one)
            for one, filling in zip(frozen.kept, fillings, strict=True)
        ]
        return cls(frozen.pickled, frozen.buffers, kept)


class Default:
    """Stands for the parameter's own default object."""


class Inputs:
    """`keeper` gives the place where a parsed file is kept for the next time, if it may be."""

    __slots__ = ("_keeper", "_name", "_scratch", "_store", "_watch")

    def __init__(
        self, name: str, store: Store, watch: Watch, scratch: Scratch, keeper: Callable[[Source], Keeper | None]
    ) -> None:
        self._name = name
        self._store = store
        self._watch = watch
        self._scratch = scratch
        self._keeper = keeper

    def value_of(self, argument: Any, param: Param) -> Any:
        try:
            value = self._loaded(argument, param)
            if type(value) is Chunks and isinstance(argument, Source):
                return Chunks(self._explained(value, param))
            if param.kind is Kind.ANY and type(argument) is Stored and argument.kind == LAZY_FRAME:
                return value.lazy()
            if param.kind is Kind.TABLE and value is not None and not isinstance(argument, Source):
                return tables.convert(value, param.hint)
            return tables.concatenate(list(value)) if type(value) is Chunks and param.kind is not Kind.TABLE else value
        except (TargetError, UsageError) as error:
            raise UsageError(f"{self._name}.{param.name}: {error}") from error

    def _explained(self, chunks: Iterable[Any], param: Param) -> Generator[Any, None, None]:
        """A stream is read while the task runs, and what is wrong with it is still the input's fault."""
        try:
            yield from chunks
        except TargetError as error:
            raise UsageError(f"{self._name}.{param.name}: {error}") from error

    def _loaded(self, argument: Any, param: Param) -> Any:
        if type(argument) is Stored:
            if argument.codec == codecs.PLAIN:
                return argument.data
            return self._store.values.load(argument, lambda file: self._stored_file(file, param), mapped=True)
        if type(argument) is Filled:
            return snapshots.restore(
                argument.pickled,
                map(bytearray, argument.buffers),
                lambda n: self._loaded(argument.kept[n][1], param) if argument.kept[n][0] else argument.kept[n][1],
            )
        if isinstance(argument, Source):
            return self._source(argument)
        if isinstance(argument, Default):
            return param.default
        return argument.value if isinstance(argument, Opaque) else argument

    def _source(self, source: Source) -> Any:
        target = source.target
        if source.kind is not Kind.PATH:
            value = self._load(source)
            if source.kind is Kind.VALUE:  # a pickle may hold instances of the project's classes
                for module, qualname in snapshots.take(value).references:
                    self._watch.note(dependencies.CODE, f"{module}:{qualname}".rstrip(":"))
            return value
        if hints.is_subclass(source.hint, Target):
            return target
        if target.is_local:
            return convert.as_path(target.path, source.hint)
        copy = os.path.join(self._scratch.new_folder(), name_of_copy(target.path))
        target.copy_to(copy)
        return convert.as_path(copy, source.hint)

    def _load(self, source: Source) -> Any:
        lent = find_keeper.set(lambda: self._keeper(source))
        try:
            return convert.load(source)
        finally:
            find_keeper.reset(lent)

    def _stored_file(self, stored: Stored, param: Param) -> Any:
        path = self._store.values.copy_out(stored, self._scratch.new_folder())
        self._scratch.copies[path] = stored
        if param.kind is Kind.TABLE or param.kind is Kind.TEXT:
            return self._load(Source(Target([path], param.config), param.hint))
        return as_path(path, param)
