"""Python trusts a .pyc by its source's size and whole seconds of mtime, so a quick edit can leave old code running."""

from __future__ import annotations

import marshal
import os
import sys
from contextlib import suppress
from importlib.machinery import PathFinder
from typing import Any

from dbnd_like.errors import UsageError
from dbnd_like.project.origins import is_project_file, project_modules
from targets import system

_HEADER = 16


def _discard_if_stale(source: str, cached: str | None) -> bool:
    if not cached:
        return False
    try:
        status = os.stat(source)
        if os.stat(cached).st_mtime_ns > system.changed_at(source, status):
            return False
        with open(cached, "rb") as file:
            compiled = file.read()
        vouches_for = b"".join(
            (n & 0xFFFFFFFF).to_bytes(4, "little") for n in (0, int(status.st_mtime), status.st_size)
        )
        if compiled[4:_HEADER] != vouches_for:  # Python sees this by itself
            return False
        with open(source, "rb") as file:
            is_stale = marshal.loads(compiled[_HEADER:]) != compile(file.read(), source, "exec", dont_inherit=True)
    except SyntaxError:
        is_stale = True
    except (OSError, ValueError, EOFError):
        return False
    with suppress(OSError):
        os.unlink(cached) if is_stale else os.utime(cached)
    return bool(is_stale)


def refuse_stale_imports() -> None:
    """For modules that were imported before we had a say."""
    sources = [(str(module.__file__), vars(module).get("__cached__")) for module in project_modules()]
    if stale := [system.relative(source) for source, cached in sources if _discard_if_stale(source, cached)]:
        raise UsageError(
            f"{', '.join(stale)} was edited, but Python loaded its old cached bytecode. That is now removed: run again."
        )


class _FreshFinder:
    @classmethod
    def find_spec(cls, fullname: str, path: Any = None, target: Any = None) -> Any:
        spec = PathFinder.find_spec(fullname, path, target)
        if spec is not None:
            check(spec)
        return spec


def check(spec: Any) -> None:
    if spec.origin and spec.origin.endswith(".py") and is_project_file(spec.origin):
        _discard_if_stale(spec.origin, spec.cached)


def import_fresh_code() -> None:
    """From now on, project modules are imported as their files read."""
    if _FreshFinder not in sys.meta_path:
        sys.meta_path.insert(sys.meta_path.index(PathFinder), _FreshFinder)
