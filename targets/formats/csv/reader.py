"""Delimited files read as one table: the parts share one decision on each column's type."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby
from typing import Any, NamedTuple

import pyarrow as pa

from targets.errors import TargetError, explained
from targets.formats.csv.blocks import Scan
from targets.formats.csv.options import Options
from targets.formats.files import File, Request
from targets.fs.paths import is_url
from targets.tables.frames import TEXT
from targets.tables.parsing import inference
from targets.tables.parsing.inference import AS_TEXT, Decision, Evidence, Examined
from targets.threads import in_order

_SMALL_CELLS = 20_000  # the blocks of smaller parts are examined together
_CELLS_A_BATCH = 500_000
_CELLS_A_CHUNK = 1_000_000
_CHANGED = "it changed while it was being read. Try again once it is complete."


class Sheet:
    """What is known of one file."""

    def __init__(self, file: File, scan: Scan, options: Options, request: Request) -> None:
        self.file = file
        self.options = options
        self._layout = scan.layout
        self.separator = scan.layout.separator
        self.unnamed = scan.layout.unnamed
        used = options.used(scan.layout.labels)
        self.labels = [scan.layout.labels[index] for index in used]
        self.converted = set(map(str, options.converted(self.labels)))
        self.as_text = self.converted | scan.layout.text
        positions = {str(label): index for label, index in zip(self.labels, used, strict=True)}
        index = set(map(str, options.index(self.labels)))
        names = set(request.among(list(positions))) | index if request.wanted else positions
        self.positions = {name: position for name, position in positions.items() if name in names}
        self._label_of = {str(label): label for label in self.labels}
        self.rows = 0

    @property
    def habit(self) -> tuple[str, str]:
        """Files of one habit write their numbers alike."""
        return self.file.format.name, self.separator

    def map(self, scan: Scan, work: Callable[[dict[str, Any]], Any], names: Collection[str] = ()) -> Iterator[Any]:
        names = names or self.positions

        def prepared(columns: list[Any]) -> Any:
            text = dict(zip(names, columns, strict=True))
            if self.options.given:
                text = {
                    name: inference.with_gaps(one, self._label_of[name], self.options) for name, one in text.items()
                }
            return work(text)

        return scan.map([self.positions[name] for name in names], prepared)

    def again(self, work: Callable[[dict[str, Any]], Any], names: Collection[str] = ()) -> Iterator[Any]:
        with self.file.reading() as stream:
            scan = Scan(self.file, stream, self.options)
            if scan.layout != self._layout:
                raise TargetError(_CHANGED)
            yield from self.map(scan, work, names)

    def finish(self, table: Any, mark: str = ".") -> Any:
        if not self.options.given:
            return table
        with explained("read", self.file.name):
            return self.options.finish(table, self.labels, mark)


class Run(NamedTuple):
    """Blocks that were examined: of one large file, or of several small ones, whose text is then kept."""

    sheets: list[Sheet]
    blocks: list[dict[str, Examined]]
    text: dict[str, Any] | None = None


class Reader:
    def __init__(self, files: Sequence[File], request: Request, text_columns: Collection[str] = ()) -> None:
        self._files = files
        self._request = request
        self._text_columns = text_columns
        self._evidence: dict[tuple[str, str], dict[str, Evidence]] = defaultdict(dict)
        self._decisions: dict[tuple[str, str], dict[str, Decision]] = {}
        self._marks: dict[tuple[str, str], str] = {}
        self._sheets: list[Sheet] = []

    def read(self) -> list[Any]:
        """A table for each file."""
        runs = list(self._examined(keep=True))
        self._decide()
        return [table for run in runs for table in self._tables(run)]

    def survey(self) -> list[Any]:
        """Decide the types without keeping any rows. Gives a specimen table for each file."""
        for _ in self._examined(keep=False):
            pass
        self._decide()
        specimens = []
        for sheet in self._sheets:
            columns = {}
            for name, decision in self._kept(sheet).items():
                values = inference.specimen(self._evidence[sheet.habit].get(name, Evidence()), decision)
                columns[name] = pa.array(values, decision.type)
            specimens.append(pa.table(columns))
        return specimens

    def chunks(self, index: int) -> Iterator[Any]:
        """After `survey`: one file, a piece at a time."""
        sheet = self._sheets[index]
        decisions = self._kept(sheet)

        def converted(text: dict[str, Any]) -> Any:
            return pa.table(
                {name: inference.convert(text[name], one, sheet.options) for name, one in decisions.items()}
            )

        for table in _gathered(sheet.again(converted, decisions)):
            yield sheet.finish(table, self._marks[sheet.habit])

    def converted(self, index: int) -> set[str]:
        """The columns of a file whose type an option decides."""
        return self._sheets[index].converted

    def _examined(self, *, keep: bool) -> Iterator[Run]:
        def examine(sheet: Sheet, text: dict[str, Any]) -> dict[str, Examined]:
            found = {
                name: Examined(Evidence({}), column)
                if name in sheet.as_text or name in self._text_columns
                else inference.examine(column, sheet.options, sheet.separator)
                for name, column in text.items()
            }
            return found if keep else {name: one._replace(values=None) for name, one in found.items()}

        def scanned(file: File) -> tuple[Sheet, list[Any], bool]:
            with opened(file, self._request) as (sheet, scan):

                def work(text: dict[str, Any]) -> tuple[int, Any, Any]:
                    rows = len(next(iter(text.values()), ()))
                    is_small = len(self._files) > 1 and rows * len(text) < _SMALL_CELLS
                    return rows, text if is_small else None, None if is_small else examine(sheet, text)

                blocks = list(sheet.map(scan, work))
            sheet.rows = sum(rows for rows, _, _ in blocks)
            if len(blocks) == 1 and blocks[0][1] is not None:
                return sheet, [blocks[0][1]], True
            return sheet, [examine(sheet, text) if done is None else done for _, text, done in blocks], False

        results = in_order(scanned, self._files, waits=is_url(self._files[0].name))
        groups = groupby(results, lambda one: (one[2], one[0].habit, [*one[0].positions], one[0].as_text))
        for (is_small, *_), alike in groups:
            for batch in _batched(alike, is_small):
                sheets = [sheet for sheet, _, _ in batch]
                run = Run(sheets, batch[0][1])
                if is_small:
                    text = {name: pa.concat_arrays([one[1][0][name] for one in batch]) for name in sheets[0].positions}
                    run = Run(sheets, [examine(sheets[0], text)], text)
                self._sheets += sheets
                evidence = self._evidence[sheets[0].habit]
                for block in run.blocks:
                    for name, one in block.items():
                        evidence[name] = evidence[name] | one.evidence if name in evidence else one.evidence
                yield run

    def _decide(self) -> None:
        kinds: dict[str, set[Any]] = defaultdict(set)
        for sheet in {sheet.habit: sheet for sheet in reversed(self._sheets)}.values():
            evidence = self._evidence[sheet.habit]
            marks = {mark for one in evidence.values() if (mark := one.settled_mark)}
            marks = {"."} if "." in marks and sheet.separator == "," else marks
            self._marks[sheet.habit] = "," if marks == {","} or (not marks and sheet.options.marks == (",",)) else "."
            with explained("read", sheet.file.name):
                self._decisions[sheet.habit] = decisions = {
                    name: inference.decide(name, one, marks, sheet.options, sheet.separator)
                    for name, one in evidence.items()
                }
            for name, decision in decisions.items():
                if evidence[name].readings is not None:
                    kinds[name].add(decision.type)
        for habit, decisions in self._decisions.items() if len(self._decisions) > 1 else ():
            for name in decisions:
                if TEXT in kinds[name] or (pa.bool_() in kinds[name] and len(kinds[name]) > 1):
                    decisions[name] = AS_TEXT
                elif kinds[name] and self._evidence[habit][name].readings is None:
                    decisions[name] = Decision(pa.null())

    def _kept(self, sheet: Sheet) -> dict[str, Decision]:
        """A file's columns, less those with neither a name nor a value: a separator at the end of each line."""
        decisions = {name: self._decisions[sheet.habit].get(name, Decision(pa.null())) for name in sheet.positions}
        return {name: one for name, one in decisions.items() if name not in sheet.unnamed or one.type != pa.null()}

    def _tables(self, run: Run) -> Iterator[Any]:
        first = run.sheets[0]
        decisions = self._kept(first)
        columns = {name: [block[name].under(one) for block in run.blocks] for name, one in decisions.items()}
        run.blocks.clear()
        if wrong := [name for name, pieces in columns.items() if any(piece is None for piece in pieces)]:

            def converted(text: dict[str, Any]) -> dict[str, Any]:
                return {name: inference.convert(text[name], decisions[name], first.options) for name in wrong}

            blocks = [converted(run.text)] if run.text else list(first.again(converted, wrong))
            columns |= {name: [block[name] for block in blocks] for name in wrong}
            if not run.text and sum(map(len, columns[wrong[0]])) != first.rows:
                raise TargetError(f"cannot read {first.file.name}: {_CHANGED}")
        table = pa.table({name: pa.chunked_array(columns[name], one.type) for name, one in decisions.items()})
        start = 0
        for sheet in run.sheets:
            yield sheet.finish(table.slice(start, sheet.rows), self._marks[sheet.habit])
            start += sheet.rows


