"""Tasks run in worker processes: the client's side, the same whether they are on this machine or on a cluster."""

from __future__ import annotations

import os
import pickle
import sys
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, NamedTuple, Protocol

from dbnd_like.errors import DbndError
from dbnd_like.runner.executors import child, messages
from dbnd_like.runner.executors.child import Child, Reply
from dbnd_like.runner.executors.lanes import CannotLeave, Order, Step
from dbnd_like.runner.executors.output import Labelled
from dbnd_like.runner.executors.shipping import Shipper, libraries_of
from dbnd_like.runner.jobs import Failure
from dbnd_like.runner.work import Item, Outcome, Site

if TYPE_CHECKING:
    from dbnd_like.runner.executors.variables import RemoteVariables

_BATCH_BYTES = 1 << 20


class Link(NamedTuple):
    """The way to one worker process."""

    exchange: Callable[[Sequence[bytes], float | None], list[Reply]]  # as Child.exchange
    parcels: set[int]  # the code that it has been sent


class Supply(Protocol):
    """Where worker processes come from. One that has died is not given back."""

    is_remote: bool

    @property
    def capacity(self) -> int: ...

    def take(self, order: Order) -> Link: ...

    def give_back(self, link: Link) -> None: ...

    def close(self) -> None: ...


class Pool:
    """Processes on this machine, started when they are first needed, and one ahead: libraries are slow to import."""

    is_remote = False

    def __init__(self, site: Site, capacity: int) -> None:
        self.capacity = capacity
        self._setup = messages.Setup.of(site)
        self._environment = {**child.thread_limits(capacity), **os.environ}
        self._guard = threading.Lock()
        self._children: list[Child] = []
        self._idle: list[Link] = []
        self._is_closed = False
        site.store.catalogue.flush()  # workers then find the analysis of the code there

    def take(self, order: Order) -> Link:
        with self._guard:
            if self._is_closed:
                raise DbndError("the run has ended.")
            link = self._idle.pop() if self._idle else self._start()
            if not self._idle and len(self._children) < self.capacity:
                loaded = libraries_of(order.code).keys() & sys.modules.keys()
                if libraries := sorted(loaded - sys.stdlib_module_names - {"dbnd_like", "targets"}):
                    self._idle.append(self._start(libraries))
            return link

    def _start(self, preload: Sequence[str] = ()) -> Link:
        self._children.append(worker := Child(self._setup, self._environment, map(os.path.abspath, sys.path), preload))
        return Link(worker.exchange, set())

    def give_back(self, link: Link) -> None:
        self._idle.append(link)

    def close(self) -> None:
        with self._guard:
            self._is_closed = True
        Child.stop_all(self._children)


class Processes:
    def __init__(self, site: Site, supply: Supply, variables: RemoteVariables | None = None) -> None:
        self.supply = supply
        self.variables = variables
        self.shipper = Shipper(site.store, is_remote=supply.is_remote)

    @property
    def capacity(self) -> int:
        return self.supply.capacity

    def perform(self, orders: Sequence[Order]) -> list[Step]:
        link = self.supply.take(orders[0])  # first, so that a new worker starts up while its work is packed
        try:
            talks = [_Conversation(self, orders[0])]
            requests = [talks[0].opening(link)]
        except BaseException:
            self.supply.give_back(link)
            raise
        size = len(requests[0])
        with suppress(CannotLeave, DbndError):  # it is met again when that order comes first
            for order in orders[1:]:
                if size > _BATCH_BYTES or (talk := _Conversation(self, order)).parcel.number not in link.parcels:
                    break
                requests.append(talk.opening(link))
                talks.append(talk)
                size += len(requests[-1])
        replies = link.exchange(requests, orders[0].work.options.timeout)
        # To die between two tasks is the fault of neither.
        begun = [(talk, reply) for talk, reply in zip(talks, replies, strict=False) if reply.kind != child.GONE]
        return [talk.begun(reply, link if reply is replies[-1] else None) for talk, reply in begun]

    def close(self) -> None:
        try:
            self.supply.close()
        finally:
            self.shipper.close()


class _Conversation:
    """One piece of work with one worker process."""

    def __init__(self, crew: Processes, order: Order) -> None:
        self._supply, self._shipper = crew.supply, crew.shipper
        self._work, self._code = order
        self._shipper.secrets.update(self._work.secrets)
        self._remote = crew.variables
        self._variables: dict[str, str] = {}
        if self._remote:
            self._work, self._variables = self._remote.prepared(self._work, self._code)
        self.parcel = self._shipper.parcel(self._work.task, self._code)
        self._link: Link | None = None
        self._first_reply: Reply | None = None
        self._started = time.monotonic()
        self._time_left = self._work.options.timeout
        self._output: dict[str, Labelled] = {}

    def opening(self, link: Link) -> bytes:
        request = self._shipper.request(self._work, self.parcel, link.parcels)
        return self._message(request._replace(variables=self._variables) if self._variables else request)

    def begun(self, reply: Reply, link: Link | None) -> Step:
        """There is no link if the worker has gone on to other work."""
        self._first_reply, self._link = reply, link
        return self._step

    def _step(self) -> Item | Outcome:
        first, self._first_reply = self._first_reply, None
        reply = self._accepted(self._awaited(first)) if first else self._ask(self._message(None))
        if reply.kind == child.ANSWER:
            event = messages.unpack_event(reply.body)
            if isinstance(event, Item):
                return event
            self._end()
            return self._remote.checked(self._work, event) if self._remote else event
        error: Exception
        if reply.kind == child.TIMED_OUT:
            error = TimeoutError(f"{self._work.name} was stopped at its timeout of {self._work.options.timeout:g} s.")
        else:
            error = DbndError(f"{self._work.name} did not finish: its worker {reply.body}.")
        return Outcome(failure=Failure(str(error), error), duration=reply.seconds or time.monotonic() - self._started)

    def _accepted(self, reply: Reply) -> Reply:
        """A worker that has other code is sent the client's."""
        if self._link is None:
            return reply
        try:
            if reply.kind == child.DIFFERS and not self.parcel.is_whole:
                self.parcel = self._shipper.parcel(self._work.task, self._code, whole=True)
                reply = self._ask(self.opening(self._link))
            if reply.kind in (child.DIFFERS, child.REFUSED):
                raise CannotLeave(reply.body)
        except CannotLeave:
            self._end()
            raise
        self._link.parcels.add(self.parcel.number)
        return reply

    def _message(self, request: messages.Request | None) -> bytes:
        """To begin the work, or with None to resume it."""
        return pickle.dumps(request, 5)

    def _ask(self, message: bytes) -> Reply:
        assert self._link is not None
        return self._awaited(self._link.exchange([message], self._time_left)[0])

    def _awaited(self, reply: Reply) -> Reply:
        """Show what the task prints, until there is a reply other than WAITING."""
        while True:
            for name, text in reply.output:
                if name not in self._output:
                    self._output[name] = Labelled(self._work.name, partial(getattr, sys, name))
                self._output[name].write(text)
            if reply.kind != child.WAITING:
                break
            assert self._link is not None
            (reply,) = self._link.exchange([], self._time_left)
        for stream in self._output.values():
            stream.finish()
        if self._time_left is not None:
            self._time_left -= reply.seconds
        return reply

    def _end(self) -> None:
        if self._link:
            self._supply.give_back(self._link)
