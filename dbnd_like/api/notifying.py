"""The setting `notify`: messages through Apprise. Its URLs hold tokens in any place, so none is ever shown."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from typing import Any

from dbnd_like.errors import UsageError
from dbnd_like.project.settings import Settings
from dbnd_like.redaction import redact_message, secrets_in
from targets import TargetError
from targets.extras import require

_EXAMPLE = 'notify = ["slack://${SLACK_TOKEN}/#data"]'


class Notifier:
    def __init__(self, settings: Settings) -> None:
        """Raises UsageError for a setting that could send nothing, so that this is known before a run fails."""
        given = settings.option("notify", ())
        urls = given.split() if isinstance(given, str) else given
        if not isinstance(urls, list | tuple) or not all(isinstance(url, str) for url in urls):
            raise UsageError(f"notify must be a list of Apprise URLs. Write {_EXAMPLE}.")
        self._secrets: set[str] = set()
        self._services: dict[str, Any] = {}  # by how a message names each
        for number, url in enumerate(urls, 1):
            self._add(f"URL {number} of notify", re.sub(r"\$\{(\w+)\}", self._variable, url))

    def send(self, title: str, body: str, secrets: Sequence[str]) -> list[str]:
        """Gives a sentence for each URL that did not take the message."""
        title, body = (redact_message(text, [*secrets, *self._secrets]) for text in (title, body))
        return [
            f"the failure could not be sent to {name}. Check the URL with: apprise -vv -b test URL"
            for name, service in self._services.items()
            if not service.notify(title=title, body=body, notify_type="failure", body_format="text")
        ]

    def _add(self, name: str, url: str) -> None:
        try:
            service = require("apprise", "notify").Apprise()
        except TargetError as error:
            raise UsageError(f"notify: {error}") from None
        if not service.add(url):
            raise UsageError(f"Apprise does not understand {name}. Write it as in {_EXAMPLE}.")
        self._secrets |= {url, *secrets_in(url)}
        self._services[name] = service

    def _variable(self, match: re.Match[str]) -> str:
        if not (value := os.environ.get(match[1])):
            raise UsageError(f"notify needs the environment variable {match[1]}. Set it.")
        self._secrets.add(value)
        return value
