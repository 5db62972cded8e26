"""`dbnd scenarios`."""

import sys
from typing import Annotated

import typer
from typer import Argument, Option

from dbnd_like.cli.options import AsJson, Jobs

Ref = Annotated[str, Argument(metavar="SCENARIO", help="Its name, its id, or the end of its id.")]
Label = Annotated[str, Argument(metavar="NODE", help="The id of a data node's config.")]
_WHERE = r"(.+?)\s*(==|!=|<=|>=|<|>|=)\s*(.*)"


def register(app: typer.Typer) -> None:
    group = typer.Typer(rich_markup_mode=None, no_args_is_help=True, help="Create, edit, submit and compare scenarios.")
    group.command("list")(list_scenarios)
    for command in (show, create, submit, read, write, edits, compare, primary, delete):
        group.command()(command)
    app.add_typer(group, name="scenarios")


def list_scenarios(as_json: AsJson = False) -> None:
    """List the scenarios, oldest first, and whether their results are current."""
    from dbnd_like.project.root import Project
    from dbnd_like.reports import console
    from dbnd_like.reports.scenarios import list_text
    from dbnd_like.scenarios.overview import overview

    with console.explained():
        found = overview(Project.find())
    if as_json or found:
        console.print_report(found, list_text, as_json)
    else:
        console.say("No scenarios yet. Make one with dbnd scenarios create.")


def show(scenario: Ref, as_json: AsJson = False) -> None:
    """Show a scenario's data nodes."""
    from dbnd_like.launch.scenarios import find_scenario, fresh_overview
    from dbnd_like.reports import console
    from dbnd_like.reports.scenarios import nodes_text

    with console.explained():
        [found] = fresh_overview([find_scenario(scenario)])
    console.print_report(found, nodes_text, as_json)


def create(
    source: Annotated[str, Argument(help="A pipeline, as for dbnd run; or a scenario's config, as file.py:NAME.")],
    settings: Annotated[list[str] | None, Option("--set", "-s", metavar="NODE=VALUE", help="An input.")] = None,
    name: Annotated[str | None, Option(help="What to call it.")] = None,
    date: Annotated[str | None, Option(metavar="YYYY-MM-DD", help="Its creation date, instead of now.")] = None,
    frequency: Annotated[str | None, Option(help="For a pipeline: daily, weekly, monthly, quarterly, yearly.")] = None,
) -> None:
    """Create a scenario, and print its id."""
    from datetime import datetime

    from dbnd_like.cli import arguments
    from dbnd_like.errors import UsageError
    from dbnd_like.launch.scenarios import create_scenario
    from dbnd_like.reports import console

    with console.explained(), console.stdout_to_stderr():
        try:
            moment = datetime.fromisoformat(date) if date else None
        except ValueError:
            raise UsageError(f"{date!r} is not a date. Write it as 2026-03-01.") from None
        scenario = create_scenario(source, arguments.parse_settings(settings or [], []), name, moment, frequency)
    print(scenario.id)


def submit(
    scenario: Annotated[str, Argument(help="A scenario's name or id, or the id of a pipeline or task.")],
    force: Annotated[bool, Option("--force", help="Run every task again, and replace hand-edited results.")] = False,
    jobs: Jobs = None,
    as_json: AsJson = False,
) -> None:
    """Run a scenario, and write its outputs."""
    from dbnd_like.launch.scenarios import find_submittable
    from dbnd_like.reports import console, outcome, progress
    from dbnd_like.scenarios.management import execute

    with console.explained(as_json=as_json):
        with console.stdout_to_stderr():
            run = execute(find_submittable(scenario), force, {"jobs": jobs}, [progress.for_stderr(quiet_in_pipe=False)])
        sys.exit(outcome.report(run, as_json=as_json))


