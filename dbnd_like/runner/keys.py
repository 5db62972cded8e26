"""From a ready job to its key, and to arguments that any process can load."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Iterable, Mapping, Sequence
from enum import Enum
from typing import Any

from dbnd_like.analysis import effects
from dbnd_like.analysis.code import Fingerprinter
from dbnd_like.analysis.pieces import Body, CodeFingerprint
from dbnd_like.errors import UsageError
from dbnd_like.fingerprint.files import FileDigests, stamp
from dbnd_like.fingerprint.snapshots import HAS_GENERATOR
from dbnd_like.fingerprint.values import SCALARS, Hasher, Unhashable, scalar_digest, text_digest
from dbnd_like.graph.definitions import Task
from dbnd_like.graph.description import describe
from dbnd_like.graph.frozen import Freezer, Frozen, Opaque
from dbnd_like.graph.nodes import Node
from dbnd_like.graph.plan import source_parts
from dbnd_like.graph.secrets import Secrets
from dbnd_like.observe import leftovers
from dbnd_like.params import convert, hints
from dbnd_like.params.hints import Kind
from dbnd_like.params.parsing import scalar_parser
from dbnd_like.params.signature import Param
from dbnd_like.params.source import Source
from dbnd_like.project import origins
from dbnd_like.project.root import Project
from dbnd_like.redaction import MASK, redact, variable_values
from dbnd_like.runner.hidden.states import Turn
from dbnd_like.runner.jobs import Job, SourceState
from dbnd_like.runner.pinned_tables import PinnedTables
from dbnd_like.runner.routing import output_of
from dbnd_like.runner.schedule import Schedule
from dbnd_like.runner.secrecy import ArgumentScreen
from dbnd_like.runner.task_inputs import Default, Filled
from dbnd_like.store import stored as codecs
from dbnd_like.store.local import Store
from dbnd_like.store.records import files_of, is_of_files
from dbnd_like.store.stored import Stored
from targets import TargetError, formats, system, tables
from targets.fs.paths import is_url
from targets.named_tuple import NamedTuple

_PYTHON = f"{sys.implementation.name}{sys.version_info[0]}.{sys.version_info[1]}"
# Line ends, encodings, paths and libraries' builds differ between systems, and any task may see that.
_SYSTEM = "" if system.NAME == "linux" else f" {system.NAME}"
_KEY_VERSION = 2  # raised when records under the old keys are no longer safe to reuse
_MOST_FILES_NAMED = 2000
_MANY_FILES = 50
_NONE: Mapping[str, Any] = {}
_BEFORE_CODE = "+"  # in an argument's digest: its content, then the code of its classes and readers


class Identity(NamedTuple):
    """What all calls of one task share."""

    name: str  # its file and qualified name
    code: CodeFingerprint
    prefix: str  # the start of its keys


class Keyed:
    """A job's key, and all that went into it."""

    __slots__ = (
        "arguments", "effects", "entries", "has_generators", "identity", "key", "fingerprints", "sources", "turn",
        "copied_generators", "unkeyable", "version",
    )  # fmt: skip

    def __init__(self, identity: Identity, version: str) -> None:
        self.identity = identity
        self.version = version
        self.key = ""
        self.arguments: dict[str, Any] = {}  # each a scalar, Stored, Source, Opaque or Filled
        self.entries: dict[str, Any] = {}  # as in Record.arguments
        self.sources: list[tuple[Source, SourceState]] = []  # with the state that each had
        self.fingerprints: list[CodeFingerprint] = [identity.code]
        self.effects = identity.code.effects
        self.has_generators = False  # among its arguments
        self.copied_generators: Mapping[str, Sequence[int]] = _NONE  # as in Copies.streams_of
        self.turn: Turn | None = None
        self.unkeyable = ""  # an argument that the key cannot cover


