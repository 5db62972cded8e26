"""What one task printed and logged, within a bound."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Sequence
from itertools import groupby

from dbnd_like.redaction import redact_message

HEAD, TAIL = 16_000, 48_000  # characters
_LONGEST_CREDENTIAL = 200  # in a URL


class Log:
    """Keeps the start and the end."""

    def __init__(self) -> None:
        self._head: list[tuple[str, str]] = []
        self._tail: deque[tuple[str, str]] = deque()
        self._room = HEAD
        self._tail_size = 0
        self._dropped = 0

    def add(self, stream: str, text: str) -> None:
        if self._room:
            self._head.append((stream, start := text[: self._room]))
            self._room -= len(start)
            text = text[len(start) :]
        if text:
            self._tail.append((stream, text))
            self._tail_size += len(text)
            while (excess := self._tail_size - TAIL) > 0:
                stream, oldest = self._tail.popleft()
                if len(oldest) > excess:
                    self._tail.appendleft((stream, oldest[excess:]))
                self._tail_size -= min(excess, len(oldest))
                self._dropped += min(excess, len(oldest))

    def entries(self, secrets: Sequence[str]) -> list[tuple[str, str]]:
        """(stream, text), with neighbours of one stream joined."""
        if not self._dropped:
            return _cleaned([*self._head, *self._tail], secrets)
        head, tail = _cleaned(self._head, secrets), _cleaned(self._tail, secrets)
        # Half a secret would not be recognised, so what borders on the gap goes too.
        margin = max([_LONGEST_CREDENTIAL, *map(len, secrets)])
        head[-1] = head[-1][0], "".join(head[-1][1][:-margin].rpartition("\n")[:2]) or head[-1][1][:-margin]
        tail[0] = tail[0][0], tail[0][1][margin:].partition("\n")[2] or tail[0][1][margin:]
        return [*head, ("log", f"[about {self._dropped:,} characters are left out]\n"), *tail]


def _cleaned(pieces: Iterable[tuple[str, str]], secrets: Sequence[str]) -> list[tuple[str, str]]:
    return [
        (stream, _last_drawn(redact_message("".join([text for _, text in run]), secrets)))
        for stream, run in groupby(pieces, lambda piece: piece[0])
    ]


def _last_drawn(text: str) -> str:
    """A progress bar draws its line many times; the last is enough."""
    return "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in text.split("\n")) if "\r" in text else text