def read(
    scenario: Ref,
    node: Label,
    where: Annotated[list[str] | None, Option(metavar="FIELD>=VALUE", help="Keep such rows. May be repeated.")] = None,
    either: Annotated[bool, Option("--any", help="Keep rows that pass any --where, not all.")] = False,
    output: Annotated[str | None, Option("--output", "-o", metavar="FILE", help="Write all of it to a file.")] = None,
    as_json: AsJson = False,
) -> None:
    """Print a data node's value; of a table, the first rows."""
    from dbnd_like.launch.scenarios import find_scenario
    from dbnd_like.reports import console, values
    from dbnd_like.reports.scenarios import stale_text
    from dbnd_like.scenarios import JoinOperator
    from targets import target

    with console.explained():
        with console.stdout_to_stderr():
            found = find_scenario(scenario).data_node(node)
            value = found.filter(list(map(_condition, where or ())), JoinOperator.OR if either else JoinOperator.AND)
            if reasons := found.stale_reasons:
                console.say(f"warning: {stale_text(node, reasons)}")
        if output:
            target(output).dump(value)
        elif as_json:
            console.print_json(value)
        else:
            console.print_text(values.as_text(value))


def write(
    scenario: Ref,
    node: Label,
    value: Annotated[str, Argument(help="A value of the type that the node holds, or @file for a file's content.")],
    comment: Annotated[str, Option("--comment", "-m", help="A note for the node's history.")] = "",
) -> None:
    """Replace a data node's value."""
    from dbnd_like.launch.scenarios import find_scenario
    from dbnd_like.reports import console
    from dbnd_like.scenarios.from_text import parsed

    with console.explained():
        owner = find_scenario(scenario)
        owner.data_node(node).write(parsed(owner, node, value), comment=comment)


def edits(scenario: Ref, node: Label, as_json: AsJson = False) -> None:
    """List a data node's edits, oldest first."""
    from dbnd_like.launch.scenarios import find_scenario
    from dbnd_like.reports import console
    from dbnd_like.reports.text import clock, columns

    with console.explained():
        found = find_scenario(scenario).data_node(node).edits
    if as_json:
        console.print_json([one._asdict() for one in found])
    else:
        rows = [(clock(one.date.isoformat()), one.job_id or one.source, one.summary, one.comment) for one in found]
        console.print_text(columns([("DATE", "BY", "VALUE", "COMMENT"), *rows]))


def compare(
    scenarios: Annotated[list[str], Argument(metavar="SCENARIO...", help="Two or more names or ids.")],
    as_json: AsJson = False,
) -> None:
    """Show scenarios side by side, with what their comparators give. A star marks a difference."""
    from dbnd_like.launch.scenarios import find_scenario, fresh_overview
    from dbnd_like.reports import console, values
    from dbnd_like.reports.scenarios import comparison_text
    from dbnd_like.scenarios.management import comparator_results

    with console.explained(), console.stdout_to_stderr():
        entities = list(map(find_scenario, scenarios))
        results = comparator_results(entities)
        found = fresh_overview(entities)
    if as_json:
        console.print_json({"scenarios": found, "comparators": results})
        return
    console.print_text(comparison_text(found))
    for label, outcomes in results.items():
        for name, outcome in outcomes.items():
            console.print_text(f"{name}({label}): {values.as_text(outcome)}")


def primary(scenario: Ref) -> None:
    """Make a scenario the primary one of its cycle."""
    from dbnd_like import scenarios
    from dbnd_like.launch.scenarios import find_scenario
    from dbnd_like.reports import console

    with console.explained():
        scenarios.set_primary(find_scenario(scenario))


def delete(scenario: Ref) -> None:
    """Delete a scenario and the data that only it has."""
    from dbnd_like import scenarios
    from dbnd_like.launch.scenarios import find_scenario
    from dbnd_like.reports import console

    with console.explained():
        scenarios.delete(find_scenario(scenario))


def _condition(text: str) -> tuple[str, object, str]:
    """The value is JSON if it can be, so that 7 is a number and "7" is text."""
    import json
    import re

    from dbnd_like.errors import UsageError

    match = re.fullmatch(_WHERE, text.strip())
    if match is None:
        raise UsageError(f"{text!r} is not a condition. Write --where 'price>=10'.")
    try:
        value = json.loads(match[3])
    except ValueError:
        value = match[3]
    return match[1], value, "==" if match[2] == "=" else match[2]
