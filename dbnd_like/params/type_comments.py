"""Hints that are written as `# type:` comments, as code from DBND often has them."""

from __future__ import annotations

import os
from functools import lru_cache
from types import FunctionType
from typing import TYPE_CHECKING

from dbnd_like.errors import UsageError

if TYPE_CHECKING:
    import ast


def hints_in_comments(func: FunctionType) -> dict[str, str]:
    """As `__annotations__` would hold them."""
    code = func.__code__
    try:
        status = os.stat(code.co_filename)
        source = _commented_source(code.co_filename, status.st_mtime_ns, status.st_size)
    except OSError:  # as for a notebook's cell
        import linecache

        source = "".join(linecache.getlines(code.co_filename)).encode()
    function = _functions(source).get(code.co_firstlineno) if _has_hints(source) else None
    if function is None or function.name != code.co_name:
        return {}
    given = function.args
    every = [*given.posonlyargs, *given.args, given.vararg, *given.kwonlyargs, given.kwarg]
    names = [one.arg for one in every if one]
    hints = {one.arg: one.type_comment for one in every if one and one.type_comment}
    if function.type_comment and function.type_comment.startswith("("):
        try:
            hints.update(_of_whole(function.type_comment, names))
        except (SyntaxError, ValueError):
            raise UsageError(
                f"{func.__name__}: the comment `# type: {function.type_comment}` does not fit ({', '.join(names)}). "
                "Write `# type: (A, B) -> C`, with a type for each parameter."
            ) from None
    return hints


def _of_whole(comment: str, names: list[str]) -> dict[str, str]:
    import ast

    tree = ast.parse(comment, mode="func_type")
    types = [ast.unparse(one) for one in tree.argtypes]
    if len(types) == len(names) - 1 and names[0] in ("self", "cls"):
        names = names[1:]
    by_name = {} if types == ["..."] else dict(zip(names, types, strict=True))
    return {**by_name, "return": ast.unparse(tree.returns)}


def _has_hints(source: bytes) -> bool:
    """Most files have none, and are not parsed."""
    return source.count(b"# type:") + source.count(b"#type:") > source.count(b"type: ignore")


@lru_cache(16)
def _commented_source(filename: str, *version: int) -> bytes:
    with open(filename, "rb") as file:
        source = file.read()
    return source if _has_hints(source) else b""


@lru_cache(16)
def _functions(source: bytes) -> dict[int, ast.FunctionDef | ast.AsyncFunctionDef]:
    """By their first lines."""
    import ast

    lines = source.splitlines(keepends=True)
    while True:
        try:
            tree = ast.parse(b"".join(lines), type_comments=True)
            break
        except SyntaxError as error:  # a comment such as `# type: retail` stands where no hint can
            number = min(error.lineno or 1, len(lines)) - 1
            if b"type:" not in lines[number]:
                return {}
            lines[number] = lines[number].replace(b"type:", b"")
    functions = (node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef))
    return {min(one.lineno for one in (node, *node.decorator_list)): node for node in functions}
