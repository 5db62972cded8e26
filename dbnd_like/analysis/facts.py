"""What the code of one function says, and the memo of that: reading it anew takes a millisecond."""

from __future__ import annotations

import functools
import json
import marshal
import sys
from collections.abc import Iterator, Sequence
from opcode import opmap
from types import CodeType
from typing import TYPE_CHECKING, Any

from xxhash import xxh3_128_hexdigest

from dbnd_like.fingerprint.memo import Memo
from dbnd_like.fingerprint.values import as_written
from targets.named_tuple import NamedTuple

if TYPE_CHECKING:
    from dbnd_like.analysis.trees import SourceFiles

_ANALYSIS_VERSION = f"10:{sys.version_info[:3]}"
KEY = "["  # starts a step that is a literal key, in JSON, and no attribute
_GLOBAL_SHIFTS = {opmap["LOAD_GLOBAL"]: 1, opmap["STORE_GLOBAL"]: 0, opmap["LOAD_NAME"]: 0}  # of their arguments
_MOST_UNUSED = 200  # of a file's analyses, which include those of its earlier versions


class Facts(NamedTuple):
    """Stored as a list without its empty end, so the fields that most functions have come first."""

    digest: str
    globals: Sequence[str] = ()  # uses of each kind of name, with the attributes and keys taken of it, joined by dots
    attributes: Sequence[str] = ()
    methods: Sequence[str] = ()  # the attributes that are called
    actions: Sequence[str] = ()  # as in changes.actions
    doubtful_actions: Sequence[str] = ()
    changes: Sequence[str] = ()  # dotted names that it plainly changes, other than by filling a cache
    unread: Sequence[str] = ()  # the first names of changes that the function does nothing else with
    closure: Sequence[str] = ()
    imports: Sequence[Sequence[Any]] = ()  # uses of names that it imports: level, module, path, and as spelled
    assigned: Sequence[str] = ()  # globals and closure variables
    texts: Sequence[str] = ()  # absolute paths, and words for times
    evaluates: Sequence[str] = ()  # methods such as `query` that it uses
    fills: Sequence[tuple[str, bool]] = ()  # the dotted name of each cache that it fills, and whether that has keys
    subtracted: Sequence[str] = ()  # names that it uses only as in `time.time() - name`


class Statement(NamedTuple):
    """Of a module, or of a function that runs outside tasks."""

    first: int
    last: int
    digest: str
    calls: Sequence[str]  # dotted names
    actions: Sequence[str]  # as in changes.actions
    names: Sequence[str]
    bound: Sequence[str]
    unread: Sequence[str]  # those of them that its file never uses
    defined: Sequence[str]  # functions and classes that a decorator or a base class learns of
    repeats: bool
    is_main_guard: bool
    opening: Sequence[Statement]  # of a `with`, its first line
    blocks: Sequence[Sequence[Statement]]


class Analyses:
    """One entry of the memo holds those of a file, each under the digest of its bytecode."""

    def __init__(self, memo: Memo) -> None:
        self._memo = memo
        self._recalled: dict[str, dict[str, list[Any]]] = {}
        self._used: dict[str, dict[str, list[Any]]] = {}
        self._unsaved: set[str] = set()

    @functools.cached_property
    def sources(self) -> SourceFiles:
        from dbnd_like.analysis.trees import SourceFiles

        return SourceFiles()

    def of(self, code: CodeType) -> Facts:
        code = as_written(code)
        file, name = code.co_filename, xxh3_128_hexdigest(_marshalled(code))
        if file not in self._recalled:
            self._recalled[file], self._used[file] = json.loads(self._memo.recall(_entry(file)) or "{}"), {}
        fields = self._recalled[file].get(name) or self._used[file].get(name) or self._analyse(code)
        self._used[file][name] = fields
        return Facts(*fields)

    def save(self) -> None:
        while self._unsaved:
            file = self._unsaved.pop()
            unused = [entry for entry in self._recalled[file].items() if entry[0] not in self._used[file]]
            self._memo.remember(_entry(file), json.dumps(dict(unused[-_MOST_UNUSED:]) | self._used[file]))

    def _analyse(self, code: CodeType) -> list[Any]:
        from dbnd_like.analysis.syntax import analyse

        self._unsaved.add(code.co_filename)
        fields = list(analyse(code, self.sources.function(code)))
        while not fields[-1]:
            fields.pop()
        return fields


def codes_within(code: CodeType) -> Iterator[CodeType]:
    """The code, and that of all that is defined in it."""
    yield code
    for constant in code.co_consts:
        if type(constant) is CodeType:
            yield from codes_within(constant)


def globals_named(code: CodeType) -> Sequence[str]:
    """For wiring, which cannot wait for an analysis: `dis` would take twenty times as long. It may name too many."""
    if len(code.co_names) >= 128:  # their numbers then take two instructions
        return code.co_names
    steps = zip(code.co_code[::2], code.co_code[1::2], strict=True)
    return [code.co_names[number >> _GLOBAL_SHIFTS[step]] for step, number in steps if step in _GLOBAL_SHIFTS]


def has_imports(code: CodeType) -> bool:
    return opmap["IMPORT_NAME"] in code.co_code[::2]


def _marshalled(code: CodeType) -> bytes:
    """In the last format that gives equal bytes for equal code. It has no slices, which are constants from 3.14."""
    try:
        return marshal.dumps(code, 2)
    except ValueError:
        return marshal.dumps(_without_slices(code), 2)


def _without_slices(constant: Any) -> Any:
    if type(constant) is CodeType:
        return constant.replace(co_consts=tuple(map(_without_slices, constant.co_consts)))
    if type(constant) in (tuple, frozenset):
        return tuple(map(_without_slices, constant))
    return [constant.start, constant.stop, constant.step] if type(constant) is slice else constant


def _entry(file: str) -> str:
    return f"code:{_ANALYSIS_VERSION}:{xxh3_128_hexdigest(file.encode(errors='surrogateescape'))}"
