"""A job is a call at one item path. This is its state."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from enum import StrEnum
from typing import TYPE_CHECKING, Any

from dbnd_like.graph.nodes import Account, Call, Export
from dbnd_like.params.source import Source
from dbnd_like.store.records import Record
from dbnd_like.store.stored import Stored
from targets.named_tuple import NamedTuple

if TYPE_CHECKING:
    from targets.fs.listing import Part


class Status(StrEnum):
    PENDING = "pending"
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    REUSED = "reused"
    FAILED = "failed"
    PARENT_FAILED = "parent_failed"
    SKIPPED = "skipped"
    CANCELLED = "cancelled"
    WOULD_RUN = "would_run"
    MAY_RUN = "may_run"

    def __repr__(self) -> str:
        return repr(self.value)


UNFINISHED = frozenset({Status.PENDING, Status.RUNNING})
DONE = frozenset({Status.SUCCEEDED, Status.REUSED})
BROKEN = frozenset({Status.FAILED, Status.PARENT_FAILED})


class Failure(NamedTuple):
    message: str
    exception: BaseException | None = None
    traceback: str = ""  # the user's frames only
    is_bad_input: bool = False
    damaged: str = ""  # the blob that could not be loaded


class SourceState(NamedTuple):
    """The files that an argument named, as they were when the key was made."""

    parts: list[Part]
    digests: list[str]
    stamps: list[str | None]


class FailedCall(NamedTuple):
    """What the history needs to let a failure be reproduced."""

    code: str  # the digest
    arguments: Mapping[str, object]  # as in Keyed
    sources: Sequence[tuple[Source, SourceState]]


class Job:
    """An item of a call that fans out is a Job too, one level deeper: it only holds that item's outputs."""

    __slots__ = (
        "arguments", "attempts", "call", "duration", "exported", "failure", "inputs", "items", "journal", "key",
        "failed_call", "observed", "outputs", "path", "paths", "reason", "record", "started", "status",
        "total_items", "waiters", "waiting", "warnings", "way_to_reuse", "account",
    )  # fmt: skip

    def __init__(self, call: Call, path: tuple[int, ...]) -> None:
        self.call = call
        self.path = path
        self.status = Status.PENDING
        self.reason = ""
        self.key = ""
        self.outputs: Sequence[Stored] = ()
        self.items: list[Job] | None = [] if call.fans_out and len(path) == len(call.axes) else None
        self.total_items = 0  # how many it will give, if that is known beforehand
        self.inputs: Sequence[Job] = ()  # the jobs and items that it waited for
        self.arguments: dict[str, Sequence[Any]] | None = None  # as in Record.arguments
        self.record: Record | None = None
        self.journal: dict[str, Any] | None = None  # what this execution logged; a reused job has it in `record`
        self.failed_call: FailedCall | None = None
        self.observed: Sequence[Sequence[str]] = ()  # what it was seen to read, kept only if it failed
        self.account: Account | None = None  # of its last attempt
        self.failure: Failure | None = None
        self.warnings: Sequence[str] = ()
        self.paths: dict[int, str] | None = None  # by output number, of the exports that are named after its item
        self.exported: dict[int, str] | None = None  # output number -> path
        self.started = 0.0
        self.duration = 0.0
        self.attempts = 0
        self.way_to_reuse = ""  # if it calls a network, and so will run again each time
        self.waiting = 0
        self.waiters: list[Job] | None = None

    @property
    def name(self) -> str:
        return job_name(self.call.name, self.path) if self.path else self.call.name

    @property
    def order(self) -> tuple[int, ...]:
        """Its place in the plain script: by call, then by item."""
        return (self.call.index, 1, *self.path)

    @property
    def only_read(self) -> bool:
        """Whether it has changed nothing outside, by the user's word or else by its account."""
        said = self.call.options.read_only
        return bool(self.account and self.account.only_read) if said is None else said

    def exports(self) -> dict[int, Export]:
        """Those of its call, with its own paths."""
        if not self.paths:
            return self.call.exports
        return self.call.exports | {n: self.call.exports[n]._replace(path=path) for n, path in self.paths.items()}

    def written_exports(self) -> list[tuple[int, Stored, str]]:
        """Its own or its items', each as the output's number, its value and the path."""
        holders = self.items or [self]
        return [(index, one.outputs[index], path) for one in holders for index, path in (one.exported or {}).items()]

    def __repr__(self) -> str:
        return f"<{self.name} {self.status}>"


def job_name(call_name: str, path: Sequence[int]) -> str:
    """Such as `fit[2][0]`."""
    return call_name + "".join([f"[{index}]" for index in path])
