"""`dbnd scenarios`."""

from typing import Annotated, Any

import typer
from typer import Argument, Option

Ref = Annotated[str, Argument(metavar="SCENARIO", help="Its name, its id, or the end of its id.")]
Label = Annotated[str, Argument(metavar="NODE", help="The id of a data node's config.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
_WHERE = r"(.+?)\s*(==|!=|<=|>=|<|>|=)\s*(.*)"


def register(app: typer.Typer) -> None:
    group = typer.Typer(rich_markup_mode=None, no_args_is_help=True, help="Create, edit, submit and compare scenarios.")
    group.command("list")(list_scenarios)
    for command in (show, create, submit, read, write, edits, compare, primary, delete):
        group.command()(command)
    app.add_typer(group, name="scenarios")


def list_scenarios(as_json: AsJson = False) -> None:
    """List the scenarios, oldest first."""
    from dbnd_like.cli import reporting

    with reporting.explained():
        found = _overview()
    rows = [
        (
            one["id"],
            one["name"],
            one["creation_date"][:10],
            (one["cycle"] or {}).get("name", ""),
            "primary" * one["is_primary"],
        )
        for one in found
    ]
    if as_json or found:
        _print(found, as_json, [("ID", "NAME", "DATE", "CYCLE", ""), *rows])
    else:
        typer.echo("No scenarios yet. Make one with dbnd scenarios create.", err=True)


def show(scenario: Ref, as_json: AsJson = False) -> None:
    """Show a scenario's data nodes."""
    from dbnd_like.cli import reporting

    with reporting.explained():
        [found] = _fresh_overview([_scenario(scenario)])
    rows = [
        (label, node["scope"], node["storage_type"], _moment(node["last_edit_date"]), _shown(node))
        for label, node in found["data_nodes"].items()
    ]
    _print(found, as_json, [("NODE", "SCOPE", "STORAGE", "EDITED", "VALUE"), *rows])


def create(
    source: Annotated[str, Argument(help="A pipeline, as for dbnd run; or a scenario's config, as file.py:NAME.")],
    settings: Annotated[list[str] | None, Option("--set", "-s", metavar="NODE=VALUE", help="An input.")] = None,
    name: Annotated[str | None, Option(help="What to call it.")] = None,
    date: Annotated[str | None, Option(metavar="YYYY-MM-DD", help="Its creation date, instead of now.")] = None,
    frequency: Annotated[str | None, Option(help="For a pipeline: daily, weekly, monthly, quarterly, yearly.")] = None,
) -> None:
    """Create a scenario, and print its id."""
    from datetime import datetime

    from dbnd_like.cli import arguments, reporting
    from dbnd_like.errors import UsageError
    from dbnd_like.scenarios import creation, decorated
    from dbnd_like.scenarios.config import ScenarioConfig
    from dbnd_like.scenarios.parsing import parsed

    with reporting.explained(), reporting.stdout_to_stderr():
        try:
            moment = datetime.fromisoformat(date) if date else None
        except ValueError:
            raise UsageError(f"{date!r} is not a date. Write it as 2026-03-01.") from None
        config, given = _config(source), arguments.parse_settings(settings or [], [])
        if not isinstance(config, ScenarioConfig):
            inputs = {label: decorated.Typed(text) for label, text in given.items()}
            scenario = creation.of_function(config, inputs, name, moment, frequency)
        elif frequency:
            raise UsageError(f"{config.id} takes its frequency from its config. Leave out --frequency.")
        else:
            scenario = creation.of_config(config, given, name, moment, parsed)
    print(scenario.id)


def submit(
    scenario: Annotated[str, Argument(help="A scenario's name or id, or the id of a pipeline or task.")],
    force: Annotated[bool, Option("--force", help="Run every task again, and replace hand-edited results.")] = False,
    jobs: Annotated[int | None, Option("--jobs", "-j", help="How many tasks run at once, in processes.")] = None,
    as_json: AsJson = False,
) -> None:
    """Run a scenario, and write its outputs."""
    from dbnd_like import scenarios
    from dbnd_like.cli import launch, reporting
    from dbnd_like.runner import progress
    from dbnd_like.scenarios.submission import execute

    with reporting.explained(as_json=as_json):
        with reporting.stdout_to_stderr():
            entity = scenarios.get(scenario) if scenario.startswith(("PIPELINE_", "TASK_")) else _scenario(scenario)
            run = execute(entity, force, {"jobs": jobs}, [progress.for_stderr(quiet_in_pipe=False)])
        raise typer.Exit(launch.report(run, as_json=as_json))


def read(
    scenario: Ref,
    node: Label,
    where: Annotated[list[str] | None, Option(metavar="FIELD>=VALUE", help="Keep such rows. May be repeated.")] = None,
    either: Annotated[bool, Option("--any", help="Keep rows that pass any --where, not all.")] = False,
    output: Annotated[str | None, Option("--output", "-o", metavar="FILE", help="Write all of it to a file.")] = None,
    as_json: AsJson = False,
) -> None:
    """Print a data node's value; of a table, the first rows."""
    from dbnd_like.cli import reporting, results
    from dbnd_like.scenarios import JoinOperator
    from targets import target

    with reporting.explained():
        with reporting.stdout_to_stderr():
            found = _scenario(scenario).data_node(node)
            value = found.filter(list(map(_condition, where or ())), JoinOperator.OR if either else JoinOperator.AND)
        if output:
            target(output).dump(value)
        elif as_json:
            reporting.print_json(results.as_json(value))
        else:
            reporting.print_text(results.as_text(value))


def write(
    scenario: Ref,
    node: Label,
    value: Annotated[str, Argument(help="A value of the type that the node holds, or @file for a file's content.")],
    comment: Annotated[str, Option("--comment", "-m", help="A note for the node's history.")] = "",
) -> None:
    """Replace a data node's value."""
    from dbnd_like.cli import reporting
    from dbnd_like.scenarios.parsing import parsed

    with reporting.explained():
        owner = _scenario(scenario)
        owner.data_node(node).write(parsed(owner, node, value), comment=comment)


def edits(scenario: Ref, node: Label, as_json: AsJson = False) -> None:
    """List a data node's edits, oldest first."""
    from dbnd_like.cli import reporting, results

    with reporting.explained():
        found = _scenario(scenario).data_node(node).edits
    rows = [(_moment(one.date.isoformat()), one.job_id or one.source, one.summary, one.comment) for one in found]
    _print(results.as_json([one._asdict() for one in found]), as_json, [("DATE", "BY", "VALUE", "COMMENT"), *rows])


def compare(
    scenarios: Annotated[list[str], Argument(metavar="SCENARIO...", help="Two or more names or ids.")],
    as_json: AsJson = False,
) -> None:
    """Show scenarios side by side, with what their comparators give. A star marks a difference."""
    from dbnd_like.cli import reporting, results
    from dbnd_like.scenarios.management import comparator_results

    with reporting.explained(), reporting.stdout_to_stderr():
        entities = list(map(_scenario, scenarios))
        verdicts = comparator_results(entities)
        by_id = {one["id"]: one for one in _fresh_overview(entities)}
    found = [by_id[one.id] for one in entities]
    rows = [("", "NODE", *(one["name"] for one in found))]
    for label in dict.fromkeys(label for one in found for label in one["data_nodes"]):
        nodes = [one["data_nodes"].get(label) for one in found]
        differs = len({node and node["digest"] for node in nodes}) > 1
        rows.append(("*" * differs, label, *(_shown(node) if node else "" for node in nodes)))
    _print({"scenarios": found, "comparators": results.as_json(verdicts)}, as_json, rows)
    for label, outcomes in () if as_json else verdicts.items():
        for name, outcome in outcomes.items():
            reporting.print_text(f"{name}({label}): {results.as_text(outcome)}")


def primary(scenario: Ref) -> None:
    """Make a scenario the primary one of its cycle."""
    from dbnd_like import scenarios
    from dbnd_like.cli import reporting

    with reporting.explained():
        scenarios.set_primary(_scenario(scenario))


def delete(scenario: Ref) -> None:
    """Delete a scenario and the data that only it has."""
    from dbnd_like import scenarios
    from dbnd_like.cli import reporting

    with reporting.explained():
        scenarios.delete(_scenario(scenario))


def _overview(only: list[str] | None = None) -> list[dict[str, Any]]:
    from dbnd_like.config.project import Project
    from dbnd_like.scenarios.overview import overview

    return overview(Project.find(), only)


def _fresh_overview(scenarios: list[Any]) -> list[dict[str, Any]]:
    """A database or URL that cannot be reached is shown as it was last seen."""
    from contextlib import suppress

    from dbnd_like.errors import DbndError

    for scenario in scenarios:
        for node in scenario.data_nodes.values():
            with suppress(DbndError):
                node._storage.notice_changes()
    return _overview([one.id for one in scenarios])


def _print(content: Any, as_json: bool, rows: list[Any]) -> None:
    from dbnd_like.cli import reporting

    reporting.print_json(content) if as_json else reporting.print_text(reporting.columns(rows))


def _moment(text: str | None) -> str:
    return (text or "")[:19].replace("T", " ")


def _shown(node: dict[str, Any]) -> str:
    return f"{node['text']} (being computed)" if node["edit_in_progress"] else str(node["text"])


def _scenario(reference: str) -> Any:
    from dbnd_like.errors import UsageError, suggestion
    from dbnd_like.scenarios import get_scenarios

    names = {one: one.name for one in get_scenarios()}
    found = [one for one, name in names.items() if reference in (one.id, name)]
    found = found or [one for one in names if len(reference) >= 6 and one.id.endswith(reference)]
    if len(found) > 1:
        ids = ", ".join(one.id for one in found)
        raise UsageError(f"{len(found)} scenarios are called {reference!r}. Give one of their ids: {ids}.")
    if not found:
        raise UsageError(f"there is no scenario {reference!r}. {suggestion(reference, names.values())}")
    return found[0]


def _config(source: str) -> Any:
    import os

    from dbnd_like.cli import discovery
    from dbnd_like.config.origins import import_location
    from dbnd_like.config.project import Project
    from dbnd_like.errors import UsageError, suggestion
    from dbnd_like.graph.definitions import Definition
    from dbnd_like.scenarios import code
    from dbnd_like.scenarios.config import ScenarioConfig

    project = Project.find()
    module, _, name = source.rpartition(":" if ":" in source else ".")
    if source.endswith(".py"):
        return discovery.find(source)
    files = (
        [module, module.replace(".", os.sep) + ".py"]
        if module
        else [one.file for one in discovery.search(project, name)]
    )
    if len(files := [file for file in dict.fromkeys(files) if os.path.isfile(file)]) == 1:
        folder, dotted = import_location(files[0])
        code.import_all({dotted: folder}, project)  # an ordinary import would run a script's own scenarios
    if not module:
        return discovery.find(source)
    members = vars(discovery.load_module(module, project))
    known: dict[str, Any] = {one.id: one for one in members.values() if isinstance(one, ScenarioConfig)}
    known |= {key: one for key, one in members.items() if isinstance(one, ScenarioConfig | Definition)}
    if name not in known:
        raise UsageError(f"{module} has no scenario config or pipeline {name!r}. {suggestion(name, known)}")
    return known[name]


def _condition(text: str) -> tuple[str, Any, str]:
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
