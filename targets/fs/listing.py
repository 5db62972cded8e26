"""From a path, folder, glob or URL to the files behind it."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING

from targets import limits
from targets.errors import MissingTargetError, TargetError
from targets.fs import remote_at
from targets.fs.paths import is_data, is_pattern, is_url, is_web, join, natural_order, plain, split_tail
from targets.named_tuple import NamedTuple
from targets.system import slashed

if TYPE_CHECKING:
    from targets.fs.remote import Entry, Remote

_STORE = ".dbnd"  # changes with every run, and is no part of the folder that it lies in


class Part(NamedTuple):
    """One file of a target."""

    path: str
    partition: tuple[tuple[str, ...], ...] = ()  # its `key=value` folders as they are spelled, each with any noted type
    mark: str | None = None  # a remote object's version or ETag: equal marks mean equal content
    is_commit: bool = False  # it stands for a whole Delta table, as of that commit


def find_parts(path: str, *, everything: bool = False, also: Sequence[str] = ()) -> list[Part]:
    """The files that `path` names, in natural order.

    `everything` keeps hidden and marker files, and `also` those in hidden folders of these names.
    """
    found = _remote_parts(path, everything, also) if is_url(path) else _local_parts(slashed(path), everything, also)
    if not found:
        problem = "matches no files" if is_pattern(path) and not is_web(path) else "does not exist or holds no files"
        raise MissingTargetError(f"{path} {problem}. Check the path.")
    return sorted(found, key=lambda part: natural_order(plain(part.path)))


def _partition(relative: str) -> tuple[tuple[str, str], ...]:
    folders = (folder.partition("=") for folder in relative.split("/")[:-1])
    return tuple((key, value) for key, equals, value in folders if key and equals)


def _is_wanted(relative: str, pattern: str, also: Sequence[str] = ()) -> bool:
    """Whether a match counts. A pattern that spells out a leading dot or underscore asks for such names."""
    spelled = [piece for piece in pattern.split("/") if piece.startswith((".", "_"))]
    spelled += [name for name in also if name in relative]
    if not spelled:
        return is_data(relative)
    names = ("x" if any(fnmatchcase(name, piece) for piece in spelled) else name for name in relative.split("/"))
    return is_data("/".join(names))


def _searched(pattern: str) -> list[str]:
    """Patterns for the folders that a search for `pattern` goes through."""
    steps = pattern.split("/")
    return ["/".join(steps[:depth]) for depth in range(1, len(steps))]


def _local_parts(path: str, everything: bool, also: Sequence[str]) -> list[Part]:
    if os.path.isdir(path):
        root, pattern, matches = slashed(os.path.join(path, "")), "", [path]
    elif os.path.exists(path):
        return [Part(path)]
    elif is_pattern(path):
        import glob

        root, pattern = os.path.dirname(path), os.path.basename(path)
        while root and not os.path.isdir(root):  # a real folder is literal, even if its name has brackets
            root, pattern = os.path.dirname(root), f"{os.path.basename(root)}/{pattern}"
        root = slashed(os.path.join(root, ""))
        for step in _searched(pattern):  # glob passes over a folder that it may not list
            for folder in map(slashed, glob.glob(f"{step}/", root_dir=root or None, recursive=True)):
                if _is_wanted(f"{folder}x", pattern):
                    os.scandir(root + folder).close()
        matches = [
            root + match
            for match in glob.glob(pattern, root_dir=root or None, recursive=True, include_hidden=everything)
        ]
    else:
        return []
    files = {file: file[len(root) :] for match in matches for file in map(slashed, _walk(match, everything, also))}
    wanted = (file for file, name in files.items() if everything or _is_wanted(name, pattern, also))
    return [Part(file, _partition(files[file])) for file in wanted]


def _walk(path: str, everything: bool, also: Sequence[str], above: tuple[str, ...] = ()) -> Iterator[str]:
    if not os.path.isdir(path):
        yield path
        return
    real = os.path.realpath(path)
    if real in above:  # a link back to a folder that is being listed
        return
    _check_depth(len(above))
    with os.scandir(path) as listing:
        entries = list(listing)
    for entry in entries:
        if not entry.is_dir():
            yield entry.path
        elif (everything and entry.name != _STORE) or entry.name in also or is_data(f"{entry.name}/x"):
            yield from _walk(entry.path, everything, also, (*above, real))


def _check_depth(depth: int) -> None:
    if depth > limits.NESTING:
        raise TargetError(f"its folders nest deeper than the limit of {limits.NESTING}. Name a folder further down.")


def _remote_parts(url: str, everything: bool, also: Sequence[str]) -> list[Part]:
    remote, (start, tail) = remote_at(url), split_tail(url)
    path = start if is_web(url) else remote.connect()[1]
    if "?" in start and "?" not in path:
        raise TargetError("this file system takes ? for the start of a query. Write * in its place.")
    # On the web [ is an ordinary character, and a page may answer to any name.
    wildcard = re.search(r"\*" if is_web(url) else r"[*?\[]", path)
    entry = None if is_web(url) and (wildcard or start.endswith("/")) else _entry(remote)
    if entry and not entry.is_folder and not start.endswith("/"):
        return [Part(url, mark=entry.mark)]
    if wildcard and not entry:
        # The URL's own start is kept: it may hold a host and a login, which the file system's path lacks.
        spelled = path[path.rfind("/", 0, wildcard.start()) + 1 :].rstrip("/")
        remote = remote_at(start.rstrip("/").removesuffix(spelled) + tail)
    elif not entry and not start.endswith("/"):
        return []
    files = _Search(remote, plain(url).removeprefix(plain(remote.url)).rstrip("/"), everything, also).files()
    return [Part(join(remote.url, file.name), _partition(file.name), file.mark) for file in files]


def _entry(remote: Remote) -> Entry | None:
    try:
        return remote.entry()
    except FileNotFoundError:
        return None


class _Search:
    """The files of a remote folder that match a pattern, or lie in a folder that does, by their names from there."""

    def __init__(self, remote: Remote, pattern: str, everything: bool, also: Sequence[str]) -> None:
        self._remote = remote
        self._pattern = pattern
        self._steps = pattern.split("/") if pattern else []
        self._everything = everything
        self._also = also

    def files(self) -> list[Entry]:
        if self._remote.is_object_store:
            found = self._remote.tree(prefix=re.split(r"[*?\[]", self._pattern)[0])
        else:
            found = list(self._walk("", [], 0))
        return [file for file in found if self._is_wanted(file.name) and _matches(file.name.split("/"), self._steps)]

    def _is_wanted(self, name: str) -> bool:
        return self._everything or _is_wanted(name, self._pattern, self._also)

    def _walk(self, folder: str, above: list[set[Entry]], before_link: int) -> Iterator[Entry]:
        """`above` are the listings on the way here. The first `before_link` of them came before the last link."""
        _check_depth(len(above))
        try:
            entries = set(self._remote.entries(folder.rstrip("/")))
        except FileNotFoundError:
            if above and is_web(self._remote.url):
                raise TargetError(f"its index page links to {folder}, which is not there. Check the server.") from None
            return
        if entries in above[:before_link]:  # a link back to a folder that is being listed
            return
        for entry in entries:
            name = folder + entry.name
            if not entry.is_folder:
                yield entry._replace(name=name)
            elif self._is_wanted(f"{name}/x") and _matches(name.split("/"), self._steps, is_folder=True):
                yield from self._walk(f"{name}/", [*above, entries], len(above) + 1 if entry.is_link else before_link)


def _matches(names: Sequence[str], steps: Sequence[str], *, is_folder: bool = False) -> bool:
    """Whether a path, or a folder above it, matches a pattern. For a folder: whether anything in it can."""
    if not steps or not names:
        return not steps or is_folder
    if steps[0] == "**":
        return _matches(names, steps[1:], is_folder=is_folder) or _matches(names[1:], steps, is_folder=is_folder)
    return fnmatchcase(names[0], steps[0]) and _matches(names[1:], steps[1:], is_folder=is_folder)