class Keys:
    def __init__(self, project: Project, store: Store, secrets: Secrets) -> None:
        self.code = Fingerprinter(project, store.catalogue, store.files)
        self.project = project
        self._store = store
        self._secrets = secrets
        self._screen = ArgumentScreen(secrets, project, store.values)
        self.tables = PinnedTables(store)
        self._variables = variable_values()
        self._folders: dict[object, tuple[float, SourceState | None, list[Any], list[CodeFingerprint]]] = {}
        self._identities: dict[Task[..., Any], Identity] = {}

    def identity(self, task: Task[..., Any]) -> Identity:
        if task not in self._identities:
            module = sys.modules.get(task.__module__)
            file = os.path.realpath(getattr(module, "__file__", None) or "/")
            is_inside = self.project.contains(file) and origins.is_project_file(file)
            place = self.project.relative(file) if is_inside else origins.module_name(task.__module__)
            name = f"{place}:{getattr(task, '__qualname__', task.name)}"
            code = self.code.of(_roots(task))
            self._screen.note_code(code)
            zone = _time_zone() if effects.Mark.USES_LOCAL_TIME in code.marks else ""
            prefix = text_digest(f"{_KEY_VERSION} {_PYTHON}{_SYSTEM} {name} {leftovers.of(code.digest).digest} {zone}")
            self._identities[task] = Identity(name, code, prefix)
        return self._identities[task]

    def present_code(self, tasks: Iterable[Task[..., Any]]) -> dict[Task[..., Any], CodeFingerprint]:
        """Their prints as another run would find them now."""
        code = Fingerprinter(self.project, self._store.catalogue, self._store.files)
        return {task: code.of(_roots(task)) for task in tasks}

    def forget_folders(self) -> None:
        """A task may have written to them."""
        self._folders.clear()
        self.tables.forget()

    def of(self, job: Job, schedule: Schedule) -> Keyed:
        """Raises UsageError for an input that is missing or unfit."""
        call = job.call
        signature = call.definition.signature
        version = call.version and f"{call.options.task_class_version}/{call.version}".lstrip("/")
        keyed = Keyed(self.identity(call.definition), version or str(call.options.task_class_version))
        words = [keyed.identity.prefix, keyed.version]
        for name, argument in call.arguments.items():
            param = signature.param(name)
            if type(argument) in SCALARS:
                entry: list[Any] = [scalar_digest(argument), self._shown(argument)]
                if argument in ("now", "today") and effects.Mark.READS_TIME_WORDS in keyed.identity.code.marks:
                    keyed.effects = [*keyed.effects, f"{effects.CLOCK} ({name}={argument!r})"]
            else:
                try:
                    given = argument
                    argument, entry = self._resolve(argument, param, keyed, job, schedule)
                except (TargetError, UsageError, OSError) as error:
                    raise UsageError(f"{job.name}.{name}{getattr(error, 'where', '')}: {error}") from error
                if _has_copied_generators(given, argument):
                    path = schedule.source(given.task, job.path).path if type(given) is Node else ()
                    keyed.copied_generators = {**keyed.copied_generators, name: path}
                if call.origins.get(name) == "default" and _is_sentinel(param.default):
                    argument = Default()
            self._screen.protect(entry, argument, call, name, param)
            if param.significant:
                words += (name, entry[0])
            else:
                entry[0] = ""
            keyed.arguments[name], keyed.entries[name] = argument, entry
        if call.exports and any(export.is_per_job for export in call.exports.values()):
            self._name_exports(job, schedule)
        if signature.places:
            words += place_names(job).values()
        keyed.key = text_digest(" ".join(words))
        return keyed

    def _name_exports(self, job: Job, schedule: Schedule) -> None:
        from dbnd_like.runner.item_paths import path_for

        def value_of(argument: Any) -> object:
            if type(argument) is Node:
                return self._store.values.load(output_of(argument, schedule.source(argument.task, job.path)))
            if isinstance(argument, Source):
                return convert.as_path(argument.target.path, os.PathLike)
            return argument.thaw(value_of) if isinstance(argument, Frozen) else argument

        job.paths = {}
        for index, export in job.call.exports.items():
            if export.is_per_job:
                try:
                    path = job.paths[index] = path_for(job.call, export, value_of)
                except UsageError as error:
                    raise UsageError(f"{job.name}.{export.name}: {error}") from None
                if redact(path, self._secrets) != redact(path):
                    raise UsageError(f"{job.name}.{export.name}: its path would hold a secret. Use another field.")

    def changed_input(self, keyed: Keyed) -> str | None:
        """An input file that is no longer what the key was made from."""
        for source, before in keyed.sources:
            if source.kind is Kind.PATH and len(before.parts) > _MANY_FILES and source.target.is_local:
                continue  # the files that the task read in it were watched one by one
            try:
                now = self._source_state(source)
            except (TargetError, OSError):
                now = None
            if now != before:
                return self._shown_paths(source)
        return None

    def _resolve(
        self, argument: Any, param: Param, keyed: Keyed, job: Job, schedule: Schedule, *, is_whole: bool = True
    ) -> tuple[Any, list[Any]]:
        if type(argument) is Node:
            stored = self._screen.opened(output_of(argument, schedule.source(argument.task, job.path)), param)
            if stored.codec == codecs.PLAIN and type(stored.data) is not str:
                return stored, [stored.digest, self._shown(stored.data) if is_whole else ""]
            if not _names_files(stored, param, is_whole) and not (is_whole and _is_unparsed(stored, param)):
                return stored, self._stored(stored, param, keyed)
            # Text or a path from an upstream task counts as if given in code: parsed, or by its content.
            value = self._store.values.load(stored)
            argument = Freezer().freeze(
                convert.convert(value, param) if is_whole else convert.convert(value, _member_param(param))
            )
        if type(argument) in SCALARS:
            return argument, [scalar_digest(argument), self._shown(argument)]
        if isinstance(argument, Source):
            if argument.target.has_tables:
                if argument.kind is Kind.PATH:  # what the task loads from it is watched
                    source_parts(argument)
                    digest = Hasher().digest((argument.target.paths, argument.target.config))
                    return argument, [digest, self._shown_paths(argument)]
                argument = self.tables.pinned(argument)
            return argument, self._source(argument, keyed)
        if isinstance(argument, Opaque):
            if param.significant:
                keyed.unkeyable = f"{param.name} holds a {type(argument.value).__name__}, which cannot be fingerprinted"
            return argument, ["opaque", describe(argument.value)]
        assert isinstance(argument, Frozen)
        keyed.has_generators |= bool(argument.generators)
        fillings, digests = {}, [argument.digest]
        files: dict[str, str] = {}
        for hole in argument.holes:
            if id(hole) not in fillings:
                fillings[id(hole)] = self._resolve(hole, param, keyed, job, schedule, is_whole=False)
            entry = fillings[id(hole)][1]
            digests.append(entry[0])
            if is_of_files(entry):
                files.update(files_of(entry))
        if argument.code:
            code = self._with_code(self.code.of(argument.code), keyed, param)
            names = list(map(_stable_name, argument.code))
            digests.append(f"{text_digest(' '.join(names))}{_BEFORE_CODE}{code}" if all(names) else code)
        entry = [_joined(digests), redact(argument.shown, self._secrets)]
        kept = [fillings[id(one)][0] if id(one) in fillings else None for one in argument.kept]
        return Filled.of(argument, kept), [*entry, files] if files else entry

    def _stored(self, stored: Stored, param: Param, keyed: Keyed) -> list[Any]:
        if stored.codec == codecs.PLAIN:
            return [stored.digest, self._shown(stored.data)]
        digest = stored.digest
        if stored.codec in (codecs.FILE, codecs.FOLDER):
            digest = text_digest(f"{digest} {formats.READER_VERSION} {Hasher().digest(param.config)}")
        if stored.references:
            digest += _BEFORE_CODE + self._with_code(self.code.of_references(stored.references), keyed, param)
        return [digest, redact(stored.described(self._shown), self._secrets)]

    def _with_code(self, code: CodeFingerprint, keyed: Keyed, param: Param) -> str:
        if param.significant:
            keyed.fingerprints.append(code)
            keyed.effects = [*keyed.effects, *code.effects]
        return code.digest

    def _source(self, source: Source, keyed: Keyed) -> list[Any]:
        """A large folder that many jobs are given is looked through again only now and then, and named only once."""
        identity = source.target.paths, source.kind, repr(source.hint), repr(source.target.config)
        good_until, state, entry, fingerprints = self._folders.get(identity, (0.0, None, [], []))
        if (start := time.monotonic()) < good_until and state:
            keyed.fingerprints += fingerprints
            keyed.sources.append((source, state))
            return [*entry[:2], {entry[1]: entry[0]}]
        count = len(keyed.fingerprints)
        entry = self._look_through(source, keyed)
        if is_of_files(entry) and len(keyed.sources[-1][1].parts) > _MANY_FILES:
            now = time.monotonic()
            self._folders[identity] = (
                now + 20 * (now - start),
                keyed.sources[-1][1],
                list(entry),
                keyed.fingerprints[count:],
            )
        return [*entry[:2], {entry[1]: entry[0]}] if good_until else entry

    def _look_through(self, source: Source, keyed: Keyed) -> list[Any]:
        try:
            state = self._source_state(source)
        except Unhashable as error:
            keyed.unkeyable = str(error)
            return ["opaque", self._shown_paths(source)]
        keyed.sources.append((source, state))
        parts, digests, _ = state
        names = [redact(self.project.relative(part.path), self._secrets) for part in parts]
        how: Any = (names, self._shown_paths(source), source.target.config)
        if source.kind is Kind.TABLE:
            self._refuse_own_exports(source, names)
            how = source.target.reading_recipe(parts), "pandas"
        elif source.kind is not Kind.PATH:
            how = (
                formats.READER_VERSION,
                [formats.detect(part.path, source.target.config) for part in parts],
                source.target.config,
            )
        hasher = Hasher()
        digest = hasher.digest((digests, how, hints.outline(source.hint)))
        keyed.fingerprints.append(readers := self.code.of(hasher.reached))
        code = readers.digest
        if source.kind is Kind.TABLE:
            code += self.code.of_references([("pandas", ""), ("pyarrow", "")]).digest
            keyed.fingerprints.append(self.code.of_references([("pandas", "")]))
        files = (
            dict(zip(names, digests, strict=True))
            if len(parts) <= _MOST_FILES_NAMED
            else {self._shown_paths(source): digest}
        )
        return [digest + _BEFORE_CODE + text_digest(code), self._shown_paths(source), files]

    def _refuse_own_exports(self, source: Source, names: list[str]) -> None:
        """`**/*.csv` would take in the results of the last run, and grow with each."""
        from dbnd_like.store.exports import is_exported

        if any(self.project.relative(path).startswith("outputs") for path in source.target.paths):
            return
        for name in names:
            if name.startswith("outputs/") and is_exported(self._store.catalogue, name):
                raise UsageError(
                    f"{self._shown_paths(source)} takes in {name}, which a task exported. Narrow the path."
                )

    def _source_state(self, source: Source) -> SourceState:
        parts = source_parts(source)
        files: FileDigests = self._store.files
        stamps = [None if is_url(part.path) else stamp(part.path) for part in parts]
        return SourceState(parts, [files.of_part(part) for part in parts], stamps)

    def _shown_paths(self, source: Source) -> str:
        paths = [self.project.relative(path.rstrip("/")) for path in source.target.paths]
        return redact(",".join(paths) if len(paths) < 4 else f"{paths[0]} and {len(paths) - 1:,} more", self._secrets)

    def _shown(self, value: Any) -> str:
        if type(value) is str and value in self._variables:
            return MASK
        return redact(describe(value), self._secrets) if self._secrets or type(value) is str else describe(value)


