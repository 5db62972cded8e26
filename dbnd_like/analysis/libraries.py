"""Versions of installed libraries, from their metadata and without importing them."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterator

from dbnd_like.fingerprint.files import FileDigests
from dbnd_like.fingerprint.memo import Memo, decided
from dbnd_like.fingerprint.values import text_digest
from dbnd_like.project.origins import holds_libraries

ABSENT = "absent"  # the version of what cannot be imported
_MOST_BYTES_SEARCHED = 8 << 20
_ENVIRONMENT_WORDS = (b"nviron", b"getenv", b"GetEnv")


def _normal(name: str) -> str:
    return name.lower().replace("-", "_").replace(".", "_")


class Libraries:
    def __init__(self, memo: Memo, files: FileDigests) -> None:
        self._memo = memo
        self._files = files
        self._installed: dict[str, str] | None = None  # distribution -> its metadata folder
        self._environment = ""
        self._reads: dict[tuple[str, str], bool] = {}
        self._searched: dict[str, bytes] = {}

    def versions(self, package: str) -> dict[str, str]:
        """The versions of what provides a top-level package, and of all that this requires."""
        installed = self._scan()
        name = f"library:{package}:{self._environment}"
        # importlib.metadata.packages_distributions() answers this too, in 190 ms a process.
        known = self._memo.recall(name)
        if known is None:
            known = " ".join(self._closure(package))
            self._memo.remember(name, known)
        if not known:
            return {package: self._unpackaged(package)}
        return {found: _version(installed[found]) for found in known.split()}

    def environment(self) -> str:
        """A digest of the names and versions of all that is installed."""
        return text_digest(" ".join(sorted(map(os.path.basename, self._scan().values()))))

    def may_read(self, package: str, variable: str) -> bool:
        """Whether a library may read a variable unseen, in native code or on import: it is named for it, or in it."""
        if variable.upper().startswith(f"{package.upper()}_"):
            return True
        if (package, variable) not in self._reads:
            entry = f"reads:{package}:{variable}:{text_digest(repr(self.versions(package)))}"
            self._reads[package, variable] = decided(self._memo, entry, lambda: self._names(package, variable))
        return self._reads[package, variable]

    def _names(self, package: str, variable: str) -> bool:
        name = os.fsencode(variable)
        spellings = (name + b"\0", b'"%b"' % name, b"'%b'" % name)
        contents = self._contents(package) if len(name) > 2 else b""
        return name in contents and any(one in contents for one in spellings)

    def _contents(self, package: str) -> bytes:
        """Of its small binaries and sources, those that name the environment. All would take seconds."""
        if package not in self._searched:
            own = next(iter(self.versions(package)))
            folders = [one for name, one in self._scan().items() if name.startswith(f"{own}_") or name == own]
            names = [(folder, line.partition(",")[0]) for folder in folders for line in _text(folder, "RECORD").split()]
            paths = [os.path.join(os.path.dirname(folder), name) for folder, name in names]
            binaries = _smallest([path for path in paths if re.search(r"\.(so[.\d]*|dylib|dll|pyd)$", path)])
            sources = _smallest([path for path in paths if path.endswith(".py")])
            self._searched[package] = b"".join(
                one for one in (*binaries, *sources) if any(word in one for word in _ENVIRONMENT_WORDS)
            )
        return self._searched[package]

    def _scan(self) -> dict[str, str]:
        if self._installed is None:
            self._installed = {}
            for folder in reversed(sys.path):
                if holds_libraries(folder) and os.path.isdir(folder):
                    for entry in os.listdir(folder):
                        if entry.endswith((".dist-info", ".egg-info")):
                            self._installed[_normal(entry.partition("-")[0])] = os.path.join(folder, entry)
            self._environment = text_digest(" ".join(sorted(self._installed.values())))
        return self._installed

    def _closure(self, package: str) -> list[str]:
        installed = self._scan()
        found = [_normal(package)] if _normal(package) in installed else self._providers(package)
        for name in found:
            for line in _text(installed[name], "METADATA").partition("\n\n")[0].splitlines():
                required = line.startswith("Requires-Dist:") and re.match(r"\s*([\w.-]+)", line[14:])
                if required and "extra ==" not in line and _normal(required[1]) in installed.keys() - found:
                    found.append(_normal(required[1]))
        return found

    def _providers(self, package: str) -> list[str]:
        return [
            name
            for name, folder in sorted(self._scan().items())
            if any(f"\n{package}{ending}" in "\n" + _text(folder, "RECORD") for ending in "/.")
            or package in _text(folder, "top_level.txt").split()
        ]

    def _unpackaged(self, package: str) -> str:
        """With no metadata to go by, a library is known by its source files."""
        from importlib.util import find_spec

        try:
            spec = find_spec(package)
        except (ImportError, ValueError):
            spec = None
        if spec is None:
            return ABSENT
        patterns = [os.path.join(folder, "**", "*.py") for folder in spec.submodule_search_locations or ()]
        return text_digest(" ".join(map(self._files.of_tree, patterns or [spec.origin or package])))[:8]


def _smallest(paths: list[str]) -> Iterator[bytes]:
    room = _MOST_BYTES_SEARCHED
    for size, path in sorted((os.path.getsize(path), path) for path in paths if os.path.isfile(path)):
        if (room := room - size) >= 0:
            with open(path, "rb") as file:
                yield file.read()


def _version(folder: str) -> str:
    version = os.path.splitext(os.path.basename(folder))[0].partition("-")[2]
    # What was installed from a path or a commit can change and keep its version.
    if os.path.exists(os.path.join(folder, "direct_url.json")) and not os.path.exists(
        f"{folder}/../../../../conda-meta"
    ):
        sources = [line for line in _text(folder, "RECORD").splitlines() if ".py," in line]
        return f"{version}+{text_digest(' '.join(sorted(sources)))[:8]}"
    return version


def _text(folder: str, name: str) -> str:
    try:
        with open(os.path.join(folder, name), encoding="utf-8", errors="replace") as file:
            return file.read()
    except OSError:
        return ""
