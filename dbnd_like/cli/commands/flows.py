"""`dbnd test` and `dbnd schedule`."""

from typing import Annotated

import typer
from typer import Argument, Option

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
    as_json: Annotated[bool, Option("--json", help="Print a JSON list.")] = False,
) -> None:
    """Check the arguments of a flow's tasks against its `tests:`, without running anything."""
    from contextlib import nullcontext
    from textwrap import indent

    from dbnd_like.cli import arguments, reporting
    from dbnd_like.flows import load_flow

    with reporting.explained(), reporting.stdout_to_stderr() if as_json else nullcontext():
        values = arguments.parse_settings(settings or [], [])
        verdicts = [(path, verdict) for path in flows for verdict in load_flow(path, env).test(values)]
    failed = sum(not verdict.passed for _, verdict in verdicts)
    if as_json:
        reporting.print_json([{"flow": path, "passed": one.passed, **one._asdict()} for path, one in verdicts])
    else:
        for path, verdict in verdicts:
            heading = f"{'passed' if verdict.passed else 'FAILED'}  {f'{path}: ' * (len(flows) > 1)}{verdict.name}"
            reporting.print_text("\n".join([heading, *(indent(text, " " * 8) for text in verdict.differences)]))
        print(f"{len(verdicts) - failed} passed, {failed} failed" if verdicts else "no tests. Add some under `tests:`.")
    raise typer.Exit(reporting.FAILED if failed else 0)


def schedule(
    name: Annotated[str, Argument(metavar="FLOW", help="A YAML flow; or, with --every, a pipeline or task.")],
    every: Annotated[str | None, Option(metavar="WHEN", help="10m, 'rate(1 hour)', @daily, or cron.")] = None,
    granularity: Annotated[str | None, Option(metavar="UNIT", help="Round intervals to a minute, hour, ...")] = None,
    timezone: Annotated[str | None, Option("--timezone", "--tz", metavar="ZONE", help="Instead of UTC.")] = None,
    once: Annotated[bool, Option("--once", help="Run what is due, and exit.")] = False,
    first: Annotated[str | None, Option("--from", metavar="TIME", help="Backfill from this time, and exit.")] = None,
    last: Annotated[str | None, Option("--to", metavar="TIME", help="The end of the backfill.")] = None,
    force: Annotated[bool, Option("--force", help="Reuse nothing; in a backfill, repeat what has run.")] = False,
    keep_going: Annotated[bool, Option("--keep-going", help="Pass over an interval that fails.")] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="List the intervals that would run.")] = False,
    settings: Settings = None,
    env: Annotated[str | None, Option(metavar="NAME", help="Which environment of connections.yml to use.")] = None,
    module: Annotated[str | None, Option("--module", "-m", help="The module or file of the pipeline.")] = None,
    config: Annotated[str | None, Option(metavar="FILE", help="Settings in TOML, YAML or JSON.")] = None,
    jobs: Annotated[int | None, Option("--jobs", "-j", help="How many tasks run at once, in processes.")] = None,
    executor: Annotated[str | None, Option(metavar="NAME", help="inline, processes, threads or dask.")] = None,
    address: Annotated[str | None, Option(metavar="URL", help="A Dask scheduler to run on.")] = None,
    store: Annotated[str | None, Option(metavar="PATH|URL", help="Where results are kept, instead of .dbnd/.")] = None,
) -> None:
    """Run a flow or pipeline once for each interval, and catch up on those that were missed."""
    from dbnd_like.cli import arguments, reporting, scheduling
    from dbnd_like.runner.options import RunOptions

    with reporting.explained():
        values = arguments.parse_settings(settings or [], [])
        options = RunOptions(
            set=values, force=force, jobs=jobs, executor=executor, address=address, env=env, store=store, config=config
        )
        request = scheduling.Request(
            name, module, options, every, granularity, timezone, first, last, once, keep_going, dry_run
        )
        raise typer.Exit(scheduling.Scheduler(request).run())