def _roots(task: Task[..., Any]) -> list[Any]:
    return [Body(task.func), (task.signature.outline(), tables.converters())]


def content_of(digest: str) -> str:
    """The part of an argument's digest that neither an edit of code nor another version of a library changes."""
    return digest.partition(_BEFORE_CODE)[0]


def _has_copied_generators(given: object, resolved: object) -> bool:
    if type(given) is Frozen:
        return bool(given.hidden_generators)
    return type(resolved) is Stored and bool(resolved.references) and HAS_GENERATOR in map(tuple, resolved.references)


def _joined(digests: list[str]) -> str:
    if len(digests) == 1:
        return digests[0]
    whole = " ".join(digests)
    content = " ".join(map(content_of, digests)) if _BEFORE_CODE in whole else whole
    return text_digest(content) + ("" if content == whole else _BEFORE_CODE + text_digest(whole))


def _stable_name(code: object) -> str:
    """Empty for code that only its content tells from other code, such as a lambda or a closure."""
    name = getattr(code, "__qualname__", None) or getattr(code, "__name__", "<")
    module = origins.module_name(str(getattr(code, "__module__", "")))
    return "" if "<" in name or getattr(code, "__closure__", None) else f"{module}:{name}"


def place_names(job: Job) -> dict[str, str]:
    """The file name that each output argument is given. A task may choose its format by the extension."""
    signature, exports, names = job.call.definition.signature, job.exports(), {}
    for index, (name, param) in enumerate(signature.places.items(), len(signature.results)):
        export = exports[index]
        if export.is_per_job:  # so that the files of a gather keep their names
            names[name] = os.path.basename((export.path or name).rstrip("/"))
            continue
        ending = "".join(os.path.basename(export.path or "").lstrip(".").partition(".")[1:])
        names[name] = name if param.is_folder else name + (ending or formats.extension_for(export.config))
    return names


