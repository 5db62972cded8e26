"""`dbnd lineage`."""

from __future__ import annotations

import functools
from typing import TypedDict

from dbnd_like.history.entries import JobEntry
from dbnd_like.history.graph import ResultOrigin
from dbnd_like.history.lineage import FileState, file_state, input_files, lineage_of
from dbnd_like.history.reader import History
from dbnd_like.project.root import Project
from dbnd_like.reports.run_list import RunData, headline, run_data
from dbnd_like.reports.show import ParameterData, parameters
from dbnd_like.reports.text import cell, paragraphs, short_section
from dbnd_like.store.code_summary import CodeSummary
from dbnd_like.store.reasons import kept_reason

_STATES = {
    "unchanged": "is as that run wrote it",
    "changed": "has changed since that run wrote it",
    "missing": "is gone",
    "unchecked": "was not checked for later changes",
}


class UpstreamTaskData(TypedDict):
    name: str
    status: str
    made_by: str
    kept: list[str]  # what has changed since that run, which --keep-task said does not matter
    parameters: dict[str, ParameterData]
    code_digest: str
    code: list[dict[str, str]]  # the name of each piece, and where it is
    libraries: list[str]


class InputData(TypedDict):
    path: str
    digest: str
    state: FileState
    tasks: list[str]
    written_by: str | None


class LineageData(RunData):
    file: str
    state: FileState
    parameters: dict[str, ParameterData]
    tasks: list[UpstreamTaskData]
    inputs: list[InputData]


def data(history: History, file: str) -> LineageData:
    project = Project.find()
    path, digest, run, jobs = lineage_of(history, project, file)
    code = functools.cache(history.code)
    readers: dict[tuple[str, str], list[str]] = {}
    for job in jobs:
        for read in input_files(job, history.details(job)).items():
            readers.setdefault(read, []).append(job.name)
    return {
        "file": path,
        "state": file_state(project, path, digest),
        **run_data(run.summary),
        "parameters": parameters(run.parameters),
        "tasks": [_task(job, code(job.code), run.summary.id) for job in jobs if not job.call.hidden],
        "inputs": [_input(history, project, *read, tasks) for read, tasks in readers.items()],
    }


def _task(job: JobEntry, code: CodeSummary, run_id: str) -> UpstreamTaskData:
    return {
        "name": job.name,
        "status": job.status,
        "made_by": job.made_by or run_id,
        "kept": job.notes.get("kept", []),
        "parameters": parameters(job.parameters),
        "code_digest": job.code,
        "code": [
            {"name": f"task {job.call.task}" if piece.is_task else piece.title, "where": piece.where}
            for piece in code.values()
            if piece.where
        ],
        "libraries": sorted(_libraries(code)),
    }


def _input(history: History, project: Project, path: str, digest: str, tasks: list[str]) -> InputData:
    export = history.export(path)
    return {
        "path": path,
        "digest": digest,
        "state": file_state(project, path, digest),
        "tasks": tasks,
        "written_by": export.run_id if export and export.digest == digest else None,
    }


def _libraries(code: CodeSummary) -> set[str]:
    """Of all the packages that a library needs, its own; failing that, them all."""
    found: set[str] = set()
    for piece in code.values():
        own = piece.library.lower()
        names = [own] if own in piece.versions else piece.versions
        found.update(f"{name}={piece.versions[name]}" for name in names)
    return found


def text(found: LineageData) -> str:
    tasks = found["tasks"]
    code = {piece["where"]: piece["name"] for task in tasks for piece in task["code"]}
    libraries = sorted({library for task in tasks for library in task["libraries"]})

    def task_row(task: UpstreamTaskData) -> tuple[str, str, str]:
        given = {name: one for name, one in task["parameters"].items() if not isinstance(one["origin"], ResultOrigin)}
        source = "ran" if task["made_by"] == found["run_id"] else f"reused from run {task['made_by']}"
        source += f"; {kept_reason(task['kept'])}" if task["kept"] else ""
        return task["name"], source, ", ".join(f"{name}={one['value']}" for name, one in given.items())

    def input_row(one: InputData) -> tuple[str, str, str]:
        origin = f"; written by run {one['written_by']}" if one["written_by"] else ""
        state = {"changed": "changed since", "unchecked": "not checked"}.get(one["state"], one["state"])
        more = ", ..." if len(one["tasks"]) > 3 else ""
        return one["path"], state, f"read by {', '.join(one['tasks'][:3])}{more}{origin}"

    return paragraphs(
        f"{cell(found['file'])} comes from {cell(headline(found))}\nThe file {_STATES[found['state']]}.",
        short_section("Tasks", [task_row(task) for task in tasks]),
        short_section("Code", [(name, where) for where, name in code.items()]),
        short_section("Libraries", [library.partition("=")[::2] for library in libraries]),
        short_section("Inputs", [input_row(one) for one in found["inputs"]]),
    )
