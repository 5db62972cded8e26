"""Clients of servers. What they hold changes with each request, and is the server's state more than the program's."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

from dbnd_like.analysis import effects
from dbnd_like.fingerprint.values import PLAIN, Hasher, Unhashable, attributes_of, has_digest, is_code
from dbnd_like.project import origins
from dbnd_like.project.root import Project


def is_client(value: object) -> bool:
    cls = type(value)
    is_of_network = effects.of_name(effects.package_of(str(cls.__module__)), ()) == effects.NETWORK
    return is_of_network and (hasattr(cls, "close") or hasattr(cls, "aclose"))


def is_connection(value: object, *, is_readable: bool) -> bool:
    """Whether it is a socket, or of a library that talks to servers. One that cannot be read may just hold such."""
    from dbnd_like.analysis.aliases import parts_of  # few runs need it

    classes = {cls for one in set(map(type, [value] if is_readable else parts_of(value))) for cls in one.__mro__}
    packages = {effects.package_of(str(cls.__module__)) for cls in classes}
    return any(package in ("socket", "ssl") or effects.talks_to_servers(package) for package in packages)


def request_state(client: object) -> list[str]:
    """All that it adds to each request by now, as after a login."""
    cookies = getattr(client, "cookies", None) or getattr(client, "cookie_jar", None) or ()
    jar = getattr(cookies, "jar", cookies)
    held = map(str, jar.items() if isinstance(jar, dict) else jar) if isinstance(jar, Iterable) else ()
    auth = getattr(client, "auth", None)
    settings = {name: one for name, one in attributes_of(client).items() if name[0] != "_" and type(one) in PLAIN}
    return [*_request_defaults(client), *sorted(held), repr(attributes_of(auth) or auth), repr(settings)]


def _request_defaults(client: object) -> list[str]:
    found = [getattr(client, name, "") for name in ("base_url", "headers", "params")]
    found = [one for one in found if isinstance(one, Mapping) or type(one).__str__ is not object.__str__]
    # The text of a mapping of headers may hide the key.
    return [repr(sorted(map(str, one.items()))) if isinstance(one, Mapping) else str(one) for one in found]


class AroundClients(Hasher):
    """Of a library's object that cannot be read it takes only the class, so that all around it counts.

    Of a client it also takes what that adds to every request.
    """

    def _canonical(self, value: object) -> Any:
        module = str(type(value).__module__)
        is_known = (
            is_code(value) or origins.is_project_module(module) or effects.is_standard(effects.package_of(module))
        )
        if not (is_known or has_digest(value)):
            return "unread", type(value), _request_defaults(value) if is_client(value) else ()
        return super()._canonical(value)


def partial_digest(value: object, project: Project) -> tuple[str, list[Any]]:
    """For a value that has no digest: that of what can be read of it, and the code in that."""
    hasher = AroundClients(project=project)
    with suppress(Unhashable):
        return hasher.digest(value), hasher.reached
    return "", hasher.reached
