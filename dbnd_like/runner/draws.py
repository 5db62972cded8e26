"""Seeded random generators that tasks share, as globals, constants or arguments.

Such a generator is one stream, which each task takes up where the last left it, as in a plain script. The run keeps its
states, and lends one to each job. A record says where its job found the stream and where it left it: it stands in only
at the same place, and then moves the stream on as the job did.

Jobs that are sure to draw take turns. Those that only may, as with scikit-learn, run side by side, and one that then
draws out of turn runs again. A global generator that nobody seeded is no stream: what is drawn from it is drawn once.
"""

from __future__ import annotations

import binascii
import heapq
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from xxhash import xxh3_128_hexdigest

from dbnd_like.analysis.pieces import CodePrint
from dbnd_like.graph.frozen import Frozen
from dbnd_like.graph.nodes import Call
from dbnd_like.runner.jobs import UNFINISHED, Job
from dbnd_like.runner.loans import Loan, Move
from dbnd_like.runner.schedule import Path, Schedule
from dbnd_like.runner.streams import Stream, Turn, Use
from dbnd_like.store.records import Record
from dbnd_like.surroundings import generators

if TYPE_CHECKING:
    from dbnd_like.runner.keys import Keyed

# What earlier runs of this process leave to later ones, for as long as nothing else touches the global generators.
_left: dict[str, tuple[bytes, bool]] = {}  # package -> its state, and whether it had been seeded outside the tasks
_taken: dict[tuple[str, str], str] = {}  # a job's key and name -> the variant of the record that it had


class Claim(NamedTuple):
    name: str
    argument: tuple[str, int] | None  # as in Loan
    stream: Stream
    use: Use
    turn: Turn

    @property
    def place(self) -> str:
        return _place(self.stream.before(self.turn))


