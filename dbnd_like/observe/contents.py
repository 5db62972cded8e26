"""What a shared object holds, in a form that tells whose part of it has changed."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from dbnd_like.analysis.clients import is_client, request_state
from dbnd_like.analysis.variables import is_library_object
from dbnd_like.fingerprint.values import Hasher, is_code
from dbnd_like.project import origins
from targets.tables import is_table


class Content(NamedTuple):
    """What a value held at some time."""

    own: object  # with libraries' objects in it left out
    foreign: object = None  # what those held
    addresses: Sequence[int] = ()  # and which they are
    clients: Sequence[object] = ()  # what each adds to its requests
    is_readable: bool = True

    def differs_from(self, other: Content) -> bool:
        return (self.own, self.foreign) != (other.own, other.foreign)

    def differs_only_in_libraries(self, other: Content) -> bool:
        return (self.own, self.addresses) == (other.own, other.addresses)


class ContentHasher(Hasher):
    """Leaves out what is accounted for elsewhere: generators, clients, and attributes that are memos."""

    def __init__(self, skipped: Collection[int], attributes: Collection[str]) -> None:
        super().__init__()
        self.owners: list[int] = []
        self._skipped = skipped
        self._attributes = attributes
        self._clients: list[object] = []
        self._apart: tuple[list[object], list[object]] | None = None  # data, and libraries' objects

    def content(self, value: object) -> Content:
        data, foreign = self._apart = [], []
        shell = self.digest(value)
        self._apart = None
        own = shell, self.digest(data) if data else "", self._code()
        held = (self.digest(foreign), self._code()) if foreign else None
        return Content(own, held, list(map(id, foreign)), self._clients)

    def _code(self) -> list[object]:
        """A method is a new object each time that it is looked up."""
        return [one.__name__ if hasattr(one, "__self__") else id(one) for one in self.reached]

    def _canonical(self, value: object) -> Any:
        if id(value) in self._skipped:
            return "skipped"
        if type(value) not in self._ordinary and is_client(value):
            self._clients.append(request_state(value))
            return "client", id(value)
        if self._apart and type(value) not in self._ordinary and not is_code(value):
            is_data = is_table(value) or hasattr(type(value), "__array__")  # its parts are libraries' objects too
            if is_data or is_library_object(value):
                self._apart[0 if is_data else 1].append(value)
                return "apart"
        is_plain = type(value).__dictoffset__ and not isinstance(value, dict | list | set | type)
        if self._attributes and is_plain and origins.is_project_class(type(value)):
            self.owners.append(id(value))
            attributes = {name: one for name, one in vars(value).items() if name not in self._attributes}
            return self._numbered(value) or (type(value), attributes)
        return super()._canonical(value)
