"""Delimited files read as one table: the parts share one decision on each column's type."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import groupby
from typing import NamedTuple, TypeVar

import pyarrow as pa

from targets import limits
from targets.errors import TargetError, explained
from targets.formats import parsed
from targets.formats.base import File, Request
from targets.formats.csv.blocks import Scan
from targets.formats.csv.layout import Layout
from targets.formats.csv.options import Options
from targets.tables.frames import TEXT, Table
from targets.tables.parsing import inference
from targets.tables.parsing.inference import AS_TEXT, Decision, Evidence, Examined

R = TypeVar("R")
_Text = dict[str, pa.Array]  # a block's columns, as they are written
_Style = tuple[str, str]  # a format and a separator: files of one style write their numbers alike

_SMALL_CELLS = 20_000  # the blocks of smaller parts are examined together
_CELLS_A_BATCH = 500_000
_CHANGED = "it changed while it was being read. Try again once it is complete."


class _Source:
    """What is known of one file."""

    def __init__(self, file: File, layout: Layout, options: Options, request: Request) -> None:
        self.file = file
        self.options = options = Options({**options.given, "index_col": 0}) if layout.has_row_names else options
        self.layout = layout._replace(sample=())
        self.separator = layout.separator
        self.unnamed = layout.unnamed
        used = options.used(layout.labels)
        self.labels = [layout.labels[index] for index in used]
        self.converted = set(map(str, options.converted(self.labels)))
        self.as_text = self.converted | layout.text
        positions = {str(label): index for label, index in zip(self.labels, used, strict=True)}
        index = set(map(str, options.index(self.labels)))
        names = set(request.among(list(positions))) | index if request.wanted else positions
        self.positions = {name: position for name, position in positions.items() if name in names}
        self._label_of = {str(label): label for label in self.labels}
        self.rows = 0

    @property
    def style(self) -> _Style:
        return self.file.format.name, self.separator

    def map(self, scan: Scan, work: Callable[[_Text], R], names: Collection[str] = ()) -> Iterator[R]:
        names = names or self.positions

        def prepared(columns: list[pa.Array]) -> R:
            text = dict(zip(names, columns, strict=True))
            if not self.options.notation.is_default:
                for name, column in text.items():
                    text[name] = inference.with_missing(column, self._label_of[name], self.options.notation)
            return work(text)

        return scan.map([self.positions[name] for name in names], prepared)

    def again(self, work: Callable[[_Text], R], names: Collection[str] = ()) -> Iterator[R]:
        with self.file.reading() as stream:
            scan = Scan(self.file, stream, Options(self.file.options))
            if scan.layout._replace(sample=()) != self.layout:
                raise TargetError(_CHANGED)
            yield from self.map(scan, work, names)

    def finish(self, table: pa.Table, mark: str = ".") -> Table:
        if not self.options.given:
            return table
        with explained("read", self.file.name):
            return self.options.finish(table, self.labels, mark)


class _Batch(NamedTuple):
    """Blocks that were examined: of one large file, or of several small ones, whose text is then kept."""

    sources: list[_Source]
    blocks: list[dict[str, Examined]]
    text: _Text | None = None


class CsvReader:
    """`text_columns` are known to be text from files of other formats."""

    def __init__(self, files: Sequence[File], request: Request, text_columns: Collection[str] = ()) -> None:
        self._files = files
        self._request = request
        self._text_columns = text_columns
        self._evidence: dict[_Style, dict[str, Evidence]] = defaultdict(dict)
        self._decisions: dict[_Style, dict[str, Decision]] = {}
        self._marks: dict[_Style, str] = {}
        self._sources: list[_Source] = []

    def read(self) -> list[Table]:
        """A table for each file."""
        batches = list(self._examined(keep=True))
        self._decide()
        return [table for batch in batches for table in self._tables(batch)]

    def survey(self) -> list[pa.Table]:
        """Decide the types without keeping any rows. Gives a sample of the types for each file."""
        for _ in self._examined(keep=False):
            pass
        self._decide()
        samples = []
        for source in self._sources:
            columns = {}
            for name, decision in self._kept(source).items():
                values = inference.type_sample(self._evidence[source.style].get(name, Evidence()), decision)
                columns[name] = pa.array(values, decision.type)
            samples.append(pa.table(columns))
        return samples

    def chunks(self, index: int) -> Iterator[Table]:
        """After `survey`: one file, a piece at a time."""
        source = self._sources[index]
        decisions = self._kept(source)

        def converted(text: _Text) -> pa.Table:
            notation = source.options.notation
            return pa.table({name: inference.convert(text[name], one, notation) for name, one in decisions.items()})

        def tables() -> Iterator[pa.Table]:
            return _gathered(source.again(converted, decisions))

        for table in parsed.pieces(source.file, ("chunks", repr(decisions)), tables, streamed=True):
            yield source.finish(table, self._marks[source.style])

    def converted(self, index: int) -> set[str]:
        """The columns of a file whose type an option decides."""
        return self._sources[index].converted

    def _examined(self, *, keep: bool) -> Iterator[_Batch]:
        """Without `keep`, only the evidence is kept of a block."""
        for _, alike in groupby(self._scans(keep), _likeness):
            for batch in _joined(alike):
                if batch.text is not None:
                    batch.blocks.append(self._examine(batch.sources[0], batch.text, keep))
                self._sources += batch.sources
                evidence = self._evidence[batch.sources[0].style]
                for block in batch.blocks:
                    for name, one in block.items():
                        evidence[name] = evidence[name] | one.evidence if name in evidence else one.evidence
                yield batch

    def _scans(self, keep: bool) -> Iterator[_Batch]:
        what = "examined", keep, self._request.label, sorted(map(str, self._text_columns)), len(self._files) > 1
        found = parsed.each(self._files, what, partial(self._parse, keep=keep))
        for file, (layout, rows, blocks, text) in zip(self._files, found, strict=True):
            source = _Source(file, layout, Options(file.options), self._request)
            source.rows = rows
            yield _Batch([source], blocks, text)

    def _parse(self, file: File, keep: bool) -> tuple[Layout, int, list[dict[str, Examined]], _Text | None]:
        """One file. A small one among several stays text, to be examined together with its neighbours."""

        def work(text: _Text) -> tuple[int, _Text | None, dict[str, Examined]]:
            rows = len(next(iter(text.values()), ()))
            if len(self._files) > 1 and rows * len(text) < _SMALL_CELLS:
                return rows, text, {}
            return rows, None, self._examine(source, text, keep)

        with _opened(file, self._request) as (source, scan):
            blocks = list(source.map(scan, work))
        count = sum(rows for rows, _, _ in blocks)
        if len(blocks) == 1 and (only := blocks[0][1]) is not None:
            return source.layout, count, [], only
        examined = [done if text is None else self._examine(source, text, keep) for _, text, done in blocks]
        return source.layout, count, examined, None

    def _examine(self, source: _Source, text: _Text, keep: bool) -> dict[str, Examined]:
        found = {
            name: Examined(Evidence({}), column)
            if name in source.as_text or name in self._text_columns
            else inference.examine(column, source.options.notation, source.separator)
            for name, column in text.items()
        }
        return found if keep else {name: one._replace(values=None) for name, one in found.items()}

    def _decide(self) -> None:
        kinds: dict[str, set[pa.DataType]] = defaultdict(set)
        for source in {source.style: source for source in reversed(self._sources)}.values():
            evidence = self._evidence[source.style]
            marks = {mark for one in evidence.values() if (mark := one.settled_mark)}
            marks = {"."} if "." in marks and source.separator == "," else marks
            self._marks[source.style] = "," if (marks or set(source.options.notation.marks)) == {","} else "."
            with explained("read", source.file.name):
                self._decisions[source.style] = decisions = {
                    name: inference.decide(name, one, marks, source.options.notation, source.separator)
                    for name, one in evidence.items()
                }
            for name, decision in decisions.items():
                if evidence[name].readings is not None:
                    kinds[name].add(decision.type)
        if len(self._decisions) > 1:
            self._reconcile(kinds)

    def _reconcile(self, kinds: dict[str, set[pa.DataType]]) -> None:
        """Across styles, a column that is text in one is text in all. `kinds` are the types that each column has."""
        for style, decisions in self._decisions.items():
            for name in decisions:
                if TEXT in kinds[name] or (pa.bool_() in kinds[name] and len(kinds[name]) > 1):
                    decisions[name] = AS_TEXT
                elif kinds[name] and self._evidence[style][name].readings is None:
                    decisions[name] = Decision(pa.null())

    def _kept(self, source: _Source) -> dict[str, Decision]:
        """A file's columns, less those with neither a name nor a value: a separator at the end of each line."""
        decisions = {name: self._decisions[source.style].get(name, Decision(pa.null())) for name in source.positions}
        return {name: one for name, one in decisions.items() if name not in source.unnamed or one.type != pa.null()}

    def _tables(self, batch: _Batch) -> Iterator[Table]:
        first = batch.sources[0]
        decisions = self._kept(first)
        columns: dict[str, list[pa.Array]] = {
            name: [block[name].under(one) for block in batch.blocks] for name, one in decisions.items()
        }
        batch.blocks.clear()
        if wrong := [name for name, pieces in columns.items() if any(piece is None for piece in pieces)]:

            def converted(text: _Text) -> _Text:
                return {name: inference.convert(text[name], decisions[name], first.options.notation) for name in wrong}

            def again() -> list[_Text]:
                return list(first.again(converted, wrong))

            what = "converted", repr([(name, decisions[name]) for name in wrong])
            blocks = [converted(batch.text)] if batch.text else parsed.once(first.file, what, again)
            columns |= {name: [block[name] for block in blocks] for name in wrong}
            if not batch.text and sum(map(len, columns[wrong[0]])) != first.rows:
                raise TargetError.about("read", first.file.name, _CHANGED)
        table = pa.table({name: pa.chunked_array(columns[name], one.type) for name, one in decisions.items()})
        start = 0
        for source in batch.sources:
            yield source.finish(table.slice(start, source.rows), self._marks[source.style])
            start += source.rows


