"""From files to one table, or to a stream of chunks: read, add the partitions, combine, select, convert."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

import pandas as pd
import pyarrow as pa

from targets import tables
from targets.errors import TargetError, explained
from targets.formats import footers, parsed
from targets.formats.base import File, Request, find_keeper, resolve
from targets.formats.builtin import FORMATS
from targets.formats.csv import fast_path
from targets.formats.csv.reader import CsvReader, text_of
from targets.fs.paths import is_url
from targets.tables import combining, frames, partitions
from targets.tables.frames import Table
from targets.tables.schema import loose_name
from targets.tables.selection import Selection
from targets.tables.shaping import Shaper
from targets.threads import in_order

if TYPE_CHECKING:
    from targets.tables.typed_table import Piece, SchemaConverter

_EMPTY = "it is empty. A table needs at least a header."


class TableLoad:
    """With a schema, the files give their values as written, and the schema types them. Without, each format's reader
    does; that of delimited text takes all its files at once, as their values decide a column's type together."""

    def __init__(self, name: str, files: Sequence[File], hint: object, selection: Selection) -> None:
        self._name = name
        with explained("read", name):
            from_cells = all(file.format.separator or file.format.name == "excel" for file in files)
            self._shaper = Shaper(tables.chunk_type(hint) or hint, selection, from_cells)
            self._typed = typed = self._shaper.typed
            self._partitions = partitions.table_of([file.partition for file in files], as_text=bool(typed))
            kept = self._unpruned(len(files))
        if (find := find_keeper.get()) and (keeper := find()):
            files = [file._replace(keeper=keeper, is_alone=len(files) == 1) for file in files]
        footers.check_alike(files)  # of all files, so that a filter does not change which rows are skipped
        self._files = [footers.with_own_count(files[index]) for index in kept]
        if len(kept) < len(files):
            self._partitions = self._partitions.take(kept)
        self._is_remote = is_url(files[0].name)
        if typed:
            headings = {loose_name(name) for field in typed.fields for name in (field.name, field.heading)}
            self._request = Request(lambda name: loose_name(name) in headings, label=("loosely", sorted(headings)))
        elif selection.needed is None:
            self._request = Request(filters=selection.filters)
        else:
            names = set(map(str, selection.needed))
            self._request = Request(names.__contains__, selection.filters, label=("exactly", sorted(names)))
        self._request = self._request._replace(wants_pandas=self._shaper.wants_pandas)

    def whole(self) -> Any:
        if self._typed:
            return self._whole_typed(self._typed)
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
                is_native = is_native and (len(values) < 2 or not isinstance(values[0], pa.Table))
                if is_native or (len(values) == 1 and not isinstance(values[0], pa.Table)):
                    return self._shaper.of_table(values[0] if len(values) == 1 else tables.concatenate(values))
            read = [[frames.to_table(value) for value in pieces] for pieces in found]
            delimited = []
            if texts:
                known = {name for pieces in read for piece in pieces for name in combining.text_columns(piece)}
                delimited = [[table] for table in CsvReader(texts, self._request, known).read()]
            of_texts, of_others = iter(delimited), iter(read)
            named = [
                (partitions.attach(piece, self._partitions, index), file.name)
                for index, file in enumerate(self._files)
                for piece in next(of_texts if file.format.separator else of_others)
            ]
            table = combining.combine([piece for piece, _ in named], [name for _, name in named])
            if texts and not table.shape[1]:
                raise TargetError(_EMPTY)
            return self._shaper.of_table(table)

    def chunks(self) -> Iterator[Any]:
        """Reads everything twice: first to settle each column's type, so that every chunk has the same."""
        request = self._request._replace(streamed=True)
        start, empty = 0, []
        with explained("read", self._name):
            read = self._typed_chunks(self._typed, request) if self._typed else self._inferred_chunks(request)
            for table in read:
                for piece in self._sized(table):
                    chunk = self._shaper.of_table(piece)
                    if isinstance(chunk, pd.DataFrame | pd.Series) and not frames.has_labels(chunk):
                        chunk.index = pd.RangeIndex(start, start + len(chunk))
                    if rows := len(piece) if tables.type_name(type(chunk)) == "polars.LazyFrame" else len(chunk):
                        start += rows
                        yield chunk
                    else:
                        empty = [chunk]
            if not start:
                yield from empty

    def _clean_frames(self) -> list[Table] | None:
        """Each file as a frame, if all are large and clean, and agree on which columns are text."""
        wants_all = self._request.wanted is None and self._shaper.wants_pandas
        if not (wants_all and all(file.format.separator and fast_path.applies(file) for file in self._files)):
            return None
        if len(self._files) > 1 and not all(file.is_plain for file in self._files):
            return None  # the general reader decompresses several at once
        found = []
        kinds: dict[object, object] = {}
        for index, file in enumerate(self._files):
            if (frame := parsed.once(file, "clean", partial(fast_path.read, file))) is None:
                return None
            if len(self._files) > 1 and any(kinds.setdefault(name, one) != one for name, one in frame.dtypes.items()):
                return None
            found.append(partitions.attach(frame, self._partitions, index))
        return found

    def _sized(self, table: Table) -> Iterator[Table]:
        step = self._files[0].options.get("chunksize") or len(table) or 1
        for start in range(0, len(table) or 1, step):
            yield table.iloc[start : start + step] if isinstance(table, pd.DataFrame) else table.slice(start, step)

    def _inferred_chunks(self, request: Request) -> Iterator[Table]:
        samples: dict[int, Table] = {}
        for index, file in enumerate(self._files):
            if file.format.separator:
                continue
            for value in self._values(file, request):
                so_far = [samples.get(index, pa.table({})), combining.type_sample(frames.to_table(value))]
                samples[index] = combining.type_sample(combining.combine(so_far))
        texts = {index: file for index, file in enumerate(self._files) if file.format.separator}
        known = {name for table in samples.values() for name in combining.text_columns(table)}
        reader = CsvReader(list(texts.values()), request, known)
        positions = {index: position for position, index in enumerate(texts)}
        if texts:
            samples |= dict(zip(texts, reader.survey(), strict=True))
        attached = [partitions.attach(samples[index], self._partitions, index) for index in sorted(samples)]
        sample = combining.type_sample(combining.combine(attached, [self._files[n].name for n in sorted(samples)]))
        if texts and not sample.shape[1]:
            raise TargetError(_EMPTY)
        for index, file in enumerate(self._files):
            values = reader.chunks(positions[index]) if index in texts else self._values(file, request)
            for value in values:
                # Behind the sample, a chunk gets the columns and dtypes that the whole table would have.
                piece = partitions.attach(frames.to_table(value), self._partitions, index)
                if index in texts and isinstance(piece, pd.DataFrame):
                    yield _like(piece, frames.to_pandas(sample), reader.converted(positions[index]))
                    continue
                both = combining.combine([sample, piece])
                if self._shaper.wants_pandas or isinstance(both, pd.DataFrame):
                    yield frames.to_pandas(both).iloc[len(sample) :]
                else:
                    yield both.slice(len(sample))

    def _typed_chunks(self, typed: SchemaConverter, request: Request) -> Iterator[Table]:
        for piece in (piece for index in range(len(self._files)) for piece in self._pieces(index, request)):
            with explained("read", piece.source):
                typed.survey(piece)
        for piece in (piece for index in range(len(self._files)) for piece in self._pieces(index, request)):
            with explained("read", piece.source):
                frame = typed.convert(piece)
            yield frame

    def _whole_typed(self, typed: SchemaConverter) -> Any:
        indexes = range(len(self._files))
        found = in_order(lambda index: list(self._pieces(index, self._request)), indexes, waits=self._is_remote)
        pieces = [piece for some in found for piece in some]
        converted = typed.together(pieces)
        with explained("read", self._name):
            if all(piece.separator and not piece.table.shape[1] for piece in pieces):
                raise TargetError(_EMPTY)
            return self._shaper.of_table(combining.combine(converted))

    def _pieces(self, index: int, request: Request) -> Iterator[Piece]:
        from targets.tables.typed_table import Piece

        file = self._files[index]
        values: Iterator[tuple[object, str | None]] = ((value, None) for value in self._values(file, request))
        if file.format.separator:
            what = "text", request.label, request.streamed
            values = parsed.pieces(file, what, partial(text_of, file, request), streamed=request.streamed)
        for value, separator in values:
            with explained("read", file.name):
                table = frames.to_table(value)
                own = set(map(loose_name, frames.names_of(table)))
                extra = self._partitions.select([n for n in self._partitions.column_names if loose_name(n) not in own])
            yield Piece(partitions.attach(table, extra, index), file.name, file.options, separator)

    def _values(self, file: File, request: Request) -> Iterator[Any]:
        if file.format.scanner is None:
            # Our own readers ask only whether the hint is a table's. A user's may look at all of it.
            hint = self._shaper.hint
            what: object = tables.type_name(hint) == "numpy.ndarray" if file.format in FORMATS else hint
            yield parsed.once(file, what, partial(self._value, file))
            return
        if file.part and not file.format.is_binary:  # filters save it no work, so one parse serves for all of them
            request = request._replace(filters=())
        what = "scanned", request.label, request.filters, request.streamed
        yield from parsed.pieces(file, what, partial(_scanned, file, request), streamed=request.streamed)

    def _value(self, file: File) -> Any:
        value = file.read(self._shaper.hint)
        with explained("read", file.name):
            is_kept = tables.is_table(value) or tables.type_name(self._shaper.hint) == "numpy.ndarray"
            return value if is_kept else frames.to_table(value)

    def _unpruned(self, count: int) -> list[int]:
        """The files whose folders do not rule out the filters. One stays in any case, to give the columns."""
        selection, values = self._shaper.selection, self._partitions
        known: dict[Any, pd.Series] = {}
        if selection.filters and self._typed:
            from targets.tables.typed_table import SchemaConverter

            with suppress(TargetError):
                names = list(self._typed.schema.match(values.column_names))
                known = dict(SchemaConverter(self._typed.schema, names).whole(values).items()) if names else {}
        elif selection.filters:
            known = {name: frames.to_series(values[name]) for name in values.column_names}
        if not known:
            return list(range(count))
        # A file outside such a folder may hold the column itself.
        is_outside = pd.DataFrame(known).isna().any(axis=1).to_numpy()
        return (selection.mask(known, unknown_matches=True) | is_outside).nonzero()[0].tolist() or [0]


def _scanned(file: File, request: Request) -> Iterator[Table]:
    assert file.format.scanner
    with file.reading() as stream:
        yield from resolve(file.format.scanner)(stream, request, **file.options)


def _like(piece: pd.DataFrame, sample: pd.DataFrame, decided: set[str]) -> pd.DataFrame:
    """A chunk that pandas' own options have shaped, with the whole table's dtypes in its other columns."""
    dtypes = {
        name: sample[str(name)].dtype for name in piece.columns if str(name) in sample and str(name) not in decided
    }
    return piece.astype({name: dtype for name, dtype in dtypes.items() if not hasattr(piece[name].dtype, "na_value")})
