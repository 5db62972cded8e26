"""Tasks run in worker processes: the client's side, the same whether they are on this machine or on a cluster."""

from __future__ import annotations

import os
import pickle
import sys
import threading
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple, Protocol

from dbnd_like.errors import DbndError
from dbnd_like.fingerprint.generators import Generators
from dbnd_like.runner.executors import child, draws, messages
from dbnd_like.runner.executors.child import Child, Reply
from dbnd_like.runner.executors.lanes import CannotLeave
from dbnd_like.runner.executors.output import Labelled
from dbnd_like.runner.executors.shipping import Shipper
from dbnd_like.runner.jobs import Failure
from dbnd_like.runner.work import Item, Outcome, Site, Work

if TYPE_CHECKING:
    from dbnd_like.fingerprint.pieces import CodePrint


class Link(NamedTuple):
    """The way to one worker process."""

    exchange: Callable[[bytes | None, float | None], Reply]
    parcels: set[int]  # the code that it has been sent


class Supply(Protocol):
    """Where worker processes come from. One that has died is not given back."""

    is_remote: bool

    @property
    def capacity(self) -> int: ...

    def take(self, work: Work) -> Link: ...

    def give_back(self, link: Link) -> None: ...

    def close(self) -> None: ...


class Pool:
    """Processes on this machine, started when they are first needed."""

    is_remote = False

    def __init__(self, site: Site, capacity: int) -> None:
        self.capacity = capacity
        self._setup = messages.Setup.of(site)
        self._environment = {**child.thread_limits(capacity), **os.environ}
        self._guard = threading.Lock()
        self._children: list[Child] = []
        self._idle: list[tuple[Link, Child]] = []
        self._behind: dict[int, Child] = {}
        self._is_closed = False
        site.store.catalogue.flush()  # workers then find the analysis of the code there

    def take(self, work: Work) -> Link:
        with self._guard:
            if self._is_closed:
                raise DbndError("the run has ended.")
            while self._idle:
                link, worker = self._idle.pop()
                if worker.process.poll() is None:  # dying between two tasks is the fault of neither
                    break
            else:
                self._children.append(worker := Child(self._setup, self._environment, map(os.path.abspath, sys.path)))
                link = Link(worker.exchange, set())
            self._behind[id(link)] = worker
            return link

    def give_back(self, link: Link) -> None:
        self._idle.append((link, self._behind.pop(id(link))))

    def close(self) -> None:
        with self._guard:
            self._is_closed = True
        Child.stop_all(self._children)


class Processes:
    def __init__(self, site: Site, supply: Supply) -> None:
        self.supply = supply
        self.shipper = Shipper(site.store, is_remote=supply.is_remote)
        self.generators = Generators()

    @property
    def capacity(self) -> int:
        return self.supply.capacity

    def perform(self, work: Work, code: Sequence[CodePrint]) -> Callable[[], Item | Outcome]:
        return _Conversation(self, work, code).step

    def close(self) -> None:
        try:
            self.supply.close()
        finally:
            self.shipper.close()


class _Conversation:
    """One piece of work with one worker process."""

    def __init__(self, crew: Processes, work: Work, code: Sequence[CodePrint]) -> None:
        self._supply, self._shipper = crew.supply, crew.shipper
        self._work = work
        self._code = code
        self._drawn = draws.shared_by(code, crew.generators)
        self._link: Link | None = None
        self._started = time.monotonic()
        self._time_left = work.options.timeout
        self._output: dict[str, Labelled] = {}

    def step(self) -> Item | Outcome:
        reply = self._ask(None) if self._link else self._begin()
        if reply.kind == child.ANSWER:
            content, states = reply.body
            draws.restore(states)
            event = messages.unpack_event(content)
            if type(event) is not Item:
                self._end()
            return event
        error: Exception
        if reply.kind == child.TIMED_OUT:
            error = TimeoutError(f"{self._work.name} was stopped at its timeout of {self._work.options.timeout:g} s.")
        else:
            error = DbndError(f"{self._work.name} did not finish: its worker {reply.body}.")
        return Outcome(failure=Failure(str(error), error), duration=reply.seconds or time.monotonic() - self._started)

    def _begin(self) -> Reply:
        parcel = self._shipper.parcel(self._work.task, self._code)
        self._link = link = self._supply.take(self._work)
        try:
            while True:
                reply = self._ask(self._shipper.request(self._work, parcel, link.parcels))
                if reply.kind == child.REFUSED or (reply.kind == child.DIFFERS and parcel.is_whole):
                    raise CannotLeave(reply.body)
                if reply.kind != child.DIFFERS:
                    link.parcels.add(parcel.number)
                    return reply
                parcel = self._shipper.parcel(self._work.task, self._code, whole=True)
        except CannotLeave:
            self._end()
            raise

    def _ask(self, request: messages.Request | None) -> Reply:
        """Begin the work, or with None resume it."""
        assert self._link is not None
        message: bytes | None = pickle.dumps((request, draws.states(self._drawn)), 5)
        while True:
            reply = self._link.exchange(message, self._time_left)
            for name, text in reply.output:
                if name not in self._output:
                    self._output[name] = Labelled(self._work.name, partial(getattr, sys, name))
                self._output[name].write(text)
            if reply.kind != child.WAITING:
                break
            message = None
        for stream in self._output.values():
            stream.finish()
        if self._time_left is not None:
            self._time_left -= reply.seconds
        return reply

    def _end(self) -> None:
        assert self._link is not None
        self._supply.give_back(self._link)
