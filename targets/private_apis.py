"""What `targets` relies on in other projects beyond what they document. Each has a test, to fail on an upgrade."""

from __future__ import annotations

from collections.abc import Callable
from typing import IO, TYPE_CHECKING

if TYPE_CHECKING:
    from json import JSONDecodeError

    import yaml
    from fsspec import AbstractFileSystem
    from fsspec.implementations.ftp import FTPFileSystem
    from fsspec.implementations.http import HTTPFileSystem
    from xlsxwriter.worksheet import Worksheet


def is_local(fs: AbstractFileSystem) -> bool:
    return bool(getattr(fs, "local_file", False))


def is_fsspec_file(stream: object) -> bool:
    return hasattr(stream, "fs")


def reopened_without_cache(file: IO[bytes]) -> IO[bytes]:
    """An fsspec file again, such that only the ranges that are asked for travel."""
    return file.fs.open(file.path, "rb", cache_type="none")  # type: ignore[attr-defined, no-any-return]


def ftp_list(fs: FTPFileSystem, folder: str) -> None:
    """Send LIST, and let through the refusal that fsspec takes for an empty folder."""
    fs.ftp.retrlines(f"LIST {folder}", len)


def http_failure(error: FileNotFoundError) -> BaseException | None:
    """What went wrong with a request. fsspec gives every failure as "not found"."""
    return error.__cause__


def http_headers(fs: HTTPFileSystem) -> dict[str, str]:
    """The headers that the user has set for every request."""
    return dict(fs.kwargs.get("headers", {}))


def http_request(fs: HTTPFileSystem, method: str, url: str, body: bytes | IO[bytes] | None) -> tuple[int, str | None]:
    """Any method, with the file system's session and settings. Gives the status, and where a redirect points.

    Raises aiohttp's error from status 400 on.
    """
    from fsspec import asyn

    async def send() -> tuple[int, str | None]:
        session = await fs.set_session()
        options = {**fs.kwargs, "data": body, "allow_redirects": False}
        async with session.request(method, fs.encode_url(url), **options) as answer:
            answer.raise_for_status()
            return answer.status, answer.headers.get("Location")

    return asyn.sync(fs.loop, send)  # type: ignore[no-any-return]


class _AllDigits(float):
    def __format__(self, specification: str) -> str:
        return repr(self).removesuffix(".0").upper()


def write_exact_number(sheet: Worksheet, row: int, column: int, number: float) -> None:
    """xlsxwriter formats a number with 16 digits, and some floats need 17."""
    sheet.write_number(row, column, _AllDigits(number))


def write_exact_text(sheet: Worksheet, row: int, column: int, text: str) -> None:
    """xlsxwriter takes text between `<r>` and `</r>` for its own markup."""
    if text.startswith("<r>") and text.endswith("</r>"):
        sheet.write_rich_string(row, column, text[0], text[1], text[2:])
    else:
        sheet.write_string(row, column, text)


def is_extra_json(error: JSONDecodeError) -> bool:
    """Whether a whole value was read, and more follows. Only the message tells."""
    return error.msg == "Extra data"


def yaml_loader(tag_of: Callable[[str, str], str], check: Callable[[yaml.MappingNode], None]) -> type[yaml.SafeLoader]:
    """A safe loader that asks `tag_of(usual tag, spelling)` of each bare value, and shows `check` each mapping as it
    is written, before `<<` has merged others into it."""
    import yaml

    class Loader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
        def resolve(self, kind: type[yaml.Node], value: str | None, implicit: tuple[bool, bool]) -> str:
            tag: str = super().resolve(kind, value, implicit)
            return tag_of(tag, value) if value is not None and implicit[0] else tag

        def flatten_mapping(self, node: yaml.MappingNode) -> None:
            if node not in checked:
                checked.add(node)
                check(node)
            super().flatten_mapping(node)

    checked: set[yaml.MappingNode] = set()
    return Loader


def is_too_deep_yaml(error: yaml.MarkedYAMLError) -> bool:
    """Whether the parser has met a limit of its own. Only the message tells."""
    return "nesting" in str(error.problem)


def is_unknown_column(duckdb_error: Exception, name: str) -> bool:
    """Only the message tells which name DuckDB could not bind."""
    return f'column "{name}"' in str(duckdb_error).splitlines()[0]
