"""The files behind a command that a task starts. They count if the user vouches for the task."""

from __future__ import annotations

import ast
import os
import re
import shutil
from collections.abc import Iterator, Sequence
from itertools import pairwise

from dbnd_like.analysis import trees


def files_named(command: Sequence[str], folder: str, search_path: str | None) -> Iterator[str]:
    """What its words may name, seen from `folder`: programs, scripts with the modules that they import, and data."""
    quoted = [word for text in command for word in re.findall(r'"([^"]+)"', text)]
    texts = [*command, *quoted, *(word for text in command for word in re.findall(r"""[^\s;|&<>()='"`]+""", text))]
    words = [word for word in dict.fromkeys(texts) if any(map(str.isalnum, word))]
    yield from filter(None, [shutil.which(word, path=search_path) for word in _programs_in(command)])
    modules = [file for flag, name in pairwise(texts) if flag == "-m" for file in _files_of(name, folder)]
    paths = [*(os.path.join(folder, word) for word in words), *modules]
    scripts = [path for path in paths if path.endswith(".py") and os.path.isfile(path)]
    for script in scripts:
        places = (os.path.dirname(script), folder)
        imported = [file for name in _imports(script) for place in places for file in _files_of(name, place)]
        scripts += [file for file in dict.fromkeys(imported) if file not in scripts]
    yield from dict.fromkeys([*paths, *scripts])


def _programs_in(command: Sequence[str]) -> list[str]:
    """The words that stand where a shell takes one for a program."""
    found = re.findall(r"(?:^|[\n;|&(`])\s*(?:\w+=\S*\s+)*([\w.+-]+)(?![^\s;|&)`])", "\n".join(command))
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