def _time_zone() -> str:
    """Its offsets over the years, since zones of one name and offset today may have differed before."""
    return repr([time.localtime(seconds).tm_gmtoff for seconds in range(0, 2**31, 2**22)]) + repr(time.tzname)


def _is_sentinel(value: Any) -> bool:
    """An object with nothing to it but its identity, which a copy would lose."""
    return type(value).__bases__ == (object,) and getattr(value, "__dict__", None) == {}


def _member_param(param: Param) -> Param:
    """The parameter that one member of a container argument amounts to."""
    members = [one for one in getattr(param.hint, "__args__", ()) if one is not ...]
    member = Param(param.name, members[-1] if members and param.kind is not Kind.TABLE else param.hint)
    member.config = param.config
    return member


def _is_unparsed(stored: Stored, param: Param) -> bool:
    is_text = stored.codec == codecs.PLAIN and type(stored.data) is str and not stored.data.startswith("@")
    return is_text and not param.inferred and bool(scalar_parser(param.hint) or hints.is_subclass(param.hint, Enum))


def _names_files(stored: Stored, param: Param, is_whole: bool) -> bool:
    if param.kind is Kind.ANY or param.kind is Kind.TEXT or param.inferred:
        return False
    if not all(
        leaf.kind == "path" or (leaf.codec == codecs.PLAIN and type(leaf.data) is str) for leaf in stored.leaves()
    ):
        return False
    return (param if is_whole and param.kind is not Kind.VALUE else _member_param(param)).kind in (
        Kind.TABLE,
        Kind.PATH,
    )
