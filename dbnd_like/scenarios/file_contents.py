"""What a node holds that nobody has written from Python: its default_path, or its file after an outside edit."""

from __future__ import annotations

import binascii
import os

from dbnd_like.errors import DbndError
from dbnd_like.fingerprint.files import FileDigests
from dbnd_like.fingerprint.values import Unhashable
from dbnd_like.scenarios import reading
from dbnd_like.scenarios.edit_log import joined_checksum
from dbnd_like.scenarios.entity_catalogue import EntityCatalogue, EntityRow
from dbnd_like.scenarios.storage import Storage, summary
from dbnd_like.scenarios.stored_fields import EditFields
from targets import TargetError, formats

_PLAIN_FORMATS = {"parquet", "feather", *reading.LOSSY_FORMATS}  # reading them unpickles nothing
_LARGEST = 32 << 20
# Properties are pickled, so their values stay unknown here. The names can be seen in the bytes.
_READING_PROPERTIES = (b"load_options", b"default_format", b"sheet_name", b"encoding", b"has_header")
_summaries: dict[tuple[str, str], EditFields] = {}


def of_file(catalogue: EntityCatalogue, node: EntityRow, files: FileDigests) -> EditFields:
    """The checksum of a local file; and a summary of its value, if that can be had cheaply and without any pickle."""
    bare = Storage(catalogue, node._replace(fields={**node.fields, "properties": None, "homes": {}, "value_homes": {}}))
    if bare.is_elsewhere:
        return {}
    try:
        target, recipe = bare.source()
        if target is None:
            return {}
        parts = target.parts()
        found: EditFields = {"checksum": joined_checksum([files.of_part(part) for part in parts])}
        kinds = [formats.detect(part.path, target.config)[0] for part in parts]
        is_plain = all(kind and kind.name in _PLAIN_FORMATS for kind in kinds) and not _has_options(node)
        if is_plain and sum(os.path.getsize(part.path) for part in parts) <= _LARGEST:
            key = node.id, found["checksum"]
            if key not in _summaries:
                _summaries[key] = summary(reading.read(target, recipe._replace(has_exact_copy=False)))
            found |= _summaries[key]
    except (DbndError, TargetError, OSError, Unhashable):  # whoever reads the node is told what is wrong
        return {}
    return found


def _has_options(node: EntityRow) -> bool:
    properties = node.fields["properties"]
    return properties is not None and any(
        name in binascii.a2b_base64(properties["pickle"]) for name in _READING_PROPERTIES
    )
