"""Executing a built graph in the background, with a future for each node."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import CancelledError
from contextlib import suppress
from typing import Any, Generic, TypeVar
from uuid import UUID

from dbnd_like import api
from dbnd_like.api.results import Run
from dbnd_like.errors import DbndError, suggestion
from dbnd_like.graph.nodes import Call
from dbnd_like.reports import progress
from dbnd_like.runner.finished import export_targets
from dbnd_like.runner.jobs import DONE, UNFINISHED, Job
from dbnd_like.runner.jobs import Status as Status
from dbnd_like.runner.listener import Listener
from dbnd_like.runner.options import RunOptions, options_from
from dbnd_like.runner.routing import output_of
from dbnd_like.runner.state import RunState
from dbnd_like.runner.stored_target import whole
from dbnd_like.store.stored import Stored
from dbnd_like.store.values import Values
from dbnd_like.taskgraphs.builder import Node, TaskGraphBuilder
from dbnd_like.taskgraphs.pipelines import WiredGraph
from targets import Target

T = TypeVar("T")
_BROKEN = (Status.FAILED, Status.PARENT_FAILED)
_NOT_LOADED: Any = object()


class ParentFailedError(DbndError, CancelledError):
    """A node did not run, because `node`, somewhere above it, raised `cause`."""

    def __init__(self, name: str, node: ExecutorNode[Any], cause: BaseException) -> None:
        super().__init__(f"{name} did not run, because {node.name} failed: {node.reason}")
        self.node = node
        self.cause = self.__cause__ = cause


def execute(
    graph: TaskGraphBuilder | Mapping[str, object] | str,
    options: Mapping[str, object] | None = None,
    /,
    **inputs: object,
) -> Executor:
    """Start a graph, and return at once. `graph` is a builder, its registration, or a registered name.

    Keywords are the graph's inputs. Options of the run go in a dict: `execute(graph, {"jobs": 4}, year=2026)`.
    """
    if not isinstance(graph, TaskGraphBuilder):
        from dbnd_like.taskgraphs import registration

        if not isinstance(graph, str | Mapping):
            raise TypeError(f"cannot execute a {type(graph).__name__}. Give a TaskGraphBuilder or a registered name.")
        graph = registration.load(graph) if isinstance(graph, str) else registration.graph_from_json(graph)
    return Executor(WiredGraph(graph), _run_options(options or {}), inputs)


def _run_options(options: Mapping[str, object]) -> RunOptions:
    known = [name for name in RunOptions._fields if name != "dry_run"]
    if not isinstance(options, Mapping):
        raise TypeError('execute() takes inputs by name, and options as a dict: execute(graph, {"jobs": 4}, x=1).')
    if unknown := [name for name in options if name not in known]:
        advice = f"{suggestion(unknown[0], known)} Inputs are given as keywords."
        raise TypeError(f"execute() has no option {unknown[0]!r}. {advice}")
    return options_from(options)


class ExecutorNode(Generic[T]):
    """What has become of one node in one execution."""

    def __init__(self, executor: Executor, node: Node[T], name: str) -> None:
        self.id = node.id
        self.name = self.display_name = name
        self.owner = executor
        self.reason = ""  # why it ran, or why not
        self._node = node
        self._status = Status.PENDING
        self._error: BaseException | None = None
        self._cause: ExecutorNode[Any] = self  # the failed node above it
        self._stored: Stored | None = None
        self._value: Any = _NOT_LOADED
        self._is_awaited = False

    @property
    def status(self) -> Status:
        """Pending or running; then succeeded, reused, failed, parent_failed, cancelled or skipped."""
        return self._status

    def done(self) -> bool:
        return self._status not in UNFINISHED

    def wait(self, timeout: float | None = None) -> None:
        self._is_awaited = True
        self.owner._wait_for(self.done, timeout, self)

    def result(self, timeout: float | None = None) -> T:
        """Wait for the value. Raises what the node raised, ParentFailedError, CancelledError or TimeoutError."""
        if error := self.exception(timeout):
            raise error
        return self._load()

    def exception(self, timeout: float | None = None) -> BaseException | None:
        """Wait, and give what `result` would raise, or None. For a cancelled node, raises CancelledError."""
        with self.owner._changed:
            self.wait(timeout)
            if self._status in (Status.CANCELLED, Status.SKIPPED):
                raise CancelledError(f"{self.name} did not run: {self.reason}.")
            if self._status is Status.PARENT_FAILED:
                return ParentFailedError(self.name, self._cause, self._error or DbndError(self.reason))
            return self._error

    def retry(self) -> bool:
        return self.owner.retry(self)

    def _load(self) -> T:
        if self._value is _NOT_LOADED:
            assert self._stored is not None and self.owner._values is not None
            self._value = whole(self._stored, self.owner._values, lambda file: self.owner._exports.get(file.digest))
        return self._value  # type: ignore[no-any-return]

    def __repr__(self) -> str:
        return f"<{self.name} {self._status}>"


class Executor:
    """A graph that is running, or has run. `execute` makes one."""

    def __init__(self, wiring: WiredGraph, options: RunOptions, inputs: dict[str, Any]) -> None:
        self.name = wiring.name
        self._wiring = wiring
        self._changed = threading.Condition()
        self._nodes = {node: ExecutorNode(self, node, name) for node, name in wiring.names.items()}
        self._by_name: dict[object, ExecutorNode[Any]] = {
            key: node for node in self._nodes.values() for key in (node.name, node.id)
        }
        self._exports: dict[str, Target] = {}
        self._values: Values | None = None
        self._error: BaseException | None = None
        self._rounds = 0  # how many starts and retries have not ended yet
        invocation = wiring.pipeline(with_defaults=False).task(**self._arguments(inputs))
        listeners = [progress.for_stderr(quiet_in_pipe=True), updater := _NodeUpdater(self)]
        self._execution = api.prepare(invocation, options, listeners)
        self.id = self._execution.id
        updater.match_calls()
        for node in wiring.parameters:
            self._nodes[node]._value, self._nodes[node]._status = wiring.results[node], Status.SUCCEEDED
        self._execution.start()
        self._await_end()

    def node(self, node_or_name: Node[T] | ExecutorNode[T] | str | UUID) -> ExecutorNode[T]:
        """By the builder's node, its name or its id."""
        key = node_or_name.id if isinstance(node_or_name, Node | ExecutorNode) else node_or_name
        if key not in self._by_name:
            advice = suggestion(str(getattr(node_or_name, "display_name", key)), self._wiring.names.values())
            raise KeyError(f"{self.name} was executed without {node_or_name!r}. {advice}")
        return self._by_name[key]

    @property
    def nodes(self) -> list[ExecutorNode[Any]]:
        return list(self._nodes.values())

    @property
    def status(self) -> Status:
        """Running; then succeeded, failed or cancelled."""
        with self._changed:
            statuses = {node.status for node in self._nodes.values()} - {Status.SKIPPED}
            if self._execution.is_cancelled and not self._error and not statuses <= {*DONE, *_BROKEN}:
                return Status.CANCELLED
            if statuses & UNFINISHED:
                return Status.RUNNING
            return Status.SUCCEEDED if statuses <= DONE and not self._error else Status.FAILED

    def wait(self, timeout: float | None = None) -> Run:
        """Wait until nothing is running. A failed node raises nothing here; Ctrl-C cancels the graph."""
        with self._changed:
            self._wait_for(lambda: not self._rounds, timeout, self)
            return Run(self._execution.wait())

    def cancel(self) -> bool:
        """Start nothing more, and stop what runs in other processes. False if all had ended."""
        with self._changed:
            if all(node.done() for node in self._nodes.values()):
                return False
            self._execution.cancel()
            return True

    def retry(self, node: Node[object] | ExecutorNode[Any] | str) -> bool:
        """Run a failed or cancelled node again, and then those below it. False if there is nothing to retry."""
        return self._retry([self.node(node)])

    def retry_all(self) -> bool:
        """Run every failed or cancelled node again."""
        return self._retry(self._nodes.values())

    def _wait_for(
        self, has_ended: Callable[[], bool], timeout: float | None, what: Executor | ExecutorNode[Any]
    ) -> None:
        try:
            with self._changed:
                if not self._changed.wait_for(has_ended, timeout):
                    raise TimeoutError(f"{what.name} has not ended after {timeout:g} s.")
        except KeyboardInterrupt:  # else the process would stay until the whole graph had run
            self.cancel()
            raise

    def _arguments(self, inputs: dict[str, object]) -> dict[str, object]:
        names = {self._wiring.names[node]: name for node, name in self._wiring.parameters.items()}
        given = {**self._wiring.defaults(), **inputs}
        problems = [f"{self.name} needs the input {name!r}." for name in names if name not in given]
        for name in inputs.keys() - names.keys():
            as_option = f"Give options as a dict: execute(graph, {{{name!r}: ...}})."
            advice = as_option if name in RunOptions._fields else suggestion(name, names)
            problems.append(f"{self.name} has no input {name!r}. {advice}")
        if problems:
            raise TypeError(" ".join(problems))
        return {names[name]: value for name, value in given.items()}

    def _retry(self, asked: Iterable[ExecutorNode[object]]) -> bool:
        with self._changed:
            is_stopping = self._execution.options.fail_fast and any(one.status in _BROKEN for one in self.nodes)
            if self._execution.is_cancelled or is_stopping:
                self._changed.wait_for(lambda: not self._rounds)
            chosen = {node for node in asked if node.status in (*_BROKEN, Status.CANCELLED)}
            for node in reversed(self.nodes):  # a node that never ran needs what failed above it
                if node in chosen and node.status is Status.PARENT_FAILED:
                    chosen.update(parent for parent in self._parents(node) if parent.status in _BROKEN)
            if not chosen:
                return False
            for node in self._nodes.values():
                is_freed = node.status is Status.PARENT_FAILED and not self._failed_parent(node)
                if node in chosen or is_freed or node.status is Status.CANCELLED:
                    node._status, node._error, node.reason = Status.PENDING, None, ""
            self._error = None
            self._execution.retry({self._wiring.calls[node._node] for node in chosen})
            self._await_end()
            return True

    def _parents(self, node: ExecutorNode[object]) -> list[ExecutorNode[object]]:
        return [self._nodes[parent] for parent in self._wiring.parents[node._node]]

    def _failed_parent(self, node: ExecutorNode[object]) -> ExecutorNode[object] | None:
        return next((parent for parent in self._parents(node) if parent.status in _BROKEN), None)

    def _await_end(self) -> None:
        """A run that breaks down, as when its store cannot be opened, tells no listener; its nodes must still end."""

        def await_end() -> None:
            error = None
            try:
                self._execution.wait()
            except BaseException as raised:
                error = raised
            with self._changed:
                self._rounds -= 1
                if not self._rounds:
                    self._error = error
                    for node in self._nodes.values():
                        if error and (not node.done() or node.status is Status.CANCELLED):
                            node._status, node._error, node.reason = Status.FAILED, error, str(error)
                        elif not node.done():
                            node._status, node.reason = Status.CANCELLED, "the run was cancelled"
                self._changed.notify_all()

        with self._changed:
            self._rounds += 1
        threading.Thread(target=await_end, name="dbnd-graph", daemon=True).start()