@contextmanager
def opened(file: File, request: Request) -> Iterator[tuple[Sheet, Scan]]:
    with file.reading() as stream:
        options = Options(file.options)
        scan = Scan(file, stream, options)
        yield Sheet(file, scan, options, request), scan


def text_of(file: File, request: Request) -> Iterator[tuple[Any, str]]:
    """A file's columns as they are written, and its separator."""
    with opened(file, request) as (sheet, scan):
        blocks = sheet.map(scan, pa.table)
        for table in _gathered(blocks) if request.streamed else [pa.concat_tables([*blocks] or [pa.table({})])]:
            yield sheet.finish(table), sheet.separator


def _gathered(tables: Iterator[Any]) -> Iterator[Any]:
    batch: list[Any] = []
    for table in tables:
        batch.append(table)
        if sum(map(len, batch)) * table.num_columns >= _CELLS_A_CHUNK or sum(one.nbytes for one in batch) > 1 << 25:
            yield pa.concat_tables(batch)
            batch = []
    if batch:
        yield pa.concat_tables(batch)


def _batched(results: Iterator[Any], is_small: bool) -> Iterator[list[Any]]:
    batch, cells = [], 0
    for result in results:
        batch.append(result)
        cells += result[0].rows * len(result[0].positions)
        if not is_small or cells >= _CELLS_A_BATCH:
            yield batch
            batch, cells = [], 0
    if batch:
        yield batch
