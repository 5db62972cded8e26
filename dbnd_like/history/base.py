"""What a run offers to users, whether it has just ended (`Run`) or is read from the history (`PastRun`)."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from dbnd_like.errors import suggestion
from dbnd_like.runner.jobs import Status
from dbnd_like.runner.stored_target import StoredTarget
from targets import Target

if TYPE_CHECKING:
    from dbnd_like.history.entries import JobDetails
    from dbnd_like.store.values import Values
    from dbnd_like.tracking.tables import TableProfile


class Outputs(dict[str, Target]):
    """By name, as keys and as attributes."""

    def __missing__(self, name: str) -> Target:
        raise KeyError(f"there is no output {name!r}. {suggestion(name, self)}")

    def __getattr__(self, name: str) -> Target:
        if name not in self:
            raise AttributeError(f"there is no output {name!r}. {suggestion(name, self)}")
        return self[name]


class BaseTask(ABC):
    """What became of one job. A reused one has what it logged in the run that computed it."""

    name: str
    status: str
    reason: str
    duration: float
    metrics: dict[str, Any]

    @property
    @abstractmethod
    def _details(self) -> JobDetails: ...

    @property
    @abstractmethod
    def _values(self) -> Values: ...

    @property
    def log(self) -> str:
        """What it printed and logged."""
        return "".join(text for _, text in self._details.log)

    @property
    def dataframes(self) -> dict[str, TableProfile]:
        return dict(self._details.tables)

    @property
    def curves(self) -> Mapping[str, dict[float, float]]:
        """For each metric that was logged with `step=`, its value at each step."""
        from dbnd_like.history.curves import Curves

        return Curves(self.name, self._details.curves, self._values.blobs)

    @property
    def artifacts(self) -> Outputs:
        return Outputs((key, StoredTarget(stored, self._values)) for key, stored in self._details.artifacts.items())

    def __repr__(self) -> str:
        return f"<{self.name} {self.status}: {self.reason}>" if self.reason else f"<{self.name} {self.status}>"


T = TypeVar("T", bound=BaseTask)


class BaseRun(ABC, Generic[T]):
    """`run["fit"]` is one of its tasks."""

    id: str
    name: str
    env: str | None
    status: str

    @property
    @abstractmethod
    def tasks(self) -> Sequence[T]:
        """In graph order."""

    @property
    @abstractmethod
    def result(self) -> Any:
        """What the function returned, loaded on first use."""

    @property
    @abstractmethod
    def outputs(self) -> Outputs:
        """The outputs that exist, each as a Target."""

    @property
    def failed(self) -> list[T]:
        return [task for task in self.tasks if task.status == Status.FAILED]

    def __getitem__(self, name: str) -> T:
        for task in self.tasks:
            if task.name == name:
                return task
        raise KeyError(f"run {self.id} has no task {name!r}. {suggestion(name, [task.name for task in self.tasks])}")

    def __repr__(self) -> str:
        return f"<run {self.id} of {self.name}: {self.status}>"
