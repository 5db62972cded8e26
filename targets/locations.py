"""From a path, folder, glob or URL to the files behind it."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from targets import limits
from targets.errors import MissingTargetError, TargetError
from targets.extras import require

_MARKS = ("ETag", "etag", "generation", "VersionId", "version_id", "md5Hash")
_LITTER = ("thumbs.db", "desktop.ini")


class Part(NamedTuple):
    """One file of a target."""

    path: str
    partition: tuple[tuple[str, str], ...] = ()  # its `key=value` folders, as they are spelled
    mark: str | None = None  # a remote object's version or ETag: equal marks mean equal content


def is_url(path: str) -> bool:
    return "://" in path


def is_web(path: str) -> bool:
    return path[:8].lower().startswith(("http://", "https://"))


def is_pattern(path: str) -> bool:
    return any(char in path for char in "*?[")


def is_data(relative: str) -> bool:
    """False for hidden files, markers such as `_SUCCESS`, lock files, and all inside such folders."""
    *folders, name = relative.split("/")
    if any(folder.startswith(".") or (folder.startswith("_") and "=" not in folder) for folder in folders):
        return False
    return not name.startswith((".", "_", "~$")) and name.lower() not in _LITTER


def file_name(path: str) -> str:
    if is_web(path):
        path = re.split("[?#]", path)[0]
    elif is_url(path):  # in a chain such as zip://a.csv::s3://b/c.zip, the first link names the file
        path = next(filter(is_url, path.split("::"))).partition("?versionId=")[0]
    return path.rstrip("/").rpartition("/")[2]


def filesystem(url: str) -> tuple[Any, str]:
    """The fsspec file system of a URL, with no listing remembered, and the path inside it."""
    import fsspec

    protocol = url.partition("://")[0].lower()
    if protocol in ("s3", "s3a"):
        require("s3fs", "s3")
    if is_web(url):
        # By default a download ends after five minutes, and a query is spelled anew, which can spoil its signature.
        patience = require("aiohttp", "http").ClientTimeout(sock_connect=30, sock_read=300)
        client = {"timeout": patience, **fsspec.config.conf.get(protocol, {}).get("client_kwargs", {})}
        is_encoded = "?" in url and url.isascii() and " " not in url
        fs, path = fsspec.filesystem(protocol, client_kwargs=client, **({"encoded": True} if is_encoded else {})), url
    else:
        fs, path = fsspec.url_to_fs(url)
    fs.invalidate_cache()
    return fs, path


def natural_order(path: str) -> tuple[list[Any], str]:
    pieces = re.split(r"(\d+)", path.replace("/", "\0"))  # a folder's files stay together
    return [int(piece) if index % 2 else piece for index, piece in enumerate(pieces)], path


def find_parts(path: str, *, everything: bool = False) -> list[Part]:
    """The files that `path` names, in natural order. `everything` keeps hidden and marker files."""
    found = _remote_parts(path, everything) if is_url(path) else _local_parts(path, everything)
    if not found:
        problem = "matches no files" if is_pattern(path) and not is_web(path) else "does not exist or holds no files"
        raise MissingTargetError(f"{path} {problem}. Check the path.")
    return sorted(found, key=lambda part: natural_order(part.path))


def _partition(relative: str) -> tuple[tuple[str, str], ...]:
    folders = (folder.partition("=") for folder in relative.split("/")[:-1])
    return tuple((key, value) for key, equals, value in folders if key and equals)


def _fixed_start(pattern: str) -> str:
    """The folders of a pattern before its first wildcard, with their last slash."""
    fixed = re.split(r"[*?\[]", pattern)[0]
    return fixed[: fixed.rfind("/") + 1]


def _is_wanted(relative: str, pattern: str) -> bool:
    """Whether a match counts. A pattern that spells out a leading dot or underscore asks for such names."""
    spelled = [piece for piece in pattern.split("/") if piece.startswith((".", "_"))]
    if not spelled:
        return is_data(relative)
    from fnmatch import fnmatchcase

    names = ("x" if any(fnmatchcase(name, piece) for piece in spelled) else name for name in relative.split("/"))
    return is_data("/".join(names))


def _searched(pattern: str) -> list[str]:
    """Patterns for the folders that a search for `pattern` goes through."""
    steps = pattern.split("/")
    return ["/".join(steps[:depth]) for depth in range(1, len(steps))]


def _local_parts(path: str, everything: bool) -> list[Part]:
    if os.path.isdir(path):
        root, pattern, matches = os.path.join(path, ""), "", [path]
    elif os.path.exists(path):
        return [Part(path)]
    elif is_pattern(path):
        import glob

        root, pattern = os.path.dirname(path), os.path.basename(path)
        while root and not os.path.isdir(root):  # a real folder is literal, even if its name has brackets
            root, pattern = os.path.dirname(root), f"{os.path.basename(root)}/{pattern}"
        root = os.path.join(root, "")
        for step in _searched(pattern):  # glob passes over a folder that it may not list
            for folder in glob.glob(f"{step}/", root_dir=root or None, recursive=True):
                if _is_wanted(f"{folder}x", pattern):
                    os.scandir(root + folder).close()
        matches = [
            root + match
            for match in glob.glob(pattern, root_dir=root or None, recursive=True, include_hidden=everything)
        ]
    else:
        return []
    files = {file: file[len(root) :] for match in matches for file in _walk(match, everything)}
    return [Part(file, _partition(name)) for file, name in files.items() if everything or _is_wanted(name, pattern)]


def _walk(path: str, everything: bool, above: tuple[str, ...] = ()) -> Iterator[str]:
    if not os.path.isdir(path):
        yield path
        return
    real = os.path.realpath(path)
    if real in above:  # a link back to a folder that is being listed
        return
    if len(above) > limits.NESTING:
        raise TargetError(f"its folders nest deeper than the limit of {limits.NESTING}. Name a folder further down.")
    with os.scandir(path) as listing:
        entries = list(listing)
    for entry in entries:
        if not entry.is_dir():
            yield entry.path
        elif everything or is_data(f"{entry.name}/x"):
            yield from _walk(entry.path, everything, (*above, real))


def _remote_parts(url: str, everything: bool) -> list[Part]:
    fs, path = filesystem(url)
    is_page = is_web(url) and not url.endswith("/") and "*" not in url.partition("?")[0]
    try:
        info = fs.info(path)
        if is_page or (info["type"] == "file" and not url.endswith("/")):
            return [Part(url, mark=_mark(info))]
        if "?" in url and "?" not in path:
            raise TargetError("this file system takes ? for the start of a query. Write * in its place.")
        root, pattern, found = path.rstrip("/") + "/", "", fs.find(path, withdirs=not fs.async_impl, detail=True)
    except FileNotFoundError as error:
        cause = error.__cause__  # fsspec gives every failure of a web request as "not found"
        if is_web(url) and cause and getattr(cause, "status", None) not in (404, 410):
            raise TargetError(f"{cause}. Check the address, the server and the credentials.") from None
        if is_page or not is_pattern(path):
            return []
        root = _fixed_start(path)
        pattern, found = path[len(root) :], fs.glob(path, detail=True)
        for folder in [name for name, info in found.items() if info["type"] == "directory"]:
            found |= fs.find(folder, withdirs=not fs.async_impl, detail=True)
    if not fs.async_impl:
        searched = {
            name: info for step in _searched(pattern) for name, info in fs.glob(root + step, detail=True).items()
        }
        for name, info in (searched | found).items():
            if info["type"] == "directory" and _is_wanted(f"{name[len(root) :]}/x", pattern):
                _check_listable(fs, name)
    # The URL's own start is kept: it may hold a host and a login, which the file system's names lack.
    start = url.rstrip("/").removesuffix(path.strip("/"))
    files = {name: info for name, info in found.items() if info["type"] == "file" and not name.endswith("/")}
    return [
        Part(
            start + name.lstrip("/") if start != url.rstrip("/") else url.rstrip("/") + "/" + name[len(root) :],
            _partition(name[len(root) :]),
            _mark(info),
        )
        for name, info in files.items()
        if everything or _is_wanted(name[len(root) :], pattern)
    ]


def _check_listable(fs: Any, folder: str) -> None:
    """A search passes over a folder that it may not list, and over FTP even a listing does."""
    if not fs.ls(folder) and hasattr(fs, "ftp"):
        from ftplib import error_perm

        try:
            fs.ftp.retrlines(f"LIST {folder}", len)
        except error_perm as error:
            raise PermissionError(f"{folder} cannot be listed ({str(error).rstrip('.')})") from None


def _mark(info: Mapping[str, Any]) -> str | None:
    marks = (str(info[name]) for name in _MARKS if info.get(name))
    # A weak ETag promises only a similar content, and "null" is the version of an unversioned object.
    return next((mark.strip('"') for mark in marks if not mark.startswith("W/") and mark != "null"), None)
