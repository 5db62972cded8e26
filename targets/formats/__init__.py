"""The registry of formats. Built-in readers and writers are imported on first use."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from importlib import import_module
from typing import Any, NamedTuple

from targets.errors import UnknownFormatError
from targets.fs.compression import BY_EXTENSION
from targets.fs.paths import file_name
from targets.target_config import TargetConfig

# Part of every loaded input's key: raise it whenever a built-in reader gives another value for the same bytes.
READER_VERSION = 3

Function = Callable[..., Any] | str  # or its address, "module:function"


class Format(NamedTuple):
    name: str
    extensions: tuple[str, ...]
    reader: Function | None  # (stream, hint, **options) -> value
    writer: Function | None  # (value, stream, **options)
    whole_path: bool = False  # the two take a path or URL in place of a stream, and a folder is one value
    scanner: Function | None = None  # (stream, request, **options) -> tables: reads a part, or a piece at a time
    separator: str | None = None  # the usual one, for delimited text, whose parts are read together
    writes_chunks: bool = False  # the writer takes Chunks as they come


def _built_in(name: str, extensions: str, module: str, **traits: Any) -> Format:
    reader, writer = (f"targets.formats.{module}:{verb}_{name}" for verb in ("read", "write"))
    return Format(name, tuple(extensions.split()), reader, writer, **traits)


def _scanned(name: str, extensions: str, module: str) -> Format:
    found = _built_in(name, extensions, module, scanner=f"targets.formats.{module}:scan_{name}", writes_chunks=True)
    return found._replace(reader=None)


_FORMATS = {
    found.name: found
    for found in (
        Format("csv", ("csv", "psv"), None, "targets.formats.csv.writer:write_csv", separator=",", writes_chunks=True),
        Format("tsv", ("tsv", "tab"), None, "targets.formats.csv.writer:write_tsv", separator="\t", writes_chunks=True),
        _scanned("parquet", "parquet pq", "columnar"),
        _scanned("feather", "feather arrow ipc", "columnar"),
        _built_in("json", "json", "documents"),
        _built_in("jsonl", "jsonl ndjson", "documents", scanner="targets.formats.documents:scan_jsonl")._replace(
            writes_chunks=True
        ),
        _built_in("yaml", "yaml yml", "documents"),
        _scanned("excel", "xlsx xlsm xlsb xls ods", "excel")._replace(writes_chunks=False),
        _built_in("txt", "txt text md log sql html", "basic"),
        _built_in("npy", "npy", "basic"),
        _built_in("bytes", "bin", "basic"),
        _built_in("pickle", "pickle pkl", "basic"),
        Format("sharded", ("sharded",), "targets.sharded.format:load", "targets.sharded.format:dump", whole_path=True),
    )
}
_ALIASES = {"numpy": "npy"}
ARCHIVE = Format("zip", ("zip",), None, None)  # a zip file whose members' names give their formats


def register_format(
    name: str, extensions: Iterable[str], reader: Function | None = None, writer: Function | None = None
) -> None:
    """Add a format, or replace one: `reader(stream, hint, **options)` and `writer(value, stream, **options)`."""
    given = [extensions] if isinstance(extensions, str) else list(extensions) or [name]
    _FORMATS[name.lower()] = Format(name.lower(), tuple(one.lstrip(".").lower() for one in given), reader, writer)


def named(word: str) -> TargetConfig | None:
    """What a word such as `csv`, `gzip` or `csv.gz` overrides; None if it names no format or compression."""
    word = word.lower().lstrip(".")
    first, _, last = word.rpartition(".")
    compression = BY_EXTENSION.get(last)
    name = first if compression else word
    found = _FORMATS.get(_ALIASES.get(name, name)) or _by_extension(name)
    if found or (compression and not name):
        return TargetConfig(found.name if found else None, compression)
    return None


def format_names() -> list[str]:
    return sorted(_FORMATS)


def readers() -> list[tuple[tuple[str, ...], Function | None]]:
    return [(found.extensions, found.reader) for found in _FORMATS.values()]


def extension_for(config: TargetConfig) -> str:
    """The usual ending of a file with this configuration, with its dot."""
    endings = [_FORMATS[config.format].extensions[0]] if config.format else []
    endings += [ending for ending, name in BY_EXTENSION.items() if name == config.compression][:1]
    return "".join(f".{ending}" for ending in endings)


def detect(path: str, config: TargetConfig) -> tuple[Format | None, str | None]:
    """A file's format and compression: from `config`, else from its extension."""
    endings = file_name(path).lower().split(".")[1:]
    compression = BY_EXTENSION[endings.pop()] if endings and endings[-1] in BY_EXTENSION else None
    found = _FORMATS.get(config.format) if config.format else _by_extension(endings[-1]) if endings else None
    option = config.load_options.get(found.name, {}).get("compression") if found and found.separator else None
    return found, config.compression or BY_EXTENSION.get(str(option), compression)


def require(path: str, config: TargetConfig) -> tuple[Format, str | None]:
    found, compression = detect(path, config)
    if found is None and compression != "zip":
        raise UnknownFormatError(
            f"cannot tell the format of {path} from its extension. "
            f"Rename it, or give the format: one of {', '.join(format_names())}."
        )
    return found or ARCHIVE, compression


def resolve(function: Function) -> Callable[..., Any]:
    if not isinstance(function, str):
        return function
    module, _, name = function.partition(":")
    return getattr(import_module(module), name)  # type: ignore[no-any-return]


def _by_extension(extension: str) -> Format | None:
    return next((entry for entry in reversed(_FORMATS.values()) if extension in entry.extensions), None)
