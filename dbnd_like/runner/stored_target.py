"""A stored value behind the interface of a Target."""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import cached_property
from typing import Any

from dbnd_like.params.convert import as_path
from dbnd_like.store import stored as codecs
from dbnd_like.store.stored import Stored
from dbnd_like.store.values import Values
from targets import Chunks, Target, TargetError, tables
from targets.slices import WHOLE, Slice
from targets.target_config import TargetConfig


def whole(stored: Stored, values: Values, export_of: Callable[[Stored], Target | None] = lambda _: None) -> Any:
    """A value for the caller to keep. A file that a task wrote comes as the path of its export."""

    def place(file: Stored) -> Any:
        export = export_of(file)
        return values.load(file) if export is None else as_path(export.path, os.PathLike) if export.is_local else export

    return values.load(stored, place)


class StoredTarget(Target):
    """`load` gives the exact value. `path` is its export, or else a copy that is written when first asked for."""

    def __init__(self, stored: Stored, values: Values, export: Target | None = None) -> None:
        self._stored = stored
        self._values = values
        self._export = export
        self.config = export.config if export else TargetConfig()

    @cached_property
    def paths(self) -> tuple[str, ...]:  # type: ignore[override]
        if self._export:
            return self._export.paths
        value = whole(self._stored, self._values)
        if self._stored.codec in (codecs.FILE, codecs.FOLDER):
            return (str(value),)
        is_table = tables.is_table(value) or isinstance(value, Chunks)
        ending = "csv" if is_table else "txt" if isinstance(value, str | int | float) else "pickle"
        view = Target([f"{self._values.blobs.folder}/views/{self._stored.digest}.{ending}"])
        view.dump(value)
        return view.paths

    def exists(self) -> bool:
        return (
            self._export.exists()
            if self._export
            else all(os.path.exists(self._values.blobs.fetched(one)) for one in self._stored.blobs())
        )

    def load(self, hint: object = None, **selection: Any) -> Any:
        if self._stored.codec in (codecs.FILE, codecs.FOLDER):
            return Target([str(self._values.load(self._stored))], self.config).load(hint, **selection)
        value = whole(self._stored, self._values)
        return tables.convert(value, hint, **selection) if tables.is_table_type(hint) else value

    def dump(self, value: Any, *, slice: Slice = WHOLE) -> None:
        raise TargetError("a run's output cannot be changed. Write to target(path) instead.")

    def write(self, content: str | bytes) -> None:
        self.dump(content)

    def __repr__(self) -> str:
        return f"<output {self._stored.shown or self._stored.data!r}>"
