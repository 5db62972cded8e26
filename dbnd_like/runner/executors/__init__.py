"""Where work is done. The loop knows an executor only through this protocol."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Protocol

from dbnd_like.errors import UsageError, suggestion
from dbnd_like.runner.executors.inline import Inline

if TYPE_CHECKING:
    from dbnd_like.analysis.pieces import CodePrint
    from dbnd_like.runner.executors.lanes import Crew
    from dbnd_like.runner.options import RunOptions
    from dbnd_like.runner.work import Item, Outcome, Site, Work

    # Takes the id of some work with its event, or something to call in the loop's thread.
    Post = Callable[[tuple[int, Item | Outcome] | Callable[[], object]], None]

NAMES = ("inline", "processes", "threads", "dask")


class Executor(Protocol):
    """Answers each `submit` and each `resume` with exactly one event, from any thread.

    After an Item the generator is suspended, and takes up none of `capacity` until it is resumed.
    """

    @property
    def capacity(self) -> int: ...

    def submit(self, work: Work, code: Sequence[CodePrint]) -> None: ...

    def resume(self, work: Work) -> None: ...

    def use_pause(self) -> bool:
        """The loop has nothing to do but wait. Do some work that needs its thread, and say whether there was any."""

    def close(self) -> None:
        """Stop whatever is still going on."""


def executor_name(options: RunOptions) -> str:
    """A debugger needs the task in this process, and a dry run needs no workers."""
    name = options.executor or ("dask" if options.address else "processes" if (options.jobs or 1) > 1 else "inline")
    if name not in NAMES:
        raise UsageError(f"{name!r} is not an executor. {suggestion(str(name), NAMES)}")
    return "inline" if options.pdb or options.dry_run else name


def make_executor(options: RunOptions, site: Site, post: Post, *, has_timeouts: bool) -> Executor:
    name = executor_name(options)
    if name == "inline" and (options.pdb or not has_timeouts):
        return Inline(site, post)
    from dbnd_like.runner.executors.dispatch import Dispatcher

    crew = None if name == "inline" else _crew(name, options, site)
    # Queued work starts without the loop's word, which would be too late to stop at a failure.
    return Dispatcher(crew, site, post, has_processes=name in ("processes", "dask"), may_queue=not options.fail_fast)


def _crew(name: str, options: RunOptions, site: Site) -> Crew:
    from dbnd_like.runner.executors.child import cores

    if name == "threads":
        from dbnd_like.runner.executors.threads import Threads

        return Threads(site, options.jobs or cores())
    from dbnd_like.runner.executors.processes import Pool, Processes

    if name == "processes":
        return Processes(site, Pool(site, options.jobs or cores()))
    from dbnd_like.runner.executors.cluster import Cluster

    if not options.address:
        return Processes(site, Cluster(site, None, options.jobs, os.environ))
    from dbnd_like.runner.executors.variables import RemoteVariables

    variables = RemoteVariables(site.project, options.worker_env)
    return Processes(site, Cluster(site, options.address, options.jobs, variables.for_all), variables)
