"""A handle on a stored value: small enough to pass around in its place."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from dbnd_like.fingerprint.values import text_digest
from dbnd_like.graph.description import describe, listed
from targets.named_tuple import NamedTuple

if TYPE_CHECKING:
    from dbnd_like.store.preview import Preview

PLAIN = "plain"  # `data` is the value
INLINE = "inline"  # `data` is a snapshot, in base64
BLOB = "blob"  # `data` is the checksum, and so the name, of a file with a snapshot
FILE = "file"  # as BLOB, of a file that a task wrote; `kind` is its name
FOLDER = "folder"  # `parts` are files; `kind` is its name
LIST = "list"
TUPLE = "tuple"  # `data` is a NamedTuple's class, or None
CHUNKS = "chunks"
# These two exist only in the memory of a run.
LIVE = "live"  # `data` is a value that could not be stored
TEMPLATE = "template"  # `data` is a Frozen and the ids of its holes, which `parts` fill


class Stored(NamedTuple):
    digest: str
    codec: str
    data: Any
    kind: str = ""  # the type's name; "path" for anything that names files
    shown: str = ""
    size: int = 0
    references: Sequence[Sequence[str]] = ()  # the code that it needs, as (module, qualified name)
    parts: Sequence[Stored] = ()
    preview: Preview | None = None  # of a table
    apart: Sequence[tuple[int, str, int]] = ()  # the large buffers of a BLOB, each a file: (its position, name, size)
    is_executable: bool = False  # of a FILE

    @classmethod
    def of_parts(cls, codec: str, parts: Iterable[Stored], data: object = None, kind: str = "") -> Stored:
        parts = list(parts)
        digest = text_digest(f"{codec} {kind} {' '.join([part.digest for part in parts])}")
        references = list({tuple(reference): None for part in parts for reference in part.references})
        return cls(digest, codec, data, kind or codec, f"<{kind or codec} of {len(parts):,}>", 0, references, parts)

    @classmethod
    def from_json(cls, fields: list[Any]) -> Stored:
        if len(fields) > 7:
            fields[7] = list(map(cls.from_json, fields[7]))
        return cls(*fields)

    def to_json(self) -> Sequence[object]:
        return self[:3] if self.codec == PLAIN else self

    def described(self, plain: Callable[[Any], str] = describe) -> str:
        """In a line, with the first of its parts. Secrets are not masked."""
        if self.codec == PLAIN:
            return plain(self.data)
        if self.codec not in (LIST, TUPLE):
            return self.shown
        members = listed((part.described(plain) for part in self.parts), len(self.parts))
        return f"[{members}]" if self.codec == LIST else f"{self.kind.removeprefix(TUPLE)}({members})"

    def leaves(self) -> Iterator[Stored]:
        if not self.parts:
            yield self
        for part in self.parts:
            yield from part.leaves()

    def total_size(self) -> int:
        return sum(leaf.size for leaf in self.leaves())

    def blobs(self) -> list[str]:
        """The names of the files that hold it."""
        return [name for name, _ in self.files()]

    def files(self) -> Iterator[tuple[str, int]]:
        """The name and size of each."""
        for leaf in self.leaves():
            if leaf.codec in (BLOB, FILE) and type(leaf.data) is str:  # else it is held in memory
                yield leaf.data, leaf.size - sum(size for _, _, size in leaf.apart)
                yield from ((name, size) for _, name, size in leaf.apart)
