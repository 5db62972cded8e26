"""`dbnd test` and `dbnd schedule`."""

import sys
from typing import Annotated

import typer
from typer import Argument, Option

from dbnd_like.cli.options import Address, AsJson, Config, Env, Executor, Jobs, Module, Store

Settings = Annotated[
    list[str] | None, Option("--set", "-s", metavar="KEY=VALUE", help="A variable or parameter. May be repeated.")
]


def register(app: typer.Typer) -> None:
    app.command("test")(try_cases)
    app.command()(schedule)


def try_cases(
    flows: Annotated[list[str], Argument(metavar="FLOW...", help="YAML flows.")],
    settings: Settings = None,
    env: Annotated[str | None, Option(hidden=True)] = None,
    as_json: AsJson = False,
) -> None:
    """Check the arguments of a flow's tasks against its `tests:`, without running anything."""
    from contextlib import nullcontext
    from textwrap import indent

    from dbnd_like.cli import arguments
    from dbnd_like.flows import load_flow
    from dbnd_like.reports import console

    with console.explained(), console.stdout_to_stderr() if as_json else nullcontext():
        values = arguments.parse_settings(settings or [], [])
        results = [(path, result) for path in flows for result in load_flow(path, env).test(values)]
    failed = sum(not result.passed for _, result in results)
    if as_json:
        console.print_json([{"flow": path, "passed": one.passed, **one._asdict()} for path, one in results])
    else:
        for path, result in results:
            name = f"{path}: {result.name}" if len(flows) > 1 else result.name
            heading = f"{'passed' if result.passed else 'FAILED'}  {name}"
            console.print_text("\n".join([heading, *(indent(text, " " * 8) for text in result.differences)]))
        print(f"{len(results) - failed} passed, {failed} failed" if results else "no tests. Add some under `tests:`.")
    sys.exit(console.FAILED if failed else 0)


def schedule(
    name: Annotated[str, Argument(metavar="FLOW", help="A YAML flow; or, with --every, a pipeline or task.")],
    every: Annotated[str | None, Option(metavar="WHEN", help="10m, 'rate(1 hour)', @daily, or cron.")] = None,
    granularity: Annotated[str | None, Option(metavar="UNIT", help="Round intervals to a minute, hour, ...")] = None,
    timezone: Annotated[str | None, Option("--timezone", "--tz", metavar="ZONE", help="Instead of UTC.")] = None,
    once: Annotated[bool, Option("--once", help="Run what is due, and exit.")] = False,
    first: Annotated[str | None, Option("--from", metavar="TIME", help="Backfill from this time, and exit.")] = None,
    last: Annotated[str | None, Option("--to", metavar="TIME", help="The end of the backfill.")] = None,
    recheck: Annotated[
        str | None, Option(metavar="PERIOD", help="Also look for late data in the intervals of the last 7d, 12h, ...")
    ] = None,
    force: Annotated[bool, Option("--force", help="Reuse nothing; in a backfill, repeat what has run.")] = False,
    keep_going: Annotated[bool, Option("--keep-going", help="Pass over an interval that fails.")] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="List the intervals that would run.")] = False,
    settings: Settings = None,
    env: Env = None,
    module: Module = None,
    config: Config = None,
    jobs: Jobs = None,
    executor: Executor = None,
    address: Address = None,
    store: Store = None,
) -> None:
    """Run a flow or pipeline once for each interval, and catch up on those that were missed."""
    from dbnd_like.cli import arguments
    from dbnd_like.launch import interval_runs, scheduling
    from dbnd_like.reports import console
    from dbnd_like.runner.options import RunOptions

    with console.explained():
        values = arguments.parse_settings(settings or [], [])
        options = RunOptions(
            set=values, force=force, jobs=jobs, executor=executor, address=address, env=env, store=store, config=config
        )
        request = interval_runs.Request(
            name, module, options, every, granularity, timezone, first, last, once, keep_going, dry_run, recheck
        )
        sys.exit(scheduling.Scheduler(request).run())
