"""`dbnd lineage`."""

from __future__ import annotations

import functools
import json
import os
from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any

from dbnd_like.cli.history.comparison import input_files
from dbnd_like.cli.history.listing import headline, run_data
from dbnd_like.cli.history.output import cell, paragraphs, short_section
from dbnd_like.cli.history.show_data import parameters
from dbnd_like.config.project import Project
from dbnd_like.errors import UsageError
from dbnd_like.fingerprint.files import MISSING_FILE, FileDigests
from dbnd_like.fingerprint.values import Unhashable
from dbnd_like.observe import dependencies
from dbnd_like.redaction import redact
from dbnd_like.runner.inputs import NoMemo
from dbnd_like.store.history import History
from dbnd_like.store.history_types import CallEntry, JobEntry, RunDetails
from targets import TargetError
from targets.fs.paths import is_url

_PART = "part of "  # the recipe of a file in an exported folder
_STATES = {
    "unchanged": "is as that run wrote it",
    "changed": "has changed since that run wrote it",
    "missing": "is gone",
    "unchecked": "was not checked for later changes",
}


def data(history: History, file: str) -> dict[str, Any]:
    project = Project.find()
    path, digest, run_id, writer = _export(history, project, file) or _written(history, project, file)
    if not history.query("SELECT 1 FROM runs WHERE id = ?", (run_id,)):
        raise UsageError(f"{path} was written by run {run_id}, which is no longer in the history. Run it again.")
    run = history.run(run_id)
    code = functools.cache(history.code)
    tasks = []
    inputs: dict[tuple[str, str], list[str]] = {}
    for job in _upstream(run, writer):
        for name, content in input_files(job, history.details(job)).items():
            inputs.setdefault((name, content), []).append(job.name)
        if not job.call.hidden:
            pieces = code(job.code).values()
            tasks.append(
                {
                    "name": job.name,
                    "status": job.status,
                    "made_by": job.made_by or run_id,
                    "parameters": parameters(job.parameters),
                    "code_digest": job.code,
                    "code": [
                        {"name": title.replace("the task's code", f"task {job.call.task}"), "where": where}
                        for _, title, where in pieces
                        if where
                    ],
                    "libraries": sorted(_libraries(code(job.code))),
                }
            )
    state = functools.partial(_state, project)
    return {
        "file": path,
        "state": state(path, digest),
        **run_data(run.summary),
        "parameters": parameters(run.parameters),
        "tasks": tasks,
        "inputs": [
            {"path": name, "digest": content, "state": state(name, content), "tasks": readers}
            | {"written_by": _writer_of(history, name, content)}
            for (name, content), readers in inputs.items()
        ],
    }


def _libraries(code: Mapping[str, list[str]]) -> set[str]:
    """Of all the packages that a library needs, its own; failing that, them all."""
    found = set()
    for label, (versions, _, _) in code.items():
        if label.startswith("library "):
            words = versions.split()
            found.update([word for word in words if word.startswith(f"{label[8:].lower()}=")] or words)
    return found


def _names(project: Project, file: str) -> list[str]:
    if is_url(file):
        return [redact(file.rstrip("/"))]
    path = os.path.expanduser(file)
    return list(dict.fromkeys(map(project.relative, (os.path.abspath(path), os.path.realpath(path)))))


def _export(history: History, project: Project, file: str) -> tuple[str, str, str, Callable[[JobEntry], bool]] | None:
    """The export that the file is, or lies in."""
    for name in _names(project, file):
        while name.strip("/"):
            for digest, recipe, run_id in history.query(
                "SELECT digest, recipe, run_id FROM exports WHERE path = ?", [name]
            ):
                whole = recipe.removeprefix(_PART) if recipe.startswith(_PART) else name
                return name, digest, run_id, lambda job: any(path == whole for _, path in job.exports)  # noqa: B023
            name = os.path.dirname(name)
    return None


