"""Seeded random generators that tasks share, as globals, constants or arguments.

Such a generator is one stream, which each task takes up where the last left it, as in a plain script. The run keeps its
state, and lends it to each job. A record says where its job found the stream and where it left it: it stands in only at
the same place, and then moves the stream on as the job did.

Jobs that are sure to draw take turns. Those that only may, as with scikit-learn, run side by side, and one that then
draws out of turn runs again. A global generator that nobody seeded is no stream: what is drawn from it is drawn once.
"""

from __future__ import annotations

import binascii
import heapq
from collections.abc import Iterator, Mapping, Sequence
from enum import IntEnum
from itertools import count
from typing import TYPE_CHECKING, Any, NamedTuple

from xxhash import xxh3_128_hexdigest

from dbnd_like.fingerprint import generators
from dbnd_like.fingerprint.pieces import CodePrint
from dbnd_like.graph.frozen import Frozen
from dbnd_like.runner.jobs import Job
from dbnd_like.runner.loans import Loan, Move
from dbnd_like.store.records import Record

if TYPE_CHECKING:
    from dbnd_like.runner.keys import Keyed

# What earlier runs of this process leave to later ones, for as long as nothing else touches the global generators.
_left: dict[str, tuple[bytes, bool]] = {}  # package -> its state, and whether it had been seeded outside the tasks
_taken: dict[tuple[str, str], str] = {}  # a job's key and name -> the variant of the record that it had


class Use(IntEnum):
    UNLIKELY = 0  # it only reaches a library that could draw
    SEEDS = 1
    POSSIBLE = 2
    SURE = 3


class Stream:
    def __init__(self, generator: Any, state: bytes | None) -> None:
        self.generator = generator  # gets the last state when the run ends
        self.state = state
        self.moved_by = 0
        self.out: dict[int, Use] = {}  # the jobs that it is lent to, by turn
        self.waiting: list[tuple[int, Use, Job]] = []

    @property
    def place(self) -> str:
        return xxh3_128_hexdigest(self.state) if self.state else ""

    def holds_up(self, turn: int, use: Use) -> bool:
        if use < Use.POSSIBLE:
            return False
        ahead = (other for number, other in self.out.items() if number < turn or other is Use.SURE)
        is_behind = any(use is Use.SURE or other is not Use.POSSIBLE for other in ahead)
        return is_behind or bool(self.waiting and self.waiting[0][0] < turn)


class Claim(NamedTuple):
    name: str
    where: Any  # as in Loan
    stream: Stream
    use: Use
    turn: int


