"""What all hooks share: the fields of a connection, and errors that never show its password."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, ClassVar, SupportsIndex

from dbnd_like.connectors.errors import HookError
from dbnd_like.project import environment
from dbnd_like.redaction import redact_message, secrets_in


class Hook:
    """The way to one database or file store. It connects only when it is used."""

    conn_type: ClassVar[str]
    required: ClassVar[tuple[str, ...]] = ()
    env: str | None = None  # of connections.yml
    follows_run = False  # whether the run chose `env`, and not the code

    def __init__(
        self,
        *,
        host: str | None = None,
        port: int | None = None,
        login: str | None = None,
        password: str | None = None,
        schema: str | None = None,
        extra: Mapping[str, Any] | None = None,
        conn_id: str | None = None,
    ) -> None:
        self.conn_id = conn_id or self.conn_type
        self.host = host
        self.port = port
        self.login = login
        self.password = password
        self.schema = schema
        self.extra = dict(extra or {})
        self.origin: tuple[Callable[..., Hook], tuple[object, ...]] | None = None  # finds it in connections.yml

    @property
    def secrets(self) -> list[str]:
        return [*secrets_in(self.password, is_secret=True), *secrets_in(self.extra)]

    @contextmanager
    def explained(self, doing: str, *kinds: type[BaseException]) -> Iterator[None]:
        """Turn a driver's errors into one that names the connection."""
        if self.follows_run and (wanted := environment.current()) not in (None, self.env):
            raise HookError(
                f"{self.conn_id}: this hook was found for the environment {self.env}, and the run is in {wanted}. "
                "Call find_hook in the task, and keep its hook in no global or cache."
            )
        try:
            yield
        except kinds as error:
            cause = " ".join(str(getattr(error, "strerror", None) or error).split()) or type(error).__name__
            said = f"cannot {doing}: {cause}" if doing else cause
            raise HookError(redact_message(f"{self.conn_id}: {said}", self.secrets)) from None

    def __fingerprint__(self) -> object:
        extra = {name: value for name, value in self.extra.items() if not secrets_in({name: value})}
        return self.host, self.port, self.login, self.schema, extra, self.env

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[Any, ...]:
        # By name, so that a stored value that holds the hook does not hold its password.
        return self.origin or super().__reduce_ex__(protocol)

    def __repr__(self) -> str:
        return f"<hook {self.conn_id} ({self.conn_type})>"