def _written(history: History, project: Project, file: str) -> tuple[str, str, str, Callable[[JobEntry], bool]]:
    """The newest run in which a task was seen to write the file itself."""
    for name in _names(project, file):
        starts = [
            json.dumps([kind, name, ""], separators=(",", ":"))[:-2]
            for kind in (dependencies.WROTE, dependencies.WROTE_TREE)
        ]
        rows = history.query("SELECT name, body FROM details WHERE instr(body, ?) OR instr(body, ?)", starts)
        digests = {
            held: next(body.partition(start)[2].partition('"')[0] for start in starts if start in body)
            for held, body in rows
        }
        newest = history.query(
            "SELECT run, value FROM run_parts CROSS JOIN json_each(?) WHERE instr(body, value) "
            "ORDER BY number DESC LIMIT 1",
            [json.dumps(list(digests))],
        )
        for run_id, held in newest:
            return name, digests[held], run_id, lambda job: bool(job.held == held)  # noqa: B023
    raise UsageError(f"no recorded run wrote {redact(file)}. dbnd show lists what a run exported.")


def _upstream(run: RunDetails, is_writer: Callable[[JobEntry], bool]) -> list[JobEntry]:
    """The jobs that wrote the file and all whose values reached them, in graph order."""
    by_call: dict[int, list[JobEntry]] = defaultdict(list)
    for job in run.all_jobs:
        by_call[job.call.number].append(job)
    # For each call, the items that matter, as starts of item paths. The empty one stands for them all.
    wanted: dict[int, set[tuple[int, ...]]] = defaultdict(set)
    for job in filter(is_writer, run.all_jobs):
        wanted[job.call.number].add(job.path)
    found: list[JobEntry] = []
    for call in reversed(run.calls):
        if starts := wanted.get(call.number):
            found += [
                job
                for job in reversed(by_call[call.number])
                if job.key and any(job.path[:length] in starts for length in range(len(job.path) + 1))
            ]
            for parent in call.parents:
                shared = _shared_depth(call, run.calls[parent])
                wanted[parent].update(start[:shared] for start in starts)
    return found[::-1]


def _shared_depth(first: CallEntry, second: CallEntry) -> int:
    return len(os.path.commonprefix([list(first.axes), list(second.axes)]))


def _state(project: Project, name: str, digest: str) -> str:
    if is_url(name):
        return "unchecked"
    try:
        now = FileDigests(NoMemo()).of_tree(project.absolute(name))
    except (TargetError, OSError, Unhashable):
        return "unchecked"
    if now == digest:
        return "unchanged"
    # An argument with very many files is recorded as a whole, under a digest that covers its format too.
    is_single = os.path.isfile(project.absolute(name)) or not any(mark in name for mark in ",*?[")
    return "unchecked" if not is_single else "missing" if now == MISSING_FILE else "changed"


def _writer_of(history: History, name: str, digest: str) -> str | None:
    rows = history.query("SELECT run_id FROM exports WHERE path = ? AND digest = ?", (name, digest))
    return rows[0][0] if rows else None


def text(found: Mapping[str, Any]) -> str:
    tasks = found["tasks"]
    code = {piece["where"]: piece["name"] for task in tasks for piece in task["code"]}
    libraries = sorted({library for task in tasks for library in task["libraries"]})

    def task_row(task: Mapping[str, Any]) -> tuple[str, str, str]:
        given = {name: one for name, one in task["parameters"].items() if not one["origin"].startswith("result of")}
        source = "ran" if task["made_by"] == found["run_id"] else f"reused from run {task['made_by']}"
        return task["name"], source, ", ".join(f"{name}={one['value']}" for name, one in given.items())

    def input_row(one: Mapping[str, Any]) -> tuple[str, str, str]:
        origin = f"; written by run {one['written_by']}" if one["written_by"] else ""
        state = {"changed": "changed since", "unchecked": "not checked"}.get(one["state"], one["state"])
        return one["path"], state, f"read by {', '.join(one['tasks'][:3])}{', ...' * (len(one['tasks']) > 3)}{origin}"

    return paragraphs(
        f"{cell(found['file'])} comes from {cell(headline(found))}\nThe file {_STATES[found['state']]}.",
        short_section("Tasks", [task_row(task) for task in tasks]),
        short_section("Code", [(name, where) for where, name in code.items()]),
        short_section("Libraries", [library.partition("=")[::2] for library in libraries]),
        short_section("Inputs", [input_row(one) for one in found["inputs"]]),
    )