class Draws:
    """`prints` are those of all the tasks of the run, none of which has started; `states` the global ones."""

    def __init__(self, prints: Sequence[CodePrint], states: Mapping[str, bytes], *, on_threads: bool) -> None:
        self.queues: dict[Stream, None] = {}  # the streams that jobs wait for
        self._on_threads = on_threads  # there, a job that draws out of turn disturbs the others
        self._first_states = states
        self._marks = {mark for code in prints for mark in code.marks}
        self._streams: dict[Any, Stream] = {}
        self._turns: dict[Job, Sequence[Claim]] = {}  # of the jobs that will begin again
        self._counter = count(1)
        self._drawers: set[Any] = set()  # the tasks that were found to draw
        self._seeded: dict[str, bool] = {}  # outside the tasks
        for code in prints:
            for package, _ in self._uses(code):
                self._global(package)
            for generator in code.generators.values():
                self._held(generator)

    def claims(self, job: Job, keyed: Keyed) -> list[Claim]:
        found: dict[Stream, tuple[str, Any, Use]] = {}
        for name, argument in job.call.arguments.items():
            for number, generator in enumerate(argument.generators) if type(argument) is Frozen else ():
                title = f"the generator in {name}{f'[{number}]' if number else ''}"
                use = Use.SURE if argument.is_generator else Use.POSSIBLE
                found[self._held(generator)] = title, (name, number), use
        for code in keyed.prints:
            for name, generator in code.generators.items():
                found[self._held(generator)] = name, generator, Use.SURE
            for package, use in self._uses(code):
                stream = self._epoch(job, package) or self._global(package)
                if stream and (stream not in found or Use.SEEDS is use or found[stream][2] is Use.UNLIKELY):
                    found[stream] = package, package, use
        if not found:
            return []
        earlier = self.give_up(job)
        turn = earlier[0].turn if earlier else next(self._counter)
        has_drawn, runs_once = job.call.definition in self._drawers, self._on_threads or not is_repeatable(job, keyed)
        return [
            Claim(name, where, stream, Use.SURE if has_drawn or (runs_once and use is Use.POSSIBLE) else use, turn)
            for stream, (name, where, use) in found.items()
        ]

    def must_wait(self, job: Job, claims: Sequence[Claim]) -> bool:
        """If so, `next_in_turn` gives the job back when it may begin."""
        for _, _, stream, use, turn in claims:
            if stream.holds_up(turn, use):
                heapq.heappush(stream.waiting, (turn, use, job))
                self.queues[stream], self._turns[job] = None, claims
                return True
        return False

    def keep_turn(self, job: Job, claims: Sequence[Claim]) -> None:
        """For a job that will begin again, so that no later one draws before it."""
        if claims:
            self._turns[job] = claims
            self.lend(claims)

    def forget_turns(self) -> None:
        """For a new pass, whose jobs line up anew."""
        for job in list(self._turns):
            self.give_up(job)

    def give_up(self, job: Job) -> Sequence[Claim]:
        claims = self._turns.pop(job, ())
        for claim in claims:
            claim.stream.out.pop(claim.turn, None)
        return claims

    def next_in_turn(self) -> Job | None:
        for stream in self.queues:
            turn, use, job = stream.waiting[0]
            if not stream.holds_up(turn, use):
                heapq.heappop(stream.waiting)
                if not stream.waiting:
                    del self.queues[stream]
                return job
        return None

    def objection(self, record: Record, job: Job, claims: Sequence[Claim]) -> str:
        """Why a record cannot stand in here."""
        recorded, is_taken = record.draws or {}, _taken.get((record.key, job.name)) == record.variant
        for name, moved in recorded.items():
            if moved and moved[0] and not any(claim.name == name and claim.stream.state for claim in claims):
                return "" if is_taken else f"{_title(name)} is no longer seeded"
        for name, _, stream, use, turn in claims:
            if name not in recorded:
                if use is Use.SEEDS or (use and stream.state):
                    return f"{_title(name)} is now seeded"
            elif (moved := recorded[name]) and moved[0] and not is_taken:
                self._drawers.add(job.call.definition)
                if moved[0] != stream.place or stream.holds_up(turn, Use.SURE):
                    return f"the seed of {_title(name)}, or what was drawn from it before, changed"
        return ""

    def replay(self, record: Record, job: Job, claims: Sequence[Claim]) -> None:
        """Leave the streams as the record's job did."""
        for claim in claims:
            if moved := (record.draws or {}).get(claim.name):
                _advance(claim, moved[0], binascii.a2b_base64(moved[1]))
        self.note(record, job)

    def note(self, record: Record, job: Job) -> None:
        _taken[record.key, job.name] = record.variant

    def lend(self, claims: Sequence[Claim]) -> list[Loan]:
        for claim in claims:
            if claim.use:
                claim.stream.out[claim.turn] = claim.use
        return [Loan(claim.name, claim.where, claim.stream.state) for claim in claims]

    def take_back(
        self, job: Job, claims: Sequence[Claim], loans: Sequence[Loan], moves: Mapping[str, Move], *, may_repeat: bool
    ) -> dict[str, Sequence[str]] | None:
        """What the job did, as in `Record.draws`; None if it drew out of turn, and has to run again."""
        places = {loan.name: xxh3_128_hexdigest(loan.state) for loan in loans if loan.state}
        is_in_turn = True
        for name, _, stream, use, turn in claims:
            stream.out.pop(turn, None)
            if name in moves and not moves[name].is_fresh and use is not Use.SURE:
                self._drawers.add(job.call.definition)
                is_in_turn &= places[name] == stream.place and not stream.holds_up(turn, Use.SURE)
        if may_repeat and not is_in_turn:
            self.keep_turn(job, claims)
            return None
        recorded: dict[str, Sequence[str]] = dict.fromkeys(places, ())
        for claim in claims:
            if move := moves.get(claim.name):
                place = "" if move.is_fresh else places[claim.name]
                recorded[claim.name] = place, binascii.b2a_base64(move.state, newline=False).decode()
                _advance(claim, place, move.state)
            elif claim.use is Use.SEEDS:
                recorded[claim.name] = ()
        return recorded

    def close(self) -> None:
        """The caller goes on drawing where the tasks left off."""
        for stream in self._streams.values():
            if stream.state and stream.generator is not None:
                generators.set_state(stream.generator, stream.state)
        for package, is_seeded in self._seeded.items():
            if package in self._streams:
                _left[package] = generators.state_of(self._streams[package].generator), is_seeded

    def _uses(self, code: CodePrint) -> Iterator[tuple[str, Use]]:
        for package in generators.MODULES if code.marks or code.has_libraries else ():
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

    def _epoch(self, job: Job, package: str) -> Stream | None:
        """The stream of a job whose pipeline seeded again after calling it."""
        if not (epoch := (job.call.epochs or {}).get(package)):
            return None
        return self._streams.setdefault(epoch, Stream(None, epoch.state))

    def _global(self, package: str) -> Stream | None:
        if package not in self._seeded:
            state = self._first_states.get(package, b"")
            left, is_seeded = _left.get(package, (None, False))
            if state != left and (is_seeded := bool(state) and generators.is_seeded(package)):
                _taken.clear()
            self._seeded[package] = is_seeded
            if is_seeded or f"seeds {package}" in self._marks:
                self._streams[package] = Stream(generators.of_package(package), state if is_seeded else None)
        return self._streams.get(package)


def _advance(claim: Claim, place: str, state: bytes) -> None:
    """`place` is empty for a job that seeded it. Of several that did so side by side, the last to begin counts."""
    stream = claim.stream
    if place == stream.place if place else claim.turn > stream.moved_by:
        stream.state, stream.moved_by = state, max(stream.moved_by, claim.turn)


def is_repeatable(job: Job, keyed: Keyed) -> bool:
    return not (keyed.effects or job.call.fans_out or job.call.options.cache is False)


def reason_to_stay(claims: Sequence[Claim]) -> str:
    """A generator that a constant holds cannot be found in another process."""
    names = [claim.name for claim in claims if not isinstance(claim.where, str | tuple)]
    return f"it draws from {names[0]}, which is made outside it" if names else ""


def _title(name: str) -> str:
    return f"the global generator of {name}" if name in generators.MODULES else name
