"""The graph: calls, and nodes that stand for their outputs."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import Any, NoReturn

from dbnd_like.errors import UsageError, suggestion
from dbnd_like.graph.definitions import Task, wiring
from dbnd_like.graph.moments import Moment
from dbnd_like.graph.task_options import Options
from dbnd_like.params.convert import Deferred
from targets.named_tuple import NamedTuple
from targets.target_config import TargetConfig

NO_VALUE = ": no value yet>"
FIELD = r"\{(?P<name>[^\W\d]\w*)[^{}]*\}"  # in the path of an export, as for `str.format`
GATHERING = ("gather", "failures")  # the steps of flow control that make one list of a fan-out


class Export(NamedTuple):
    """A copy of an output for people. Without a path it goes under `outputs/<folder>/`."""

    folder: str | None
    name: str
    path: str | None
    config: TargetConfig
    overwrites: bool = False  # a file there, even if someone has edited it
    namer: Node | None = None  # gives the path, which starts from the folder in `path`
    is_per_job: bool = False  # its path comes from `namer`, or has fields

    @property
    def is_per_interval(self) -> bool:
        """Whether a schedule gives it a folder for each interval. A table of parts holds them all itself."""
        is_parts = any(options.get("partition_cols") for options in self.config.save_options.values())
        return not (self.path or is_parts or self.config.format in ("sharded", "delta"))


class ItemCount(int):
    """Yielded ahead of its items by a fan-out that knows how many there will be."""


class Stage(NamedTuple):
    """A call fills a place that holds one item at a time. Its job waits until no other job needs what is there."""

    users: list[Call]  # that call, and those below it: their jobs for earlier items go first
    rivals: list[Call]  # the users of other calls that fill the place: all their jobs go first
    outer: Call | None  # the nearest call above that has a stage: these turns are taken within each of its own


class Account:
    """What is learned of one execution of a call that has a context. It comes back from the worker."""

    def __init__(self) -> None:
        self.only_read = False  # as if the task had `read_only=True`
        self.notes: list[object] = []  # the context's own
        self.effects: list[str] = []
        self.wrote_files = False


Context = Callable[[Account], AbstractContextManager[object]]


class Call:
    """One use of a task, or one step of flow control (`control`), which only routes stored values."""

    __slots__ = (
        "after", "arguments", "axes", "context", "control", "definition", "exports", "fans_out", "hidden",
        "index", "moment", "name", "options", "origins", "out_axes", "output_names", "parents", "scope",
        "skips_failed", "stage", "version",
    )  # fmt: skip
    definition: Task[..., Any]  # not set for flow control
    options: Options

    def __init__(self, name: str, index: int, output_names: list[str], control: str | None = None) -> None:
        self.name = name
        self.index = index
        self.output_names = output_names
        self.control = control
        self.hidden = control is not None
        self.arguments: dict[str, Any] = {}  # each a scalar, Node, Source or Frozen
        self.origins: dict[str, str] = {}  # for arguments that were not given in code
        self.exports: dict[int, Export] = {}
        self.parents: list[Call] = []  # whose values it takes
        self.after: list[Call] = []  # whom it only waits for
        self.version = ""
        self.scope = ""  # the pipelines around it
        self.context: Context | None = None  # entered while its function runs
        self.stage: Stage | None = None
        self.fans_out = False
        self.skips_failed = False  # it gathers, and goes on without the items that failed
        self.moment: Moment | None = None  # None if its pipeline cannot change the surroundings
        # It runs once for each item of the innermost of `axes`: the calls that fan out above it, outermost first.
        self.axes: tuple[Call, ...] = ()
        self.out_axes: tuple[Call, ...] = ()

    @property
    def names(self) -> tuple[str, ...]:
        """By which users may name it."""
        return () if self.hidden else (self.name, self.definition.name)

    @property
    def result(self) -> Node:
        return Node(self)

    def set_upstream(self, *others: Any) -> None:
        """Run after the others, without taking their results."""
        for other in others:
            if isinstance(other, list | tuple):
                self.set_upstream(*other)
            elif isinstance(other, Call | Node):
                self.after.append(other.task if isinstance(other, Node) else other)
            else:
                raise UsageError(f"{self.name} cannot run after a {type(other).__name__}. Give `node.task`.")

    def set_downstream(self, *others: Call) -> None:
        for other in others:
            other.set_upstream(self)

    def __repr__(self) -> str:
        return f"<call of {self.name}>"


class Node(Deferred):
    """A result that does not exist yet: all that a call returns, or its output number `output`."""

    __slots__ = ("output", "task")

    def __init__(self, task: Call, output: int | None = None) -> None:
        self.task = task
        self.output = output

    def _positions(self) -> range:
        call = self.task
        if self.output is not None or len(call.output_names) == 1:
            return range(0)
        if call.control is None and (results := len(call.definition.signature.results)) == 1:
            return range(1 if call.definition.signature.returns_nothing else 0, len(call.output_names))
        return range(len(call.output_names) if call.control else results)

    def __iter__(self) -> Iterator[Node]:
        if not self._positions():
            self._refuse("loop over or unpack", 'Use flow_control.branch, or declare several outputs with result="a,b"')
        return (Node(self.task, position) for position in self._positions())

    def __getitem__(self, which: Any) -> Node:
        """One of several outputs, or else that part of the value."""
        names, positions = self.task.output_names, self._positions()
        is_output = isinstance(which, str) and which in names and self.output is None
        if is_output and names != ["result"]:
            return Node(self.task, names.index(which))
        # Beside the files that it writes, a task may return one value, which has keys of its own.
        has_keys = 0 in positions and not self.task.control and len(self.task.definition.signature.results) == 1
        if not positions or not isinstance(which, int if has_keys else int | str):
            return self._pick(which, is_output)
        if isinstance(which, int) and -len(positions) <= which < len(positions):
            return Node(self.task, positions[which])
        raise UsageError(f"{self.task.name} has no output {which!r}. {suggestion(str(which), names)}")

    def _pick(self, key: object, is_own_name: bool) -> Node:
        from dbnd_like.graph.picks import pick

        if (graph := wiring.get()) is None:
            self._refuse("index", "Do that in the pipeline's body")
        name = f"{self.task.name}.{key if isinstance(key, int | str) else 'part'}"
        node: Node = graph.add(pick, (self, key, is_own_name), {"task_name": name})
        node.task.hidden = True
        return node

    def __getattr__(self, name: str) -> Node:
        if name.startswith("_") or name in Node.__slots__:
            raise AttributeError(name)
        if name in self.task.output_names and self.output is None:
            return Node(self.task, self.task.output_names.index(name))
        self._refuse(f"take .{name} of", f"Do that in a task, or pick a key with [{name!r}]")

    def __bool__(self) -> NoReturn:
        self._refuse("test", "Use dbnd_like.flow_control.ifthen")

    def _compare(self, other: object) -> NoReturn:
        self._refuse("compare", "Use dbnd_like.flow_control.ifthen")

    def _compute(self, *others: object) -> NoReturn:
        self._refuse("compute with", "Do that in a task")

    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = _compare
    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = __rtruediv__ = _compute
    __int__ = __float__ = _compute
    __hash__ = object.__hash__

    def __format__(self, spec: str) -> NoReturn:
        self._refuse("compute with", 'Do that in a task. An output takes a plain string such as "out/{PARAMETER}.csv"')

    def _refuse(self, verb: str, advice: str) -> NoReturn:
        raise UsageError(f"cannot {verb} the result of {self.task.name}: a pipeline only wires tasks. {advice}.")

    def __repr__(self) -> str:
        return f"<{self.task.name}{'' if self.output is None else '.' + self.task.output_names[self.output]}>"

    def __str__(self) -> str:
        return repr(self)[:-1] + NO_VALUE