class _NodeUpdater(Listener):
    """Carries what the loop reports over to the executor's nodes."""

    def __init__(self, executor: Executor) -> None:
        self._executor = executor
        self._nodes: dict[Call, ExecutorNode[object]] = {}

    def match_calls(self) -> None:
        wiring, planned = self._executor._wiring, set(self._executor._execution.plan.calls)
        for node, call in wiring.calls.items():  # a generator's result is another call, which gathers its items
            self._nodes[call] = self._nodes[wiring.results[node].task] = watched = self._executor._nodes[node]
            if wiring.results[node].task not in planned:
                watched._status, watched.reason = Status.SKIPPED, "`until` ends the run before it"

    def run_started(self, execution: RunState) -> None:
        self._executor._values = execution.store.values

    def job_started(self, job: Job) -> None:
        if node := self._nodes.get(job.call):
            node._status = Status.RUNNING

    def job_finished(self, job: Job) -> None:
        executor, node = self._executor, self._nodes.get(job.call)
        if node is None:
            return
        result = executor._wiring.results[node._node]
        status, reason = job.status, job.reason
        if status in DONE:
            executor._exports.update(export_targets(job))
            if job.call is not result.task:
                return
            own = executor._execution.schedule.jobs[executor._wiring.calls[node._node], ()]
            status, reason = own.status, own.reason
            stored = output_of(result, job)
            if node._stored is None or node._stored.digest != stored.digest:
                node._stored, node._value = stored, _NOT_LOADED
            if self._is_eager(node._node):
                with suppress(Exception):  # `result` tries again, and raises
                    node._load()
        elif job.call.control:
            return
        with executor._changed:
            if status is Status.PARENT_FAILED:
                parent = executor._failed_parent(node)
                if parent is None:  # it is being retried already
                    return
                node._cause, node._error = parent._cause, parent._error
            else:
                node._cause = node
                node._error = job.failure and (job.failure.exception or DbndError(job.failure.message))
            node._status, node.reason = status, reason
            if node._is_awaited:  # waking a thread for every node would cost more than a small node does
                executor._changed.notify_all()

    def _is_eager(self, node: Node[object]) -> bool:
        children = self._executor._wiring.children[node]
        chosen = node._settings.get("download_results")
        return not children or any(one._settings.get("local") for one in children) if chosen is None else bool(chosen)
