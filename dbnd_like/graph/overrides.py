"""`--set`: which argument a key reaches, and the keys that reach none or too many."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from dbnd_like.errors import suggestion
from dbnd_like.fingerprint.values import Hasher, Unhashable
from dbnd_like.graph.frozen import HOLES
from dbnd_like.graph.nodes import Node
from dbnd_like.params.builder import MISSING
from dbnd_like.params.fields import Change, field_at
from dbnd_like.params.source import Source

SUFFIXES = ("__target", "__options")  # of a parameter's name: its format, and its load or save options


def without_suffix(key: str) -> str:
    return key.rpartition("__")[0] if key.endswith(SUFFIXES) else key


class Flag(str):
    """A key that was given as `--some-flag`, and so may be a mistyped option."""

    options: Iterable[str] = ()


class Overrides:
    """Keys are `param`, `task.param`, or `task_param` as a `--task-param` flag gives it.

    A suffix may follow, or the way to a field: `param.field`.
    """

    def __init__(self, values: Mapping[str, object], root_names: Iterable[str]) -> None:
        own = set(root_names)
        self.values: dict[str, Any] = {}
        for key, value in values.items():
            if isinstance(value, dict) and "." not in key and key not in own and not key.endswith(SUFFIXES):
                self.values.update({f"{key}.{name}": item for name, item in value.items()})
            else:
                self.values[key] = value
        self._replaced: dict[str, list[object]] = {}
        self._known: dict[str, None] = {}
        self._fields: dict[str, str] = {}  # the keys that were read as a field, and the parameter of each
        self._wholes: set[str] = set()
        self._with_fields: set[str] = set()  # the keys that a field may follow

    def take(self, owners: list[str], name: str, is_root: bool, replaced: object = MISSING) -> Any:
        """The value set for one argument of a call that goes by the names `owners`, most specific first."""
        keys = _keys(owners, name, is_root)
        self._known.update({key: None for key in keys if "." in key or key == name})
        found = [key for key in keys if key in self.values]
        for key in found:
            self._replaced.setdefault(key, [])
            self._wholes.add(key)
        if not found:
            return MISSING
        self._replaced[found[0]].append(replaced)
        return self.values[found[0]]

    def take_fields(self, owners: list[str], name: str, is_root: bool, whole: object) -> list[Change]:
        """The fields that are set in an argument that is otherwise `whole`. The most specific come last."""
        found: list[Change] = []
        self._with_fields.add(name if is_root else f"{owners[0]}.{name}")
        for start in reversed(_keys(owners, name, is_root)):
            for key in [key for key in self.values if key.startswith(f"{start}.")]:
                path = key.removeprefix(f"{start}.").split(".")
                self._fields[key] = f"{owners[0]}.{name}"
                self._replaced.setdefault(key, []).append(field_at(whole, path))
                found.append((path, self.values[key]))
        return found

    def problems(self, root: str, *, is_wired: bool = True) -> list[str]:
        """If wiring was cut short, a key may be for a task that was still to come."""
        found = []
        for key in self.values:
            if key not in self._replaced:
                if problem := self._unreached(key, root, is_wired):
                    found.append(problem)
            elif key in self._fields and key in self._wholes:
                found.append(
                    f"{key} could mean a task's parameter, or a field of {self._fields[key]}. "
                    "Give the call another task_name=."
                )
            elif len(calls := self._replaced[key]) > 1 and len(set(map(_fingerprint, calls))) > 1:
                found.append(
                    f"{key} would give one value to {len(calls)} calls whose arguments differ. "
                    "Name the one you mean with task_name=, and set that name."
                )
        return found

    def _unreached(self, key: str, root: str, is_wired: bool) -> str | None:
        if isinstance(key, Flag):
            flags = [f"--{one}".replace("_", "-").replace(".", "-") for one in (*key.options, *self._known)]
            spelled = f"--{key.replace('_', '-')}"
            return f"{spelled} is neither an option nor a parameter of {root}. {suggestion(spelled, flags)}"
        owner, _, name = key.rpartition(".")
        known = [one for one in self._known if key.endswith(SUFFIXES) == one.endswith(SUFFIXES)]
        names = [one.rpartition(".")[2] for one in known if one.rpartition(".")[0] == owner]
        if not names and (whole := next((one for one in known if key.startswith(f"{one}.")), None)):
            return f"{whole} has no fields, so {key} reaches nothing. Set it as a whole."
        if owner and not names:
            owners = {one.rpartition(".")[0] for one in known if "." in one}
            return (
                f"{root} has no task {owner!r}. {suggestion(owner, owners | self._with_fields)}" if is_wired else None
            )
        deeper = [one for one in known if not owner and one.endswith(f".{name}")]
        advice = (
            f"Did you mean {deeper[0]!r}?"
            if deeper
            else suggestion(name, [n for n in names if not n.startswith("task_")])
        )
        return f"{owner or root} has no parameter {name!r}. {advice}"


def _keys(owners: list[str], name: str, is_root: bool) -> list[str]:
    keys = [f"{owner}{joint}{name}" for owner in owners for joint in "._"]
    return [*keys, name] if is_root else keys


def _fingerprint(value: object) -> object:
    hasher = Hasher(HOLES)
    try:
        digest = hasher.digest(value)
    except Unhashable:
        return id(value)
    return digest, *map(_identity, hasher.holes), *map(id, hasher.reached)


def _identity(hole: object) -> object:
    if isinstance(hole, Node):
        return id(hole.task), hole.output
    return hole.target.paths if isinstance(hole, Source) else None
