"""The files and variables behind a command that a task starts. They count if the user vouches for the task."""

from __future__ import annotations

import ast
import os
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import pairwise

from dbnd_like.analysis import trees
from dbnd_like.fingerprint.companions import is_plain_data
from dbnd_like.project import origins

_LONGEST_SCRIPT = 1 << 18
_LONGEST_PROGRAM = 1 << 25
_WORD = r"""[^\s;,|&<>()\[\]='"`]+"""
_OF_ANY_PROGRAM = r"TZ|LANG|LANGUAGE|LC_\w+"  # the C library reads these for it
_OUTPUT = r"""(?:(?<![>=-])>|\s-o\s|\s--out[\w-]*[\s=])\s*["']?([\w./\\:-]+\.[A-Za-z]\w*)"""
_SETTINGS_OF = r"(?i)\.?{}(file|rc|([_-]project)?\.(ya?ml|toml|ini|cfg|conf|json))"  # as a Makefile is of make


class Command:
    """What a command names, and what its scripts name in turn. Paths start from `folder`."""

    def __init__(self, command: Sequence[str], folder: str, search_path: str | None) -> None:
        self._folder = folder
        quoted = [word for text in command for word in re.findall(r'"([^"]+)"', text)]
        texts = [*command, *quoted, *(word for text in command for word in re.findall(r"""[^\s;|&<>()='"`]+""", text))]
        modules = [file for flag, name in pairwise(texts) if flag == "-m" for file in _files_of(name, folder)]
        words = [word for word in dict.fromkeys(texts) if any(map(str.isalnum, word))]
        self.programs = {
            word: found for word in _programs_in(command) if (found := shutil.which(word, path=search_path))
        }
        self.paths = [*self._of_programs(), *(os.path.join(folder, word) for word in words), *modules]
        self.outputs = [os.path.join(folder, word) for word in re.findall(_OUTPUT, " ".join(command))]
        self.variables = set(_variables_in(" ".join(command)))
        for path in self.paths:
            if script := _text_of_script(path):
                self.variables.update(_variables_in(script))
                self.paths += [one for one in dict.fromkeys(self._named_in(path, script)) if one not in self.paths]

    def _of_programs(self) -> Iterator[str]:
        for word, program in self.programs.items():
            yield program
            settings = re.compile(_SETTINGS_OF.format(re.escape(os.path.basename(word))))
            names = os.listdir(self._folder or ".") if os.path.isdir(self._folder or ".") else ()
            yield from (os.path.join(self._folder, name) for name in sorted(filter(settings.fullmatch, names)))

    def _named_in(self, path: str, script: str) -> Iterator[str]:
        """A path may be put together from a folder and a file that are named apart."""
        words = dict.fromkeys(word for word in re.findall(_WORD, script) if any(map(str.isalnum, word)))
        files = [word for word in words if ("." in word or "/" in word) and not word.endswith(".log")]
        files += [os.path.basename(word) for word in files if "/" in word]
        for place in dict.fromkeys([os.path.dirname(path), self._folder]):
            folders = [place, *filter(os.path.isdir, [os.path.join(place, word) for word in words])]
            found = [os.path.join(folder, file) for folder in folders for file in files]
            yield from map(os.path.normpath, filter(os.path.isfile, found))
            if path.endswith(".py"):
                yield from (file for name in _imports(path) for file in _files_of(name, place))


class Programs:
    """Reads each program once, so it serves one run."""

    def __init__(self) -> None:
        self._contents = cache(_contents)
        self.may_read = cache(self._may_read)

    def _may_read(self, program: str, variable: str) -> bool:
        """Whether a program may read a variable that it inherits: it is named for it, or in it."""
        own = os.path.splitext(os.path.basename(program))[0]
        if variable.upper().startswith(f"{own.upper()}_") or re.fullmatch(_OF_ANY_PROGRAM, variable):
            return True
        name, contents = os.fsencode(variable), self._contents(program)
        return len(name) > 2 and name in contents and bool(re.search(rb"%b(?!\w)" % re.escape(name), contents))


def _contents(program: str) -> bytes:
    with suppress(OSError), open(shutil.which(program) or "", "rb") as file:
        return file.read(_LONGEST_PROGRAM)
    return b""


def _variables_in(text: str) -> Iterator[str]:
    """Each language has its own way to read one, so any word counts that is set or that looks like one."""
    for sign, word in re.findall(r"(\$[{(]*|\b)([A-Za-z_]\w*)", text):
        if sign or word in os.environ or (word.isupper() and len(word) > 1):
            yield word


def _text_of_script(path: str) -> str:
    """Empty for data, and for what is installed."""
    ending = os.path.splitext(path)[1].lower()
    is_data = is_plain_data(path) and ending not in ("", ".py")
    if is_data or not os.path.isfile(path) or origins.is_installed(os.path.abspath(path)):
        return ""
    with suppress(OSError), open(path, "rb") as file:
        start = file.read(_LONGEST_SCRIPT)
        return "" if b"\0" in start else start.decode(errors="replace")
    return ""


def _programs_in(command: Sequence[str]) -> list[str]:
    """The words that stand where a shell takes one for a program."""
    found = re.findall(r"(?:^|[\n;|&(`])\s*(?:\w+=\S*\s+)*([\w.+/\\:-]+)(?![^\s;|&)`])", "\n".join(command))
    return list(dict.fromkeys(found))


def _imports(script: str) -> Iterator[str]:
    for node in trees.walk(trees.parse(script)):
        if isinstance(node, ast.Import):
            yield from (one.name for one in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module or ''}.{one.name}".lstrip(".") for one in node.names)


def _files_of(module: str, folder: str) -> Iterator[str]:
    for name in module.split("."):
        folder = os.path.join(folder, name)
        candidates = (f"{folder}.py", os.path.join(folder, "__init__.py"), os.path.join(folder, "__main__.py"))
        yield from filter(os.path.isfile, candidates)