@contextmanager
def _opened(file: File, request: Request) -> Iterator[tuple[_Source, Scan]]:
    with file.reading() as stream:
        options = Options(file.options)
        scan = Scan(file, stream, options)
        yield _Source(file, scan.layout, options, request), scan


def text_of(file: File, request: Request) -> Iterator[tuple[Table, str]]:
    """A file's columns as they are written, and its separator."""
    with _opened(file, request) as (source, scan):
        blocks = source.map(scan, pa.table)
        tables = _gathered(blocks) if request.streamed else [pa.concat_tables([*blocks] or [pa.table({})])]
        for table in tables:
            yield source.finish(table), source.separator


def _gathered(tables: Iterator[pa.Table]) -> Iterator[pa.Table]:
    held: list[pa.Table] = []
    for table in tables:
        held.append(table)
        cells, size = sum(map(len, held)) * table.num_columns, sum(one.nbytes for one in held)
        if cells >= limits.BLOCK_BYTES // 4 or size > 8 * limits.BLOCK_BYTES:
            yield pa.concat_tables(held)
            held = []
    if held:
        yield pa.concat_tables(held)


def _likeness(batch: _Batch) -> tuple[object, ...]:
    [source] = batch.sources
    return batch.text is None, source.style, list(source.positions), source.as_text


def _joined(batches: Iterator[_Batch]) -> Iterator[_Batch]:
    """Like files that are still text, several at a time. The others come as they are."""
    sources: list[_Source] = []
    texts: list[_Text] = []
    cells = 0
    for batch in batches:
        if batch.text is None:
            yield batch
            continue
        [source] = batch.sources
        sources.append(source)
        texts.append(batch.text)
        cells += source.rows * len(source.positions)
        if cells >= _CELLS_A_BATCH:
            yield _Batch(sources, [], _end_to_end(texts))
            sources, texts, cells = [], [], 0
    if sources:
        yield _Batch(sources, [], _end_to_end(texts))


def _end_to_end(texts: list[_Text]) -> _Text:
    return {name: pa.concat_arrays([text[name] for text in texts]) for name in texts[0]}
