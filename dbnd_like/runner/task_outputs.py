"""From what a task's function gave or wrote to stored values, checked against its hints."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from dbnd_like.analysis.effects import Unsound
from dbnd_like.errors import DbndError
from dbnd_like.fingerprint.snapshots import HAS_GENERATOR
from dbnd_like.fingerprint.values import Unhashable, home_of_generator, text_digest
from dbnd_like.graph.description import describe
from dbnd_like.observe import dependencies
from dbnd_like.observe.watch import Watch
from dbnd_like.params import hints
from dbnd_like.params.hints import Kind
from dbnd_like.params.signature import Param, Signature
from dbnd_like.runner.scratch import Scratch
from dbnd_like.store import stored as codecs
from dbnd_like.store.local import Store
from dbnd_like.store.screening import Screen
from dbnd_like.store.stored import Stored
from dbnd_like.surroundings import generators
from targets import TargetError, tables
from targets.types import Chunks


class Outputs:
    """`screen` finds the secrets in an output. `stepped` goes through an iterator as part of the task."""

    __slots__ = (
        "_last_generators", "_lazy_reads", "_name", "_root", "_scratch", "_screen", "_signature", "_stepped", "_store",
        "_warnings", "_watch",
    )  # fmt: skip

    def __init__(
        self,
        name: str,
        signature: Signature,
        root: str,
        store: Store,
        watch: Watch,
        scratch: Scratch,
        warnings: list[str],
        screen: Callable[[Param], Screen],
        stepped: Callable[[Iterable[object]], Iterable[object]],
    ) -> None:
        self._name = name
        self._signature = signature
        self._root = root
        self._store = store
        self._watch = watch
        self._scratch = scratch
        self._warnings = warnings
        self._screen = screen
        self._stepped = stepped
        self._last_generators: Sequence[object] = ()  # in the last item
        self._lazy_reads: Sequence[str] = ()  # the states of the files that the last result names

    def path_for(self, param: Param, file: str) -> str:
        path = os.path.join(self._scratch.new_folder(), file)
        if param.is_folder:
            os.mkdir(path)
        return path

    def save_written(self, name: str, path: str) -> Stored:
        if beside := sorted(set(os.listdir(os.path.dirname(path))) - {os.path.basename(path)}):
            raise DbndError(
                f"{self._name} wrote {', '.join(beside)} beside its output {name!r}, where nothing is kept. "
                f"Give the output a path with that extension, or declare {name}=output.folder[Path] for several files."
            )
        if not os.path.exists(path):
            raise DbndError(f"{self._name} did not write its output {name!r}. Write to the path that it is given.")
        screen = self._screen(self._signature.places[name])
        stored = self._scratch.copies[path] = self._store.values.save_written(path, os.path.basename(path), screen)
        return stored

    def save_results(self, result: Any) -> list[Stored]:
        params = self._signature.results
        if len(params) == 1:
            return [self._save(result, params[0])]
        if not isinstance(result, tuple | list) or len(result) != len(params):
            raise DbndError(
                f"{self._name} declares {len(params)} outputs ({', '.join(param.name for param in params)}), "
                f"and gave {describe(result)}. Return a tuple of {len(params)}."
            )
        return [self._save(value, param) for value, param in zip(result, params, strict=True)]

    def save_item(self, item: Any) -> list[Stored]:
        outputs = self.save_results(item)
        if any(HAS_GENERATOR in one.references for one in outputs):
            found = [one for one in generators.held_by(item) if not home_of_generator(one)]
            if any(one in self._last_generators for one in found):
                raise DbndError(
                    f"{self._name} yields one random generator in several items. Each would get a copy, and draw the "
                    "same numbers. Yield a seed, or a new generator such as `rng.spawn(1)[0]`."
                )
            self._last_generators = found
        return outputs

    def save_chunks(self, chunks: Any, param: Param) -> Stored:
        pieces = self._stepped([chunks] if tables.is_table(chunks) else chunks)
        return Stored.of_parts(codecs.CHUNKS, [self._keep(self._checked(piece, param), param) for piece in pieces])

    def _save(self, value: Any, param: Param) -> Stored:
        if self._scratch.copies and isinstance(value, str | os.PathLike) and os.fspath(value) in self._scratch.copies:
            return self._scratch.copies[os.fspath(value)]
        if hasattr(type(value), "__next__") and type(value).__module__ in ("builtins", "itertools", Chunks.__module__):
            value = list(self._stepped(value))  # an iterator can be read only once
        if not hints.fits(value, param.declared):
            name = type(value).__name__ if value is not None else "None"
            hint = hints.describe(param.declared)
            warning = f"{self._name} gave {name}, and its hint says {hint}; it is kept as it is."
            if warning not in self._warnings:
                self._warnings.append(warning)
        elif param.kind is Kind.TABLE and value is not None:
            self._checked(value, param)
        return self._keep(value, param)

    def _checked(self, table: Any, param: Param) -> Any:
        try:
            tables.check_result(table, param.hint)
        except TargetError as error:
            raise DbndError(f"{self._name}.{param.name}: {error}") from error
        return table

    def _keep(self, value: Any, param: Param) -> Stored:
        try:
            stored = self._store.values.save(value, self._notice, self._screen(param))
        except Unhashable as error:
            self._warnings.append(
                f"the {param.name} of {self._name} cannot be stored ({error}), so the task always runs."
            )
            self._watch.effects.insert(0, Unsound("its result cannot be stored"))
            return Stored(os.urandom(16).hex(), codecs.LIVE, value, shown=describe(value))
        if self._lazy_reads and stored.codec != codecs.PLAIN:  # whoever takes it may read them through it, unseen
            stored = stored._replace(digest=text_digest(" ".join([stored.digest, *self._lazy_reads])))
        return stored

    def _notice(self, pickled: bytes) -> None:
        self._lazy_reads = self._watch.states_of_files_in(pickled)
        if self._scratch.folder and os.fsencode(os.path.basename(self._scratch.folder)) in pickled:
            raise DbndError(
                f"{self._name} returns the path of a private copy, which is gone when it ends. Take an output "
                "from its node instead, as in node.NAME, or return the file's name or content."
            )
        if self._watch.checkpoint:
            self._watch.checkpoint.notice(pickled)
        if os.fsencode(self._root) in pickled:
            self._watch.note(dependencies.ROOT)
