"""A function's parameters as it declares them. Importing `inspect` would cost every run a tenth of its start."""

from __future__ import annotations

from types import FunctionType
from typing import Any

from dbnd_like.params.builder import MISSING
from dbnd_like.params.type_comments import hints_in_comments
from targets.annotations import annotations_of, signature_of

POSITIONAL_ONLY, POSITIONAL, REST, KEYWORD_ONLY, EXTRA = range(5)  # the numbers of inspect.Parameter's kinds
_HAS_REST, _HAS_EXTRA, _COROUTINE = 0x04, 0x08, 0x80
_GENERATOR = 0x20 | 0x200  # plain or async


def _adopt_type_comments(func: object) -> None:
    """As annotations they also reach a worker that is sent the function without its source."""
    while (inner := getattr(func, "__wrapped__", getattr(func, "__func__", None))) is not None:
        func = inner
    if type(func) is FunctionType and (hints := hints_in_comments(func)):
        func.__annotations__ = hints | annotations_of(func)


class Declared:
    """`entries` are (name, kind, default, annotation); what is not given is MISSING."""

    entries: list[tuple[str, int, Any, Any]]
    returns: Any

    def __init__(self, func: Any) -> None:
        _adopt_type_comments(func)
        if type(func) is FunctionType and not func.__dict__:
            self._from_code(func)
        else:
            self._from_inspect(func)

    def _from_code(self, func: FunctionType) -> None:
        code, notes = func.__code__, annotations_of(func)
        kinds = [POSITIONAL_ONLY if n < code.co_posonlyargcount else POSITIONAL for n in range(code.co_argcount)]
        kinds += [KEYWORD_ONLY] * code.co_kwonlyargcount
        kinds += [kind for kind, flag in ((REST, _HAS_REST), (EXTRA, _HAS_EXTRA)) if code.co_flags & flag]
        last_first = reversed(code.co_varnames[: code.co_argcount]), reversed(func.__defaults__ or ())
        defaults = dict(zip(*last_first, strict=False)) | (func.__kwdefaults__ or {})
        named = sorted(zip(code.co_varnames, kinds, strict=False), key=lambda entry: entry[1])
        self.entries = [(name, kind, defaults.get(name, MISSING), notes.get(name, MISSING)) for name, kind in named]
        self.returns = notes.get("return", MISSING)
        self.namespace = func.__globals__
        self.is_async, self.is_generator = bool(code.co_flags & _COROUTINE), bool(code.co_flags & _GENERATOR)

    def _from_inspect(self, func: Any) -> None:
        import inspect

        def given(value: object) -> Any:
            return MISSING if value is inspect.Parameter.empty else value

        try:
            native = signature_of(func)
        except ValueError:  # some built-in functions do not tell
            native = inspect.signature(lambda *args, **kwargs: None)
        every = native.parameters.values()
        self.entries = [(one.name, int(one.kind), given(one.default), given(one.annotation)) for one in every]
        self.returns = given(native.return_annotation)
        inner = inspect.unwrap(func)
        self.namespace = getattr(inner, "__globals__", {})
        self.is_async = inspect.iscoroutinefunction(inner)
        self.is_generator = inspect.isgeneratorfunction(inner) or inspect.isasyncgenfunction(inner)
