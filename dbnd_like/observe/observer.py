"""What one process keeps, for one run, in order to watch tasks: rewritten code, and how shared objects last looked."""

from __future__ import annotations

import functools
import sys
import threading
import types
from typing import TYPE_CHECKING

from dbnd_like.analysis.code import Fingerprinter
from dbnd_like.analysis.effects import Mark, is_watched, package_of
from dbnd_like.analysis.facts import codes_within
from dbnd_like.analysis.libraries import ABSENT
from dbnd_like.analysis.pieces import CodeFingerprint, Library
from dbnd_like.analysis.variables import Shared, is_library_object
from dbnd_like.fingerprint.values import as_written
from dbnd_like.observe import hooks, leftovers
from dbnd_like.observe.watch import Watch

if TYPE_CHECKING:
    from dbnd_like.analysis.trees import Unit
    from dbnd_like.observe.comparison import Comparison, Memory
    from dbnd_like.observe.library_clocks import LibraryClocks

Fingerprints = tuple[CodeFingerprint, ...]
_TAKING_TEXT = {Mark.EVALUATES_OR_LOADS, Mark.READS_TIME_WORDS}  # what that text is shows only at run time
_WITHOUT_CLOCKS = {"pyarrow", "python_dateutil", "six", "tzdata"}  # every frame brings them, so they are not searched
_BY_CHANCE = {"time", "timeit", "tempfile", "threading", "concurrent", "asyncio", "uuid", "secrets", "socket"}


def _bypasses_wrapper(func: types.FunctionType) -> bool:
    """As after `from os.path import exists`, which on Windows is a built-in function."""
    values = [func.__globals__.get(name) for code in codes_within(func.__code__) for name in code.co_names]
    return any(hooks.reporting(value) is not value for value in values)


class Observer:
    def __init__(self, code: Fingerprinter) -> None:
        self.code = code
        self._guard = threading.RLock()
        self._shared: dict[Fingerprints, Shared] = {}
        self._unwatchable: dict[tuple[Fingerprints, bool], list[str]] = {}
        self._compiled: dict[tuple[int, bool], tuple[Unit, dict[types.CodeType, types.CodeType]]] = {}
        self._native: set[types.FunctionType] = set()
        self._module_counts: dict[Fingerprints, int] = {}  # when their libraries were last searched for clocks
        self._memory: Memory | None = None
        self._bypasses_wrapper = functools.cache(_bypasses_wrapper)

    def shared(self, fingerprints: Fingerprints) -> Shared:
        if fingerprints not in self._shared:
            self._shared[fingerprints] = Shared(fingerprints)
        return self._shared[fingerprints]

    def prepare(self, watch: Watch, fingerprints: Fingerprints, *, may_be_reused: bool) -> Comparison | None:
        """Make a task's code report to its watch. The result tells afterwards what the task changed."""
        is_native = may_be_reused and any(code.unwatched for code in fingerprints)
        watch.takes_environment = any(Mark.TAKES_ENVIRONMENT in code.marks for code in fingerprints)
        watch.asks_status = any(Mark.ASKS_STATUS in code.marks for code in fingerprints)
        libraries = [piece.requires for code in fingerprints for piece in code.pieces if piece.requires]
        watch.absent = [name for versions in libraries for name, version in versions.items() if version == ABSENT]
        watch.on_code = functools.partial(self.watch_found_code, watch, is_native)
        if any(
            code.unwatched or not code.packages.isdisjoint(_BY_CHANCE) or Mark.READS_CLOCK in code.marks
            for code in fingerprints
        ):
            watch.drew()  # nothing shows that it did not
        with self._guard:
            watch.effects += self._rewrite(fingerprints, is_native)
            shared = self.shared(fingerprints)
        memos = [memo for memo, _ in shared.memos.values()]  # one may be kept on disk
        if is_native:
            watch.on_import = functools.partial(self._watch_clocks, fingerprints)
            watch.on_import()
            for variable in (*shared.variables, *memos):
                if is_library_object(held := variable.content()) and not is_watched(package_of(type(held).__module__)):
                    watch.native.hold(held)
        if not (shared.variables or shared.caches or shared.memos):
            return None
        from dbnd_like.observe.comparison import Comparison, Memory  # a run that reuses everything never needs them

        with self._guard:
            self._memory = self._memory or Memory()
        watch.inherit(leftovers.of(fingerprints[0].digest).reads.items(), ())
        return Comparison(self._memory, watch, shared, fingerprints)

    @property
    def has_compared(self) -> bool:
        """Whether a task that reaches a shared object has run here."""
        return self._memory is not None

    def hidden_reads(self, shared: Shared) -> leftovers.Reads:
        """What this run's tasks read to fill or change what is reached."""
        labels = {*shared.memos, *(variable.label for variable in shared.variables)}
        return self._memory.hidden_reads(labels) if self._memory else {}

    def watch_found_code(self, watch: Watch, is_native: bool, module: str, qualname: str) -> None:
        with self._guard:
            code = self.code.of_references([(module, qualname)])
            watch.effects += self._rewrite((code,), is_native or bool(code.unwatched))

    def _watch_clocks(self, fingerprints: Fingerprints) -> None:
        with self._guard:
            if self._module_counts.get(fingerprints) != len(sys.modules):
                required = {name for code in fingerprints for piece in code.pieces for name in piece.requires}
                named = {package for code in fingerprints for package in code.unwatched}
                if packages := {one for one in named | required if not is_watched(one)} - _WITHOUT_CLOCKS:
                    self._clocks.watch(packages)
                self._module_counts[fingerprints] = len(sys.modules)

    @functools.cached_property
    def _clocks(self) -> LibraryClocks:
        from dbnd_like.observe.library_clocks import LibraryClocks

        return LibraryClocks(self.code.memo)

    def _rewrite(self, fingerprints: Fingerprints, is_native: bool) -> list[str]:
        if (fingerprints, is_native) not in self._unwatchable:
            problems = self._unwatchable[fingerprints, is_native] = []
            shared = self.shared(fingerprints)
            has_memos = bool(shared.caches or shared.memos or shared.memo_attributes)
            for func, piece in [pair for code in fingerprints for pair in code.functions]:
                is_direct = self._bypasses_wrapper(func)
                is_wanted = is_native or has_memos or not _TAKING_TEXT.isdisjoint(piece.marks) or is_direct
                if is_wanted and func not in self._native and not self._swap(func, is_native):
                    names_library = any(
                        type(one) is Library and not is_watched(package_of(one.package)) for one in piece.children
                    )
                    if (names_library and is_native) or is_direct:
                        problems.append(f"calls a library from code whose source is not at hand ({piece.where})")
        return self._unwatchable[fingerprints, is_native]

    def _swap(self, func: types.FunctionType, is_native: bool) -> bool:
        from dbnd_like.observe.rewriting import rewritten

        original = as_written(func.__code__)
        if (unit := self.code.analyses.sources.unit_of(original)) is None:
            return False
        if (id(unit.tree), is_native) not in self._compiled:
            self._compiled[id(unit.tree), is_native] = unit, rewritten(unit, func.__globals__, is_native=is_native)
        if (code := self._compiled[id(unit.tree), is_native][1].get(original)) is not None:
            hooks.swap(func, code)
        if is_native:
            self._native.add(func)
        return True
