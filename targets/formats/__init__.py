"""File formats: which there are, and which one a file has. The built-in ones are listed in `builtin`."""

from __future__ import annotations

from collections.abc import Iterable

from targets.errors import UnknownFormatError
from targets.formats import builtin
from targets.formats.base import Format, Function
from targets.fs.compression import BY_EXTENSION
from targets.fs.paths import file_name, is_table_url
from targets.target_config import TargetConfig

# Part of every loaded input's key: raise it whenever a built-in reader gives another value for the same bytes.
READER_VERSION = 5

_FORMATS = {found.name: found for found in builtin.FORMATS}
_ALIASES = {"numpy": "npy"}
ARCHIVE = Format("zip", ("zip",))  # a zip file whose members' names give their formats


def register_format(
    name: str, extensions: Iterable[str], reader: Function | None = None, writer: Function | None = None
) -> None:
    """Add a format, or replace one: `reader(stream, hint, **options)` and `writer(value, stream, **options)`."""
    given = [extensions] if isinstance(extensions, str) else list(extensions) or [name]
    _FORMATS[name.lower()] = Format(name.lower(), tuple(one.lstrip(".").lower() for one in given), reader, writer)


def registered_formats() -> list[Format]:
    """Those that users have added, for `add_formats` in another process."""
    return [found for found in _FORMATS.values() if found not in builtin.FORMATS]


def add_formats(added: Iterable[Format]) -> None:
    _FORMATS.update({found.name: found for found in added})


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


def table_formats() -> set[str]:
    return {found.name for found in builtin.FORMATS if found.holds_table}


def readers() -> list[tuple[tuple[str, ...], Function | None]]:
    return [(found.extensions, found.reader) for found in _FORMATS.values()]


def extension_for(config: TargetConfig) -> str:
    """The usual ending of a file with this configuration, with its dot."""
    endings = [_FORMATS[config.format].extensions[0]] if config.format else []
    endings += [ending for ending, name in BY_EXTENSION.items() if name == config.compression][:1]
    return "".join(f".{ending}" for ending in endings)


def detect(path: str, config: TargetConfig) -> tuple[Format | None, str | None]:
    """A file's format and compression: from `config`, else from its extension."""
    if is_table_url(path):
        return _FORMATS["db"], None
    endings = file_name(path).lower().split(".")[1:]
    compression = BY_EXTENSION[endings.pop()] if endings and endings[-1] in BY_EXTENSION else None
    found = _FORMATS.get(config.format) if config.format else _by_extension(endings[-1] if endings else None)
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


def _by_extension(extension: str | None) -> Format | None:
    for found in reversed(_FORMATS.values()):
        if extension in found.extensions or extension in found.read_only_extensions:
            return found
    return None
