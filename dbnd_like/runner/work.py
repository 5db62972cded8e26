"""Load, call, save: one execution of a task, the same in whatever process it happens.

This file calls the function. `task_inputs` loads, and `task_outputs` saves.
"""

from __future__ import annotations

import os
import sys
import time
from collections.abc import AsyncIterator, Callable, Collection, Generator, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from types import AsyncGeneratorType, CoroutineType
from typing import TYPE_CHECKING, Any, TypeAlias

from dbnd_like.analysis.pieces import Callbacks, CodeFingerprint
from dbnd_like.fingerprint.values import SCALARS
from dbnd_like.graph.definitions import Task, wiring
from dbnd_like.graph.nodes import Account, Context, ItemCount
from dbnd_like.graph.task_options import Options
from dbnd_like.observe import dependencies
from dbnd_like.observe.claims import Claims
from dbnd_like.observe.observer import Observer
from dbnd_like.observe.watch import Watch
from dbnd_like.params.signature import Param
from dbnd_like.params.source import Source
from dbnd_like.project import environment
from dbnd_like.project.root import Project
from dbnd_like.runner.failures import failure_of
from dbnd_like.runner.hidden.around import Around, Given, Left
from dbnd_like.runner.jobs import Failure
from dbnd_like.runner.scratch import Scratch, as_path
from dbnd_like.runner.task_inputs import Inputs
from dbnd_like.runner.task_outputs import Outputs
from dbnd_like.store.local import Store
from dbnd_like.store.screening import Screen
from dbnd_like.store.stored import Stored
from dbnd_like.tracking.capture import STREAMS
from dbnd_like.tracking.journal import Journal
from targets.formats.base import find_keeper
from targets.named_tuple import NamedTuple

if TYPE_CHECKING:
    from dbnd_like.observe.comparison import Comparison
    from dbnd_like.runner.async_call import AsyncCall
    from dbnd_like.runner.event_loop import Awaited
    from dbnd_like.runner.limits import Pace
    from targets.formats.keeper import Keeper

NO_OUTPUT = "has no output"
_AS_IT_IS = nullcontext()
_END = object()  # of a generator
_NOTHING_LEFT = Left()


class Work(NamedTuple):
    id: int
    name: str
    task: Task[..., Any]
    options: Options
    arguments: dict[str, Any]  # each a scalar, Stored, Source, Opaque or Filled
    places: dict[str, str]  # output argument -> its file name
    secrets: Collection[str]
    run_id: str = ""
    key: str = ""
    env: str | None = None
    given: Given | None = None  # None if no hidden state can reach it
    may_be_reused: bool = True
    stays: str = ""  # why it must run in the memory of the process that started the run
    secret_outputs: Collection[str] = ()  # those that are given to a secret parameter
    pace: Pace | None = None  # of its `rate`; a worker process has none, and asks when to start
    context: Context | None = None  # as in Call


class Item(NamedTuple):
    """A generator has yielded, and waits to be resumed. With no outputs, a worker is ready to call the function."""

    outputs: Sequence[Stored]
    total: int = 0  # of all its items, if it has told


Step: TypeAlias = "Item | Awaited"


class Outcome(NamedTuple):
    outputs: Sequence[Stored] = ()
    failure: Failure | None = None
    duration: float = 0.0
    observed: Sequence[Sequence[str]] = ()
    effects: Sequence[str] = ()
    warnings: Sequence[str] = ()
    journal: dict[str, Any] | None = None
    left: Left = _NOTHING_LEFT
    on_worker: bool = False
    is_void: bool = False  # calls beside it may have changed its surroundings or its files, so it has to run again
    account: Account | None = None


Steps: TypeAlias = Generator[Step, None, Outcome]


class Site(NamedTuple):
    """Where work is done. A worker on another machine has a project root and a store of its own."""

    project: Project
    store: Store
    observer: Observer
    lasting_folder: str = ""  # for checkpoints, if its store's folder goes when the run ends


def perform(work: Work, site: Site, code: Sequence[CodeFingerprint], *, is_labelled: bool = False) -> Steps:
    """Yields each item of a task that fans out, or a coroutine that has to be run, and returns the outcome.

    Call within `hooks.installed()`. With `is_labelled`, each line that the task prints is shown after its name.
    """
    environment.of_context.set(work.env)  # the thread is the run's own, or serves one task after another
    execution = _Execution(work, site, code)
    if is_labelled:
        from dbnd_like.tracking.labelled import Labelled

        execution.journal.echo = {name: Labelled(work.name, partial(getattr, sys, name)) for name in STREAMS}
    try:
        outputs = yield from execution.run()
        execution.leave_checkpoint(is_done=True)
        return execution.outcome(outputs, None)
    except (KeyboardInterrupt, GeneratorExit):
        raise
    except BaseException as error:
        return execution.outcome((), failure_of(error, execution.journal.secrets()))
    finally:
        execution.leave_checkpoint(is_done=False)
        execution.scratch.remove()
        execution.claims.release()
        execution.watch.detach()


