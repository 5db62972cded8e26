"""Secrets on their way through a run: into keys as protected digests, and out of tasks as values held in memory."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from typing import Any

from dbnd_like.analysis.effects import Unsound
from dbnd_like.analysis.pieces import CodeFingerprint, Named
from dbnd_like.graph.description import describe
from dbnd_like.graph.frozen import Frozen
from dbnd_like.graph.nodes import Call, Node
from dbnd_like.graph.secrets import Secrets
from dbnd_like.params.hints import Kind
from dbnd_like.params.signature import Param
from dbnd_like.params.source import Source
from dbnd_like.project.digest_key import protected
from dbnd_like.project.root import Project
from dbnd_like.redaction import MASK, secrets_in, secrets_in_constant, secrets_in_file, secrets_within
from dbnd_like.runner.task_inputs import Filled
from dbnd_like.store import stored as codecs
from dbnd_like.store.screening import Held, held_secrets, withheld
from dbnd_like.store.stored import Stored
from dbnd_like.store.values import Values

HOLDS_SECRET = Unsound("its result holds a secret, so it stays in memory and cannot be stored")
_LARGEST_GUESSABLE = 1 << 16


class ArgumentScreen:
    """Keeps secrets out of what keys and records say of arguments, and learns of those that tasks give."""

    def __init__(self, secrets: Secrets, project: Project, values: Values) -> None:
        self._secrets = secrets
        self._project = project
        self._values = values

    def note_code(self, code: CodeFingerprint) -> None:
        self._secrets.update(secrets_in_code([code]))

    def opened(self, stored: Stored, param: Param) -> Stored:
        """An upstream result, with held text as plain text again, since that may have to be parsed or name a file."""
        if stored.parts:
            parts = [self.opened(part, param) for part in stored.parts]
            return stored._replace(parts=parts)
        if type(stored.data) is Held:
            self._secrets.update(stored.data.secrets)
            may_be_text = stored.codec == codecs.INLINE and stored.kind == "path"
            if may_be_text and type(text := self._values.load(stored)) is str:
                return Stored(stored.digest, codecs.PLAIN, text)
        elif param.secret and stored.codec in (codecs.PLAIN, codecs.INLINE):  # stored before it was taken for one
            self._secrets.update(secrets_in(self._values.load(stored), is_secret=True))
        return stored

    def protect(self, entry: list[Any], argument: object, call: Call, name: str, param: Param) -> None:
        """Change an argument's entry, as in Record.arguments."""
        if not param.secret and type(argument) in (int, float, bool) and type(call.arguments[name]) is not Node:
            return
        found = secrets_of_argument(argument, self._secrets, _LARGEST_GUESSABLE)
        found |= self._secrets.of_arguments.get((call, name), set())
        if type(argument) is Stored and param.marked_secret is not False:
            texts = (leaf.data for leaf in argument.leaves() if leaf.codec == codecs.PLAIN and type(leaf.data) is str)
            found.update(*(secrets_in(text, param.secret) for text in texts))
        if type(argument) is Source and argument.kind is not Kind.TABLE and param.marked_secret is not False:
            found.update(*map(secrets_in_file, argument.target.paths))
            self._secrets.update(found)
        if found:
            del entry[2:]  # the digest of each file, which for a remote one covers its URL
        if param.significant and (found or (param.secret and argument not in (None, "", True, False))):
            entry[0] = protected(entry[0], found, self._project)
        if param.secret:
            entry[1:] = [MASK]
        elif param.marked_secret is False and not found and type(given := call.arguments[name]) in (str, Frozen):
            entry[1] = given.shown if type(given) is Frozen else describe(given)


def secrets_of_argument(argument: object, known: Collection[str], largest: float = float("inf")) -> set[str]:
    """The known secrets in a resolved argument. A literal is searched only up to `largest` bytes."""
    if type(argument) is int and argument.bit_length() < 64:  # as a PIN is
        return secrets_within(known, str(argument).encode())
    if isinstance(argument, str | bytes):
        content = argument if isinstance(argument, bytes) else argument.encode(errors="replace")
        return secrets_within(known, content) if known and len(content) <= largest else set()
    if type(argument) is Stored and (argument.parts or type(argument.data) not in (int, float, bool)):
        texts = [leaf.data for leaf in argument.leaves() if leaf.codec == codecs.PLAIN and type(leaf.data) is str]
        return held_secrets([argument]) | secrets_of_argument("\n".join(texts), known)
    if type(argument) is Source:
        return secrets_in(argument.target) | secrets_of_argument("\n".join(argument.target.paths), known)
    if type(argument) is Filled:
        inner = [argument.pickled, *[one for is_argument, one in argument.kept if is_argument]]
        return {secret for one in inner for secret in secrets_of_argument(one, known, largest)}
    return set()


def secrets_in_code(code: Iterable[CodeFingerprint]) -> set[str]:
    constants = (one for each in code for one in each.objects if type(one) is Named)
    return {secret for one in constants for secret in secrets_in_constant(one.name, one.value)}


def kept_items(items: Sequence[Sequence[Stored]]) -> Sequence[Sequence[Stored]] | None:
    """What a record may say of outputs that hold a secret; None if they hold none."""
    if not held_secrets(one for outputs in items for one in outputs):
        return None
    return [list(map(withheld, outputs)) for outputs in items]
