"""From files to one table, or to a stream of chunks: read, add the partitions, combine, select, convert."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import pandas as pd
import pyarrow as pa

from targets import formats, tables
from targets.errors import TargetError, explained
from targets.formats.csv import reader as delimited
from targets.formats.csv import shortcut
from targets.formats.files import File, Request
from targets.fs.paths import is_url
from targets.tables import combining, frames, partitions
from targets.tables.schema import loosely, schema_of
from targets.tables.selection import Selection
from targets.threads import in_order

_EMPTY = "it is empty. A table needs at least a header."


class Shaper:
    """Gives tables the schema, selection and type that were asked for."""

    def __init__(self, hint: Any, selection: Selection) -> None:
        self.hint = hint
        self.selection = selection
        self.wants_pandas = not tables.type_name(hint).startswith(("pyarrow", "polars"))
        self.schema = schema_of(hint)
        if self.schema:
            from targets.tables import typed_table as reader

            selection.check(field.name for field in self.schema.fields)
            self.typed = reader.Reader(self.schema, selection.needed)

    def of_value(self, value: Any) -> Any:
        if self.schema:
            return self.of_table(self.typed.whole(value))
        return self.of_table(value if self.selection.is_everything else frames.to_table(value))

    def of_table(self, table: Any) -> Any:
        """The last steps, for a table that already fits the schema."""
        if self.wants_pandas and isinstance(table, pa.Table) and frames.index_of(table.schema):
            table = frames.to_pandas(table)  # a frame keeps its index, whichever columns are chosen
        table = self.selection.apply(table)
        if not self.schema:
            return frames.to_type(table, self.hint)
        from targets.tables.typed_table import finish

        return finish(table, self.hint, self.schema)


class Load:
    def __init__(self, name: str, files: Sequence[File], hint: Any, selection: Selection) -> None:
        self._name = name
        with explained("read", name):
            self._shaper = Shaper(tables.chunk_type(hint) or hint, selection)
            self._schema = self._shaper.schema
            self._partitions = partitions.table_of([file.partition for file in files], as_text=bool(self._schema))
            kept = self._unpruned(len(files))
        self._files = [files[index] for index in kept]
        if len(kept) < len(files):
            self._partitions = self._partitions.take(kept)
        self._is_remote = is_url(files[0].name)
        needed = selection.needed
        if self._schema:
            fields = [field for field in self._schema.fields if needed is None or field.name in needed]
            headings = {loosely(name) for field in fields for name in (field.name, field.heading)}
            self._request = Request(lambda name: loosely(name) in headings)
        else:
            self._request = Request(None if needed is None else set(map(str, needed)).__contains__, selection.filters)

    def whole(self) -> Any:
        if self._schema:
            return self._whole_typed()
        if (clean := self._clean_frames()) is not None:
            with explained("read", self._name):
                return self._shaper.of_table(combining.combine(clean))
        others = [file for file in self._files if not file.format.separator]
        found = list(in_order(lambda file: list(self._values(file, self._request)), others, waits=self._is_remote))
        texts = [file for file in self._files if file.format.separator]
        with explained("read", self._name):
            values = [value for pieces in found for value in pieces]
            if not texts and not self._partitions.num_columns and self._shaper.selection.is_everything:
                is_native = all(isinstance(value, tables.class_of(self._shaper.hint)) for value in values)
                if is_native or (len(values) == 1 and not isinstance(values[0], pa.Table)):
                    return self._shaper.of_table(values[0] if len(values) == 1 else tables.concatenate(values))
            read = iter([[frames.to_table(value) for value in pieces] for pieces in found])
            known = {name for value in values if texts for name in combining.text_columns(frames.to_table(value))}
            parsed = iter(delimited.Reader(texts, self._request, known).read() if texts else ())
            table = combining.combine(
                [
                    partitions.attach(piece, self._partitions, index)
                    for index, file in enumerate(self._files)
                    for piece in ([next(parsed)] if file.format.separator else next(read))
                ]
            )
            if texts and not table.shape[1]:
                raise TargetError(_EMPTY)
            return self._shaper.of_table(table)

    def chunks(self) -> Iterator[Any]:
        """Reads everything twice: first to settle each column's type, so that every chunk has the same."""
        request = self._request._replace(streamed=True)
        start, empty = 0, []
        with explained("read", self._name):
            for table in self._typed_chunks(request) if self._schema else self._inferred_chunks(request):
                for piece in self._sized(table):
                    chunk = self._shaper.of_table(piece)
                    if isinstance(chunk, pd.DataFrame | pd.Series) and not frames.has_labels(chunk):
                        chunk.index = pd.RangeIndex(start, start + len(chunk))
                    if rows := len(piece) if tables.type_name(type(chunk)) == "polars.LazyFrame" else len(chunk):
                        start += rows
                        yield chunk
                    else:
                        empty = [chunk]
            yield from () if start else empty

    def _clean_frames(self) -> list[Any] | None:
        """Each file as a frame, if all are large and clean, and agree on which columns are text."""
        wants_all = self._request.wanted is None and self._shaper.wants_pandas
        if not (wants_all and all(file.format.separator and shortcut.applies(file) for file in self._files)):
            return None
        found = []
        kinds: dict[str, Any] = {}
        for index, file in enumerate(self._files):
            if (frame := shortcut.read(file)) is None:
                return None
            for name, dtype in frame.dtypes.items() if len(self._files) > 1 else ():
                if kinds.setdefault(name, dtype) != dtype:
                    return None
            found.append(partitions.attach(frame, self._partitions, index))
        return found

    def _sized(self, table: Any) -> Iterator[Any]:
        step = self._files[0].options.get("chunksize") or len(table) or 1
        for start in range(0, len(table) or 1, step):
            yield table.iloc[start : start + step] if isinstance(table, pd.DataFrame) else table.slice(start, step)

    def _inferred_chunks(self, request: Request) -> Iterator[Any]:
        specimens: dict[int, Any] = {}
        for index, file in enumerate(self._files):
            for value in () if file.format.separator else self._values(file, request):
                both = [specimens.get(index, pa.table({})), combining.specimen(frames.to_table(value))]
                specimens[index] = combining.specimen(combining.combine(both))
        texts = {index: file for index, file in enumerate(self._files) if file.format.separator}
        known = {name for table in specimens.values() for name in combining.text_columns(table)}
        reader = delimited.Reader(list(texts.values()), request, known)
        positions = {index: position for position, index in enumerate(texts)}
        specimens |= dict(zip(texts, reader.survey() if texts else (), strict=True))
        attached = [partitions.attach(specimens[index], self._partitions, index) for index in sorted(specimens)]
        sample = combining.specimen(combining.combine(attached))
        if texts and not sample.shape[1]:
            raise TargetError(_EMPTY)
        for index, file in enumerate(self._files):
            for value in reader.chunks(positions[index]) if index in texts else self._values(file, request):
                # Behind the specimen, a chunk gets the columns and dtypes that the whole table would have.
                piece = partitions.attach(frames.to_table(value), self._partitions, index)
                if index in texts and isinstance(piece, pd.DataFrame):
                    yield _like(piece, frames.to_pandas(sample), reader.converted(positions[index]))
                    continue
                both = combining.combine([sample, piece])
                if self._shaper.wants_pandas or isinstance(both, pd.DataFrame):
                    yield frames.to_pandas(both).iloc[len(sample) :]
                else:
                    yield both.slice(len(sample))

    def _typed_chunks(self, request: Request) -> Iterator[Any]:
        typed = self._shaper.typed
        for piece in (piece for index in range(len(self._files)) for piece in self._pieces(index, request)):
            with explained("read", piece.source):
                typed.survey(piece)
        for piece in (piece for index in range(len(self._files)) for piece in self._pieces(index, request)):
            with explained("read", piece.source):
                frame = typed.convert(piece)
            yield frame

    def _whole_typed(self) -> Any:
        indexes = range(len(self._files))
        found = in_order(lambda index: list(self._pieces(index, self._request)), indexes, waits=self._is_remote)
        pieces = [piece for some in found for piece in some]
        converted = self._shaper.typed.together(pieces)
        with explained("read", self._name):
            if all(piece.separator and not piece.table.shape[1] for piece in pieces):
                raise TargetError(_EMPTY)
            return self._shaper.of_table(combining.combine(converted))

    def _pieces(self, index: int, request: Request) -> Iterator[Any]:
        from targets.tables.typed_table import Piece

        file = self._files[index]
        values = self._values(file, request)
        for value, separator in (
            delimited.text_of(file, request) if file.format.separator else ((v, None) for v in values)
        ):
            with explained("read", file.name):
                table = frames.to_table(value)
                own = set(map(loosely, frames.names_of(table)))
                extra = self._partitions.select([n for n in self._partitions.column_names if loosely(n) not in own])
            yield Piece(partitions.attach(table, extra, index), file.name, file.options, separator)

    def _values(self, file: File, request: Request) -> Iterator[Any]:
        if file.format.scanner is None:
            value = file.read(self._shaper.hint)
            with explained("read", file.name):
                is_kept = tables.is_table(value) or tables.type_name(self._shaper.hint) == "numpy.ndarray"
                value = value if is_kept else frames.to_table(value)
            yield value
            return
        with file.reading() as stream:
            yield from formats.resolve(file.format.scanner)(stream, request, **file.options)

    def _unpruned(self, count: int) -> list[int]:
        """The files whose folders do not rule out the filters. One stays in any case, to give the columns."""
        selection, values = self._shaper.selection, self._partitions
        known = {}
        if selection.filters and self._schema:
            from targets.tables.typed_table import Reader

            with suppress(TargetError):
                names = list(self._schema.match(values.column_names))
                known = dict(Reader(self._schema, names).whole(values).items()) if names else {}
        elif selection.filters:
            known = {name: frames.to_series(values[name]) for name in values.column_names}
        if not known:
            return list(range(count))
        # A file outside such a folder may hold the column itself.
        is_outside = pd.DataFrame(known).isna().any(axis=1).to_numpy()
        return (selection.mask(known, unknown_matches=True) | is_outside).nonzero()[0].tolist() or [0]


def _like(piece: Any, sample: Any, decided: set[str]) -> Any:
    """A chunk that pandas' own options have shaped, with the whole table's dtypes in its other columns."""
    dtypes = {
        name: sample[str(name)].dtype for name in piece.columns if str(name) in sample and str(name) not in decided
    }
    return piece.astype({name: dtype for name, dtype in dtypes.items() if not hasattr(piece[name].dtype, "na_value")})
