"""A target's format and options."""

from __future__ import annotations

from collections.abc import Mapping
from enum import StrEnum
from typing import Any

from targets.named_tuple import NamedTuple


class FileFormat(StrEnum):
    """Names of formats, as DBND spelled them. Plain text serves as well, so a new format needs no member."""

    csv = "csv"
    tsv = "tsv"
    parquet = "parquet"
    txt = "txt"
    json = "json"
    yaml = "yaml"
    pickle = "pickle"
    feather = "feather"
    jsonl = "jsonl"
    excel = "excel"
    npy = "npy"
    bytes = "bytes"
    sharded = "sharded"


Options = Mapping[str, Mapping[str, Any]]


class TargetConfig(NamedTuple):
    """What overrides a file's extension. Options are by format name, and apply only to files of that format."""

    format: str | None = None
    compression: str | None = None
    load_options: Options = {}
    save_options: Options = {}

    def overridden_by(self, other: TargetConfig) -> TargetConfig:
        return TargetConfig(
            other.format or self.format,
            other.compression or self.compression,
            _merged(self.load_options, other.load_options),
            _merged(self.save_options, other.save_options),
        )


def _merged(base: Options, over: Options) -> Options:
    return {name: {**base.get(name, {}), **over.get(name, {})} for name in {**base, **over}}
