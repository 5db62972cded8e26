"""What the code of one function says, and the memo of that: reading it anew takes a millisecond."""

from __future__ import annotations

import json
import marshal
import sys
from collections.abc import Iterator, Sequence
from types import CodeType
from typing import Any, NamedTuple

from xxhash import xxh3_128_hexdigest

from dbnd_like.fingerprint.memo import Memo

_ANALYSIS_VERSION = f"4:{sys.version_info[:3]}"
_MOST_UNUSED = 200  # of a file's analyses, which include those of its earlier versions


class Facts(NamedTuple):
    """Stored as a list without its empty end, so the fields that most functions have come first."""

    digest: str
    globals: Sequence[str] = ()  # dotted uses of each kind of name
    sites: str = ""  # JSON of `calls` and `passed`, which are long and seldom wanted
    returns: bool = False
    attributes: Sequence[str] = ()
    methods: Sequence[str] = ()  # the attributes that are called
    may_cache: bool = False  # it tests something, and gives a result
    lends: Sequence[Sequence[Any]] = ()  # a function, which of its arguments, and the global that is given as that
    # A dotted name, whether that name is bound anew, and whether the change may leave more than one call's worth.
    changes: Sequence[Sequence[Any]] = ()
    unread: Sequence[str] = ()  # the first names of changes that the function does nothing else with
    closure: Sequence[str] = ()
    imports: Sequence[Sequence[Any]] = ()  # uses of names that it imports: level, module, path, and as spelled
    assigned: Sequence[str] = ()  # globals and closure variables
    texts: Sequence[str] = ()  # absolute paths, and words for times
    evaluates: Sequence[str] = ()  # methods such as `query` that it uses
    strings: Sequence[str] = ()  # all of its text, if it evaluates any
    sets_variables: Sequence[str] = ()  # of the environment
    reads_variables: Sequence[str] = ()

    @property
    def calls(self) -> dict[str, Any]:
        """For each name that is only ever called, templates of the first two arguments of each call."""
        return json.loads(self.sites)[0] if self.sites else {}

    @property
    def passed(self) -> list[Any]:
        """The templates of all arguments that may name a file."""
        return json.loads(self.sites)[1] if self.sites else []


class Analyses:
    """One entry of the memo holds those of a file, each under the digest of its bytecode."""

    def __init__(self, memo: Memo) -> None:
        self._memo = memo
        self._recalled: dict[str, dict[str, list[Any]]] = {}
        self._used: dict[str, dict[str, list[Any]]] = {}
        self._unsaved: set[str] = set()
        self._sources: Any = None

    def of(self, code: CodeType) -> Facts:
        file, name = code.co_filename, xxh3_128_hexdigest(marshal.dumps(code, 2))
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
        if self._sources is None:
            from dbnd_like.analysis.syntax import SourceFiles

            self._sources = SourceFiles()
        self._unsaved.add(code.co_filename)
        fields = list(self._sources.analyse(code))
        while not fields[-1]:
            fields.pop()
        return fields


def codes_within(code: CodeType) -> Iterator[CodeType]:
    """The code, and that of all that is defined in it."""
    yield code
    for constant in code.co_consts:
        if type(constant) is CodeType:
            yield from codes_within(constant)


def _entry(file: str) -> str:
    return f"code:{_ANALYSIS_VERSION}:{xxh3_128_hexdigest(file.encode(errors='surrogateescape'))}"