def step(steps: Steps) -> Item | Outcome:
    """Go on until the next item, or the end."""
    try:
        while not isinstance(found := next(steps), Item):
            try:
                found.wait()
            except BaseException as error:
                steps.throw(error)
    except StopIteration as stop:
        return stop.value  # type: ignore[no-any-return]
    return found


def timed_out(work: Work) -> TimeoutError:
    return TimeoutError(f"{work.name} was stopped at its timeout of {work.options.timeout:g} s.")


class _Execution:
    __slots__ = (
        "account",
        "around",
        "claims",
        "code",
        "comparison",
        "journal",
        "left",
        "scratch",
        "site",
        "started",
        "warnings",
        "watch",
        "work",
    )

    def __init__(self, work: Work, site: Site, code: Sequence[CodeFingerprint]) -> None:
        self.account = Account() if work.context else None
        self.code = code
        self.work = work
        self.site = site
        self.watch = Watch(site.project, site.store.files, site.store.folder)
        self.watch.checkpoint_place = site.lasting_folder or site.store.folder, work.key
        self.claims = self.watch.claims = Claims(site.store.locks, work.run_id)
        self.journal = Journal(
            work.name, site.store, work.run_id, work.secrets, self.watch.variable_values, self.watch.paused
        )
        self.watch.output_pipes = self.journal.output_pipes
        self.warnings: list[str] = []
        self.around: Around | nullcontext[None] = _AS_IT_IS
        self.comparison: Comparison | None = None
        self.left = _NOTHING_LEFT
        self.scratch = Scratch(site.store.blobs)
        self.started = time.perf_counter()

    def outcome(self, outputs: Sequence[Stored], failure: Failure | None) -> Outcome:
        watch = self.watch
        left = self._left() if failure else self.left
        if table_reads := sys.modules.get("dbnd_like.observe.table_reads"):
            table_reads.forget_secrets(watch, self.journal.secrets())
        observed = [(kind, name, state) for (kind, name), state in watch.seen.items()] if watch.seen else ()
        duration = time.perf_counter() - self.started
        journal = self.journal.finish()
        if account := self.account:
            account.effects, account.wrote_files = list(watch.effects), watch.wrote_files
        return Outcome(
            outputs, failure, duration, observed, watch.effects, self.warnings, journal, left, False,
            self.claims.has_given_way, account,
        )  # fmt: skip

    def run(self) -> Generator[Step, None, Sequence[Stored]]:
        work, store, signature = self.work, self.site.store, self.work.task.signature
        root = self.site.project.root
        results = Outputs(
            work.name, signature, root, store, self.watch, self.scratch, self.warnings, self._screen, self._stepped
        )
        arguments = dict(work.arguments)
        for name, argument in work.arguments.items():
            if type(argument) not in SCALARS:
                inputs = Inputs(work.name, store, self.watch, self.scratch, self._keeper)
                arguments[name] = inputs.value_of(argument, signature.param(name))
        places = {}
        for name, file in work.places.items():
            places[name] = results.path_for(signature.places[name], file)
            arguments[name] = as_path(places[name], signature.places[name])
        if work.given:
            code = (*self.code, *(self.site.observer.code.of([Callbacks(one)]) for one in work.given.calling_back))
            self.comparison = self.site.observer.prepare(self.watch, code, may_be_reused=work.may_be_reused)
            self.around = Around(work.given, self.watch, arguments, code)
        else:
            self.watch.on_code = self._found_code
        if work.options.rate and not (work.pace and signature.is_async):
            yield from self._wait_for_turn()
        result, awaited = self._call(arguments)
        del arguments  # inputs may be large, and are not needed while the result is stored
        if awaited:
            result = yield from self._result_of(awaited)
        outputs: list[Stored] = []
        if signature.fans_out and type(result) is AsyncGeneratorType:
            while (item := (yield from self._next_async(result))) is not _END:
                yield Item(results.save_item(item))
        elif signature.fans_out:
            total = 0
            for item in self._stepped(result):
                if type(item) is ItemCount:
                    total = int(item)
                else:
                    yield Item(results.save_item(item), total)
        elif signature.streams:
            outputs = [results.save_chunks(result, signature.results[0])]
        written = [results.save_written(name, path) for name, path in places.items()] if places else []
        if not signature.fans_out and not signature.streams:
            outputs = results.save_results(result)
        self.left = self._left()
        if self.watch.checkpoint:
            self.watch.checkpoint.pass_on_reads()
        self.watch.finish()
        if self.watch.outdated:
            name = self.watch.outdated[0]
            self.warnings.append(
                f"{work.name} was answered from a cache of yours, which read {name} before that changed. "
                "Clear the cache, or start Python anew."
            )
        gave_nothing = result is None and (signature.returns_nothing or signature.results[0].hint is Any)
        if gave_nothing and not places and not self.watch.wrote_files:
            self.watch.effects.append(NO_OUTPUT)
        return outputs + written

    def leave_checkpoint(self, *, is_done: bool) -> None:
        if checkpoint := self.watch.checkpoint:
            self.warnings += [f"{self.work.name} {warning}" for warning in checkpoint.close(is_done=is_done)]

    def _wait_for_turn(self) -> Generator[Item, None, None]:
        began = time.perf_counter()
        if self.work.pace:
            self.work.pace.wait()
        else:
            yield Item(())
        self.started += time.perf_counter() - began

    def _call(self, arguments: dict[str, Any]) -> tuple[Any, AsyncCall | None]:
        """What the function gives, or else what is to be run on the event loop."""
        func, signature = self.work.task.func, self.work.task.signature
        token, lent = wiring.set(None) if wiring.get() else None, find_keeper.set(self._keeper)
        try:
            if signature.is_async:
                return None, self._async_call(partial(signature.call, func, arguments), self.work.pace)
            with self._context(), self.around, self.watch, self.journal:
                result = signature.call(func, arguments)
            if type(result) is CoroutineType:  # as from a decorator that is async
                return None, self._async_call(lambda: result, None)
            return result, None
        finally:
            find_keeper.reset(lent)
            if token:
                wiring.reset(token)

    def _context(self) -> AbstractContextManager[object]:
        return self.work.context(self.account) if self.work.context and self.account else _AS_IT_IS

    def _async_call(self, call: Callable[[], Any], pace: Pace | None) -> AsyncCall:
        from dbnd_like.runner.async_call import AsyncCall

        self.claims.release()
        self.claims.may_wait = False
        return AsyncCall(call, self._context(), self.around, self.watch, self.journal, pace)

    def _result_of(self, awaited: AsyncCall) -> Generator[Step, None, Any]:
        began = time.perf_counter()
        yield awaited
        self.started += time.perf_counter() - began - awaited.seconds  # to wait for a thread is not the task's time
        return awaited.result()

    def _next_async(self, items: AsyncIterator[Any]) -> Generator[Step, None, Any]:
        return self._result_of(self._async_call(lambda: anext(items, _END), None))

    def _stepped(self, items: Iterable[Any]) -> Generator[Any, None, None]:
        """The items of the task's own iterator, watched only while it runs."""
        iterator = iter(items)
        while True:
            lent = find_keeper.set(self._keeper)
            try:
                with self._context(), self.around, self.watch, self.journal:
                    item = next(iterator, _END)
            finally:
                find_keeper.reset(lent)
                self.claims.release()  # the tasks that take its item may need them
            if item is _END:
                return
            yield item

    def _found_code(self, module: str, qualname: str) -> None:
        self.site.observer.watch_found_code(self.watch, False, module, qualname)

    def _left(self) -> Left:
        if children := sys.modules.get("dbnd_like.observe.children"):
            children.collect(self.watch)
        if not isinstance(self.around, Around) or not self.work.given:
            return _NOTHING_LEFT
        comparison, self.comparison = self.comparison, None
        has_clients, overlaps = self.work.given.has_own_clients, self.work.options.overlaps
        changes = comparison.changes(has_own_clients=has_clients, overlaps=overlaps) if comparison else {}
        return self.around.left(changes)

    def _keeper(self, source: Source | None = None) -> Keeper | None:
        """For a load of an argument, or for one in the task's own code."""
        work, store, observer, signature = self.work, self.site.store, self.site.observer, self.work.task.signature
        is_secret = any(param.marked_secret for param in (*signature.params.values(), *signature.results))
        if is_secret or work.secret_outputs or store.process != os.getpid():
            return None
        with self.watch.paused():
            from dbnd_like.runner.parsed_inputs import StoreKeeper

            secrets, is_shared = self._screen(signature.results[0]).known, bool(source and source.is_shared)
        is_set_up = work.stays or (work.given and work.given.modules)  # which no reader's key covers
        return StoreKeeper(store, observer, self.watch, secrets, is_shared=is_shared, takes_readers=not is_set_up)

    def _screen(self, param: Param) -> Screen:
        variables = [name for kind, name in self.watch.seen if kind == dependencies.VARIABLE]
        return Screen.of_output(param, param.name in self.work.secret_outputs, self.work.secrets, variables)
