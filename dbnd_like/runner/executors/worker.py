"""A worker process. It takes on the client's surroundings, then does one piece of work at a time, for one run."""

from __future__ import annotations

import os
import pickle
import sys
import threading
from collections.abc import Generator, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from importlib import import_module
from importlib.machinery import PathFinder
from typing import Any

from dbnd_like.analysis.pieces import CodeFingerprint, Library
from dbnd_like.errors import DbndError, StoreError
from dbnd_like.graph.secrets import Secrets
from dbnd_like.observe import dependencies, hooks
from dbnd_like.observe.observer import Observer
from dbnd_like.params.source import Source
from dbnd_like.project import bytecode
from dbnd_like.project.root import Project
from dbnd_like.runner.executors import messages, packing
from dbnd_like.runner.executors.child import Channel
from dbnd_like.runner.executors.code_transfer import receiving
from dbnd_like.runner.executors.messages import Kind, Preload, Request, Setup
from dbnd_like.runner.executors.packing import Contents, received
from dbnd_like.runner.executors.submission import members
from dbnd_like.runner.failures import failure_of
from dbnd_like.runner.keys import Keys
from dbnd_like.runner.work import Item, Outcome, Site, Step, Work, perform, step
from dbnd_like.store import stored as codecs
from dbnd_like.store.opening import open_for_worker
from dbnd_like.surroundings import settings
from targets import formats, tables
from targets.fs import streams
from targets.system import processes


class _Declined(Exception):
    """The work was not begun, or can be done again. Its arguments are the kind of reply and the reason."""


class _OnlyEqualCopies:
    """Another version of a project module is not even imported, since its top level might configure a library."""

    def __init__(self, sources: Mapping[str, str]) -> None:
        self._sources = sources

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> None:
        spec = PathFinder.find_spec(name, path) if name in self._sources else None
        if spec and spec.origin and streams.digest(spec.origin) != self._sources[name]:
            raise ImportError(f"{spec.origin} on {processes.host_name()} differs from the client's copy. Update it.")


def main(_: str) -> None:
    channel = Channel.to_parent()
    processes.die_with_parent(channel.lifeline)
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(encoding="utf-8", errors="backslashreplace", line_buffering=True)  # type: ignore[union-attr]
    with suppress(EOFError):
        while isinstance(message := pickle.loads(channel.receive()), Preload):
            _preload(message)
            if message.is_answered:
                channel.send(pickle.dumps((Kind.READY, None)))
        with hooks.installed():
            worker = _Worker(message, channel)
            with worker.site.store:
                while request := channel.receive():
                    worker.serve(request)
    import atexit

    threading._shutdown()  # type: ignore[attr-defined]  # as Python does; it ends pools such as joblib's
    atexit._run_exitfuncs()
    processes.end_rest_of_group()  # whatever tasks left running
    os._exit(0)  # the client waits, and taking libraries apart is slow


def _preload(message: Preload) -> None:
    if message.surroundings:
        variables, sys.path[:], folder = message.surroundings
        names = [name for name in {*os.environ, *variables} if os.environ.get(name) != variables.get(name)]
        settings.install({(settings.ENVIRONMENT, name): variables.get(name) for name in names})
        os.chdir(folder)
    for module in message.modules:
        with _silenced(), suppress(Exception):
            import_module(module)


