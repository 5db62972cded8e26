"""Clients of servers. What they hold changes with each request, and is the server's state more than the program's."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from dbnd_like.analysis import effects
from dbnd_like.fingerprint.values import Hasher, Unhashable, is_code
from dbnd_like.project import origins
from dbnd_like.project.root import Project


def is_client(value: object) -> bool:
    cls = type(value)
    is_of_network = effects.of_name(effects.package_of(str(cls.__module__)), ()) == effects.NETWORK
    return is_of_network and (hasattr(cls, "close") or hasattr(cls, "aclose"))


class AroundClients(Hasher):
    """Of a library's object that cannot be read it takes the class and the address, so that all around it counts."""

    def _canonical(self, value: Any) -> Any:
        module = str(type(value).__module__)
        if not (is_code(value) or origins.is_project_module(module) or effects.is_standard(effects.package_of(module))):
            try:
                Hasher().digest(value)
            except Unhashable:
                return "unread", type(value), str(getattr(value, "base_url", "") if is_client(value) else "")
        return super()._canonical(value)


def partial_digest(value: Any, project: Project) -> tuple[str, list[Any]]:
    """For a value that has no digest: that of what can be read of it, and the code in that."""
    hasher = AroundClients(project=project)
    with suppress(Unhashable):
        return hasher.digest(value), hasher.reached
    return "", hasher.reached
