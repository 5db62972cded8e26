"""What the spelling of a path or URL tells. Nothing here touches a file."""

from __future__ import annotations

import os
import re

from targets import system

_LITTER = ("thumbs.db", "desktop.ini")


def is_url(path: str) -> bool:
    return "://" in path and path[1:4] != "://"  # C://data is on a drive


def spelled(location: str) -> str:
    """A path or URL as a target keeps it: a local one has no `file://`, and has slashes on every system."""
    path = location.removeprefix("file://")
    if not system.WINDOWS or is_url(path):
        return path
    return system.slashed(path[1:] if re.match(r"/[A-Za-z]:", path) else path)


def is_web(path: str) -> bool:
    return path[:8].lower().startswith(("http://", "https://"))


def is_table_url(path: str) -> bool:
    return path[:5].lower() == "db://"


def is_pattern(path: str) -> bool:
    return any(char in path for char in "*?[")


def is_data(relative: str) -> bool:
    """False for hidden files, markers such as `_SUCCESS`, lock files, and all inside such folders."""
    *folders, name = relative.split("/")
    if any(folder.startswith(".") or (folder.startswith("_") and "=" not in folder) for folder in folders):
        return False
    return not name.startswith((".", "_", "~$")) and name.lower() not in _LITTER


def split_tail(path: str) -> tuple[str, str]:
    """The start that ends with the file's name, and what follows: a query, or the rest of `zip://a.csv::b.zip`."""
    if not is_url(path):
        return path, ""
    marker = re.compile("[?#]" if is_web(path) else r"::(?![0-9a-fA-F:]*\])|\?versionId=")
    end = found.start() if (found := marker.search(path, path.index("://"))) else len(path)
    return path[:end], path[end:]


def file_name(path: str) -> str:
    return split_tail(spelled(path))[0].rstrip("/").rpartition("/")[2]


def name_of_copy(url: str) -> str:
    """For a local copy of a remote file or folder. It has no query, which may hold a secret."""
    return os.path.basename(url.partition("?")[0].rstrip("/"))


def join(folder: str, name: str) -> str:
    """The path or URL of `name`, which may have slashes, in `folder`."""
    if not name:
        return folder
    if is_web(folder):
        from urllib.parse import quote

        name = quote(name, safe="/=", errors="surrogateescape")
    start, tail = split_tail(folder)
    return f"{start}{'' if start.endswith('/') else '/'}{name}{tail}"


def plain(path: str) -> str:
    """`path` without its tail, and with the names in it as they are on the server."""
    if is_web(path):
        from urllib.parse import unquote

        return unquote(split_tail(path)[0], errors="surrogateescape")
    return split_tail(path)[0]


def natural_order(path: str) -> tuple[list[int | str], str]:
    pieces = re.split(r"(\d+)", path.replace("/", "\0"))  # a folder's files stay together
    return [int(piece) if index % 2 else piece for index, piece in enumerate(pieces)], path