class _Worker:
    def __init__(self, setup: Setup, channel: Channel) -> None:
        self._setup = setup
        self._channel = channel
        self._code: dict[int, list[CodeFingerprint]] = {}
        self._steps: Generator[Step, None, Outcome]
        self._work: Work
        project = Project(setup.root) if setup.sees_disk else Project.find()
        if setup.sees_disk:
            sys.path[:0] = [one for one in setup.project_path if one not in sys.path]
            self._folder = setup.folder
        else:
            folder = project.absolute(Project(setup.root).relative(setup.folder))
            self._folder = folder if os.path.isdir(folder) else project.root
            sys.path.insert(0, project.root)
        sys.argv[:] = setup.arguments
        if setup.script:
            sys.modules["__main__"].__file__ = setup.script
        bytecode.import_fresh_code()
        if not setup.sees_disk:
            sys.meta_path.insert(0, _OnlyEqualCopies(setup.sources or {}))
        store = received.store = open_for_worker(setup.store_folder, setup.store_url, setup.own_folder)
        store.cache_size = setup.cache_size
        self._keys = Keys(project, store, Secrets())
        lasting = setup.store_folder
        if setup.own_folder and not (setup.sees_disk and os.path.isdir(lasting)):
            lasting = os.path.dirname(os.path.dirname(setup.own_folder))  # it outlives this Dask worker too
        self.site = Site(project, store, Observer(self._keys.code), lasting)

    def serve(self, message: bytes) -> None:
        result: Item | Outcome
        request = pickle.loads(message)
        try:
            if request:
                self._begin(request)
            if self._work.options.timeout is not None:
                self._reply(Kind.STARTED, None)
            result = self._checked(self._step())
            self._publish()
        except _Declined as declined:
            self._reply(*declined.args)
            return
        except DbndError as error:
            result = Outcome(failure=failure_of(error))
        self._reply(Kind.ANSWER, messages.pack_result(result))

    def _step(self) -> Item | Outcome:
        try:
            return step(self._steps)
        except BaseException as error:  # Ctrl-C does not come here, so even a KeyboardInterrupt is the task's own
            return Outcome(failure=failure_of(error, self._work.secrets))

    def _publish(self) -> None:
        try:
            self.site.store.blobs.publish_new()
        except StoreError:
            if self._setup.own_folder:  # else the client has the blobs, and tries too
                raise

    def _reply(self, kind: Kind, body: bytes | str | None) -> None:
        _flush()
        self._channel.send(pickle.dumps((kind, body), 5))

    def _begin(self, request: Request) -> None:
        os.chdir(self._folder)
        os.environ.update(request.variables)
        if request.code is not None:
            # The client has shown what these modules print when they are imported.
            with _silenced(), receiving.on_trial():
                self._receive(request.bundle, received.content(request.code))
        elif request.bundle not in received.bundles:
            raise _Declined(Kind.DIFFERS, "its worker could not load its code")
        contents = received.bundles[request.bundle]
        try:
            work = (pickle.loads if request.is_simple else receiving.unpack)(received.content(request.work))
        except DbndError:
            raise
        except Exception as error:
            raise _Declined(Kind.DIFFERS, f"its worker cannot load its arguments ({error})") from None
        if not self._setup.sees_disk:
            _decline_local_files(work)
        if work.given and work.given.modules:
            _import_silently(work.given.modules)
        if work.given and request.bundle not in self._code:
            self._code[request.bundle] = self._fingerprints(contents)
        self._work = work._replace(task=contents.task)
        self._steps = perform(self._work, self.site, self._code.get(request.bundle, ()))

    def _receive(self, number: int, content: bytes) -> None:
        is_whole, bound = content[0], receiving.count_bound()
        try:
            contents: Contents = receiving.unpack(content[1:])
            contents.filters.apply()
            if receiving.count_bound() != bound:  # names have new values, so earlier fingerprints are out of date
                self._keys, self._code = Keys(self.site.project, self.site.store, Secrets()), {}
                self.site.observer.code = self._keys.code
            is_same = is_whole or packing.description(contents.task, self._fingerprints(contents)) == contents.expected
        except (Exception, SystemExit) as error:
            raise _Declined(Kind.DIFFERS, f"its worker cannot load its code ({error})") from None
        self._check_libraries(contents)
        if not is_same:
            raise _Declined(Kind.DIFFERS, "its worker has other code")
        formats.add_formats(contents.formats)
        tables.add_types(contents.table_types)
        if self._setup.logging:
            self._setup.logging.apply()
        received.bundles[number] = contents

    def _fingerprints(self, contents: Contents) -> list[CodeFingerprint]:
        return [self._keys.identity(contents.task).code, *map(self._keys.code.of, contents.roots)]

    def _check_libraries(self, contents: Contents) -> None:
        for package, wanted in contents.libraries.items():
            found = self._keys.code.of([Library(package)]).library_versions().get(package, {})
            if found != wanted:
                ours = sorted(map("=".join, found.items() - wanted.items()))
                theirs = sorted(map("=".join, wanted.items() - found.items()))
                raise DbndError(
                    f"its worker on {processes.host_name()} has {', '.join(ours) or 'other libraries'}, "
                    f"and the client {', '.join(theirs) or 'has not'}. Install the same versions on both."
                )

    def _checked(self, result: Item | Outcome) -> Item | Outcome:
        if any(leaf.codec == codecs.LIVE for output in result.outputs for leaf in output.leaves()):
            self._steps.close()
            if type(result) is Outcome and self._can_be_repeated(result):
                raise _Declined(Kind.REFUSED, "its result cannot be copied. With local=True it starts there")
            raise DbndError(
                f"{self._work.name} gave a result that cannot be copied out of its worker process. "
                "Give the task local=True, and no timeout, to keep it in the main process."
            )
        if type(result) is Outcome:
            return result._replace(observed=[self._with_state(*entry) for entry in result.observed], on_worker=True)
        return result

    def _can_be_repeated(self, outcome: Outcome) -> bool:
        """Whether it has had no effect, and has told the client nothing yet."""
        work, options = self._work, self._work.options
        has_effects = not work.may_be_reused or options.cache is False or options.vouches or len(outcome.effects) > 1
        return not (has_effects or work.task.signature.fans_out or options.rate or options.timeout is not None)

    def _with_state(self, kind: str, name: str, state: str) -> tuple[str, str, str]:
        """For code that a task found by name, what this process has of it: the client compares that with its own."""
        module, _, qualname = name.partition(":")
        if kind == dependencies.CODE and not receiving.is_copied(module, qualname):
            state = self._keys.code.of_references([(module, qualname)]).digest
        return kind, name, state


def _import_silently(modules: Iterable[str]) -> None:
    with _silenced():
        for module in modules:
            try:
                import_module(module)
            except (Exception, SystemExit) as error:
                raise _Declined(Kind.REFUSED, f"its worker cannot import {module} ({error})") from None


def _decline_local_files(work: Work) -> None:
    for name, argument in work.arguments.items():
        if any(isinstance(one, Source) and (one.target.is_local or one.target.copies) for one in members(argument)):
            raise _Declined(Kind.REFUSED, f"the workers cannot see the local file given as {name!r}")


def _flush() -> None:
    for stream in (sys.__stdout__, sys.__stderr__):
        with suppress(OSError, ValueError):
            stream.flush()  # type: ignore[union-attr]


@contextmanager
def _silenced() -> Iterator[None]:
    saved = {number: os.dup(number) for number in (1, 2)}
    with open(os.devnull, "wb") as nowhere:
        for number in saved:
            os.dup2(nowhere.fileno(), number)
    try:
        yield
    finally:
        _flush()
        for number, original in saved.items():
            os.dup2(original, number)
            os.close(original)
