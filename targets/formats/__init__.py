"""The registry of formats. Built-in readers and writers are imported on first use."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from importlib import import_module
from typing import Any, NamedTuple

from targets.errors import TargetError
from targets.target_config import TargetConfig

# Part of every loaded input's key: raise it whenever a built-in reader gives another value for the same bytes.
READER_VERSION = 1


class Format(NamedTuple):
    name: str
    extensions: tuple[str, ...]
    reader: Callable[..., Any] | str | None  # (stream, hint, **options) -> value, or "module:function"
    writer: Callable[..., None] | str | None  # (value, stream, **options)
    whole_path: bool = False  # the two take a path or URL in place of a stream, and a folder is one value


_FORMATS: dict[str, Format] = {}
_COMPRESSIONS = {"gz": "gzip", "gzip": "gzip"}


def register_format(
    name: str,
    extensions: Iterable[str],
    reader: Callable[..., Any] | str | None = None,
    writer: Callable[..., None] | str | None = None,
) -> None:
    _FORMATS[name] = Format(name, tuple(extension.lstrip(".").lower() for extension in extensions), reader, writer)


for _name, _extensions in {
    "csv": ["csv"],
    "tsv": ["tsv", "tab"],
    "parquet": ["parquet", "pq"],
    "txt": ["txt", "text", "md", "log", "sql", "html"],
    "json": ["json"],
    "yaml": ["yaml", "yml"],
    "pickle": ["pickle", "pkl"],
}.items():
    register_format(_name, _extensions, f"targets.formats.basic:read_{_name}", f"targets.formats.basic:write_{_name}")


_FORMATS["sharded"] = Format(
    "sharded", ("sharded",), "targets.sharded.format:load", "targets.sharded.format:dump", whole_path=True
)


def named(word: str) -> TargetConfig | None:
    """What a word such as `csv`, `gzip` or `csv.gz` overrides; None if it names no format or compression."""
    first, _, last = word.lower().lstrip(".").rpartition(".")
    compression = _COMPRESSIONS.get(last)
    name = first if compression else word.lower().lstrip(".")
    found = _FORMATS.get(name) or _by_extension(name)
    if found or (compression and not name):
        return TargetConfig(found.name if found else None, compression)
    return None


def format_names() -> list[str]:
    return sorted(_FORMATS)


def extension_for(config: TargetConfig) -> str:
    """The usual ending of a file with this configuration, with its dot."""
    endings = [_FORMATS[config.format].extensions[0]] if config.format else []
    endings += [ending for ending, name in _COMPRESSIONS.items() if name == config.compression][:1]
    return "".join(f".{ending}" for ending in endings)


def detect(path: str, config: TargetConfig) -> tuple[Format | None, str | None]:
    """A file's format and compression: from `config`, else from its extension."""
    name = path.partition("?")[0] if path.startswith("http") else path
    endings = name.rstrip("/").rpartition("/")[2].lower().split(".")[1:]
    compression = _COMPRESSIONS[endings.pop()] if endings and endings[-1] in _COMPRESSIONS else None
    found = _FORMATS.get(config.format) if config.format else _by_extension(endings[-1]) if endings else None
    return found, config.compression or compression


def require(path: str, config: TargetConfig) -> tuple[Format, str | None]:
    found, compression = detect(path, config)
    if found is None:
        raise TargetError(
            f"cannot tell the format of {path} from its extension. "
            f"Rename it, or give the format: one of {', '.join(format_names())}."
        )
    return found, compression


def resolve(function: Callable[..., Any] | str) -> Callable[..., Any]:
    if not isinstance(function, str):
        return function
    module, _, name = function.partition(":")
    return getattr(import_module(module), name)  # type: ignore[no-any-return]


def _by_extension(extension: str) -> Format | None:
    return next((entry for entry in reversed(_FORMATS.values()) if extension in entry.extensions), None)
