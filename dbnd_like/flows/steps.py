"""A flow's tasks, with its components spread out into theirs."""

from __future__ import annotations

from enum import Enum
from typing import Any, NamedTuple

from dbnd_like.project.yaml_file import Line

SIDES = ("then", "otherwise")


class StepKind(Enum):
    PLAIN = "a function that gives one batch"
    GENERATOR = "a function that yields batches"
    TASK = "a @task, wired as it is"
    CONDITION = "a function that gives a batch, and which side it takes"
    ENTRY = "the way into a component, which passes batches on"


class Port(NamedTuple):
    """Where batches come from. Only a condition has an `otherwise` side."""

    step: str
    side: str = "then"


class Step(NamedTuple):
    name: str  # inside a component, `component.task`
    kind: StepKind
    function: Any
    arguments: dict[str, object]  # templates
    inputs: list[Port]
    options: dict[str, Any]
    place: Line
    places: dict[str, Line]  # of the arguments
    skips_failed: bool = False  # batches that fail here or further up do not fail the run

    def is_built_in(self, *names: str) -> bool:
        """Any, or one of `names`. By name, so that a flow imports only the built-ins that it uses."""
        module = getattr(self.function, "__module__", None) or ""
        return module.startswith("dbnd_like.flows.builtins.") and (not names or self.function.__name__ in names)

    @property
    def reads_files(self) -> bool:
        return self.is_built_in("read_data", "glob", "list_directory")