class Draws:
    """`states` are those of the global generators as the run began; `schedule` gives that of the current pass."""

    def __init__(self, states: Mapping[str, bytes], schedule: Callable[[], Schedule], *, on_threads: bool) -> None:
        self.queues: dict[Stream, None] = {}  # the streams that jobs wait for
        self.has_epochs = False
        self._first_states = states
        self._schedule = schedule
        self._on_threads = on_threads  # there, a job that draws out of turn disturbs the others
        self._prints: Sequence[CodePrint] = ()
        self._streams: dict[Any, Stream] = {}
        self._seeded: dict[str, bool] = {}  # outside the tasks
        self._places: dict[Call, int] = {}
        self._turns: dict[tuple[Call, Path], Turn] = {}
        self._lines: dict[Call, deque[Path]] = {}  # the jobs of a call, in the order in which they became ready
        self._unfinished: dict[Call, Job] = {}  # of each call, the job that was last seen to keep it from being over
        self._drawers: set[Any] = set()  # the tasks that were found to draw
        self._queued = 0

    def survey(self, calls: Sequence[Call], prints: Mapping[Any, CodePrint]) -> None:
        self._prints = list(prints.values())
        for place, call in enumerate(calls):
            if not call.control:
                self._places[call] = place
                for stream, (_, _, use) in self._reached(call, [prints[call.definition]]).items():
                    stream.expect(place, call, use)

    def claims(self, job: Job, keyed: Keyed) -> list[Claim]:
        call = job.call
        if not (found := self._reached(call, keyed.prints)):
            return []
        if (call, job.path) not in self._turns:
            self._turns[call, job.path] = self._places[call], len(self._turns), 0
            self._lines.setdefault(call, deque()).append(job.path)
        turn = self._turns[call, job.path]
        has_drawn, runs_once = call.definition in self._drawers, self._on_threads or not is_repeatable(job, keyed)
        return [
            Claim(name, argument, stream, Use.SURE if has_drawn or (runs_once and use is Use.POSSIBLE) else use, turn)
            for stream, (name, argument, use) in found.items()
        ]

    def must_wait(self, job: Job, claims: Sequence[Claim]) -> bool:
        """If so, `next_in_turn` gives the job back when it may begin."""
        for _, _, stream, use, turn in claims:
            if self._is_early(job, stream, turn, use):
                self._queued += 1
                heapq.heappush(stream.waiting, (turn, self._queued, use, job))
                self.queues[stream] = None
                return True
        return False

    def next_in_turn(self) -> Job | None:
        for stream in self.queues:
            turn, _, use, job = stream.waiting[0]
            if not self._schedule().owns(job) or not self._is_early(job, stream, turn, use):
                heapq.heappop(stream.waiting)
                if not stream.waiting:
                    del self.queues[stream]
                return job
        return None

    def objection(self, record: Record, job: Job, claims: Sequence[Claim]) -> str:
        """Why a record cannot stand in here."""
        recorded = record.draws or {}
        for name, moved in recorded.items():
            if moved and moved[0] and not any(claim.name == name and claim.place for claim in claims):
                return f"{_title(name)} is no longer seeded"
        for claim in claims:
            name, _, stream, use, turn = claim
            if name not in recorded:
                if use is Use.SEEDS or (use and claim.place):
                    return f"{_title(name)} is now seeded"
            elif (moved := recorded[name]) and moved[0]:
                is_untouched = stream.goes_on and stream.before(turn) is stream.first
                if is_untouched and _taken.get((record.key, job.name)) == record.variant:
                    continue
                self._drawers.add(job.call.definition)
                if moved[0] != claim.place or self._is_early(job, stream, turn, Use.SURE):
                    return f"the seed of {_title(name)}, or what was drawn from it before, changed"
        return ""

    def replay(self, record: Record, job: Job, claims: Sequence[Claim]) -> None:
        """Leave the streams as the record's job did."""
        for claim in claims:
            if (moved := (record.draws or {}).get(claim.name)) and moved[0] in ("", claim.place):
                claim.stream.move(claim.turn, binascii.a2b_base64(moved[1]))
        self.note(record, job)

    def note(self, record: Record, job: Job) -> None:
        _taken[record.key, job.name] = record.variant

    def take_back(
        self, job: Job, claims: Sequence[Claim], loans: Sequence[Loan], moves: Mapping[str, Move], *, may_repeat: bool
    ) -> dict[str, Sequence[str]] | None:
        """What a job that succeeded did, as in `Record.draws`; None if it drew out of turn, and has to run again."""
        places = {loan.name: _place(loan.state) for loan in loans if loan.state}
        for claim in claims:
            if claim.name in moves and not moves[claim.name].is_fresh and claim.use is not Use.SURE:
                self._drawers.add(job.call.definition)
                is_early = self._is_early(job, claim.stream, claim.turn, Use.SURE)
                if may_repeat and (is_early or places[claim.name] != claim.place):
                    return None
        recorded: dict[str, Sequence[str]] = dict.fromkeys(places, ())
        for claim in claims:
            if move := moves.get(claim.name):
                place = "" if move.is_fresh else places[claim.name]
                recorded[claim.name] = place, binascii.b2a_base64(move.state, newline=False).decode()
                claim.stream.move(claim.turn, move.state)
            elif claim.use is Use.SEEDS:
                recorded[claim.name] = ()
        return recorded

    def pass_over(self, job: Job, claims: Sequence[Claim], moves: Mapping[str, Move]) -> None:
        """For an attempt that failed: the next one draws on, or it might fail in the same way for ever."""
        for claim in claims:
            if claim.name in moves:
                claim.stream.move(claim.turn, moves[claim.name].state)
        place, number, failures = claims[0].turn
        self._turns[job.call, job.path] = place, number, failures + 1

    def close(self) -> None:
        """The caller goes on drawing where the tasks left off."""
        for stream in self._streams.values():
            if stream.last and stream.generator is not None:
                generators.set_state(stream.generator, stream.last)
        for package, is_seeded in self._seeded.items():
            if package in self._streams:
                _left[package] = generators.state_of(self._streams[package].generator), is_seeded

    def _is_early(self, job: Job, stream: Stream, turn: Turn, use: Use) -> bool:
        if use is Use.SURE:
            jobs, line = self._schedule().jobs, self._lines[job.call]
            while (
                line and line[0] != job.path and getattr(jobs.get((job.call, line[0])), "status", "") not in UNFINISHED
            ):
                line.popleft()
            if line and self._turns[job.call, line[0]] < turn:
                return True
        return stream.holds_up(turn, use, self._is_over)

    def _is_over(self, call: Call) -> bool:
        schedule, last = self._schedule(), self._unfinished.get(call)
        if last and last.status in UNFINISHED and schedule.owns(last):
            return False
        spreaders, holders = schedule.below(call, ())
        for job in (*spreaders, *reversed(holders)):
            if job.status in UNFINISHED:
                self._unfinished[call] = job
                return False
        return True

    def _reached(self, call: Call, prints: Sequence[CodePrint]) -> dict[Stream, tuple[str, Any, Use]]:
        found: dict[Stream, tuple[str, Any, Use]] = {}
        for name, argument in call.arguments.items():
            for number, generator in enumerate(argument.generators) if type(argument) is Frozen else ():
                title = f"the generator in {name}{f'[{number}]' if number else ''}"
                found[self._held(generator)] = (
                    title,
                    (name, number),
                    Use.SURE if argument.is_generator else Use.POSSIBLE,
                )
        for code in prints:
            if code.generators or code.marks or code.has_libraries:
                for name, generator in code.generators.items():
                    found[self._held(generator)] = name, None, Use.SURE
                for package, use in self._uses(code):
                    stream = self._global(package)
                    stream = self._epoch(call, package) or stream
                    if stream and (stream not in found or Use.SEEDS is use or found[stream][2] is Use.UNLIKELY):
                        found[stream] = package, None, use
        return found

    def _uses(self, code: CodePrint) -> Iterator[tuple[str, Use]]:
        for package in generators.MODULES:
            if f"seeds {package}" in code.marks:
                yield package, Use.SEEDS
            elif f"draws from {package}" in code.marks:
                yield package, Use.SURE
            elif f"may draw from {package}" in code.marks:
                yield package, Use.POSSIBLE
            elif package == "numpy" and code.has_libraries and not self._on_threads:
                yield package, Use.UNLIKELY

    def _held(self, generator: Any) -> Stream:
        if id(generator) not in self._streams:
            self._streams[id(generator)] = Stream(generator, generators.state_of(generator))
        return self._streams[id(generator)]

    def _epoch(self, call: Call, package: str) -> Stream | None:
        """The stream of a call whose pipeline seeded again after it."""
        epoch = (call.epochs or {}).get(package)
        if epoch and epoch not in self._streams:
            self._streams[epoch], self.has_epochs = Stream(None, epoch.state), True
        return self._streams.get(epoch)

    def _global(self, package: str) -> Stream | None:
        if package not in self._seeded:
            state, mark = self._first_states.get(package), f"seeds {package}"
            left, is_seeded = _left.get(package, (b"", False))
            if state != left:
                in_tasks = sum(mark in code.pieces[0].marks for code in self._prints)
                if is_seeded := bool(state) and generators.is_seeded(package, in_tasks):
                    _taken.clear()
            self._seeded[package] = is_seeded
            if is_seeded or any(mark in code.marks for code in self._prints):
                generator = generators.of_package(package)
                self._streams[package] = Stream(generator, state if is_seeded else None, goes_on=state == left)
        return self._streams.get(package)


def loans_for(claims: Sequence[Claim]) -> list[Loan]:
    return [Loan(one.name, one.argument, one.stream.before(one.turn), one.use is Use.SEEDS) for one in claims]


def is_repeatable(job: Job, keyed: Keyed) -> bool:
    return not (keyed.effects or job.call.fans_out or job.call.options.cache is False)


def _place(state: bytes | None) -> str:
    return xxh3_128_hexdigest(state) if state else ""


def _title(name: str) -> str:
    return f"the global generator of {name}" if name in generators.MODULES else name
