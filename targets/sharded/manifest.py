"""`table.json`: the one file of a table that changes. Replacing it replaces the table."""

from __future__ import annotations

import json
import re
from base64 import b64decode, b64encode

import attrs
import pyarrow as pa
from xxhash import xxh3_128_hexdigest

from targets.sharded.errors import DamagedTableError, TableError

FORMAT = 1
MANIFEST = "table.json"
HEAD = 80  # so many bytes at its start hold the digest of the rest, and so tell versions apart
SHARD_FILE = re.compile(r"shard-\d{4}-[0-9a-f]{32}\.arrow")


@attrs.frozen
class ShardFile:
    name: str = attrs.field(validator=attrs.validators.matches_re(SHARD_FILE))
    rows: int
    size: int
    digest: str


@attrs.frozen
class Manifest:
    schema: pa.Schema
    key: tuple[str, ...]
    replicated: bool
    shards: tuple[ShardFile, ...]
    workers: tuple[str, ...] = ()
    owner: str = ""  # the folder that put shards on the workers; a copy of it must not remove them
    writer: str = ""  # what wrote it unasked, such as a task; empty if a user named the table

    def encode(self) -> bytes:
        content = attrs.asdict(self) | {"schema": b64encode(self.schema.serialize()).decode()}
        if not self.writer:
            del content["writer"]
        return json.dumps({"format": FORMAT, "digest": _digest(content), **content}, indent=1).encode() + b"\n"

    @classmethod
    def decode(cls, text: bytes, where: str) -> Manifest:
        try:
            content = dict(json.loads(text))
            if (version := content.pop("format")) > FORMAT:
                raise TableError(
                    f"{where} has format {version}, and this release reads up to {FORMAT}. Upgrade dbnd-like."
                )
            if content.pop("digest") != _digest(content):
                raise ValueError("it is not as it was written")
            return cls(
                pa.ipc.read_schema(pa.py_buffer(b64decode(content["schema"]))),
                tuple(content["key"]),
                content["replicated"],
                tuple(ShardFile(**shard) for shard in content["shards"]),
                tuple(content["workers"]),
                content["owner"],
                content.get("writer", ""),
            )
        except (ValueError, KeyError, TypeError, OSError) as error:
            raise DamagedTableError(
                f"{where}/{MANIFEST} is damaged: {error}. Restore it, or write the table again."
            ) from None


def _digest(content: object) -> str:
    return xxh3_128_hexdigest(json.dumps(content, sort_keys=True).encode())
