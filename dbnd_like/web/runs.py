"""What the list of runs and the page of one run show."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from flask import Response, send_file
from markupsafe import Markup

from dbnd_like.errors import UsageError
from dbnd_like.history.entries import JobEntry, RunDetails
from dbnd_like.history.reader import History
from dbnd_like.redaction import printable, redact
from dbnd_like.reports import drawing
from dbnd_like.reports.drawing import Box
from dbnd_like.reports.statuses import BY_URGENCY, URGENT, tally
from dbnd_like.reports.values import stored_preview
from dbnd_like.store import stored as codecs
from dbnd_like.store.preview import Preview
from dbnd_like.store.runs.rows import RunSummary
from dbnd_like.store.stored import Stored

PAGE = 50
_TRACK = 400  # the steps in which a timeline is drawn
_MOST_ROWS, _MOST_OUTPUTS, _LONGEST_TEXT = 300, 8, 2000
_PICTURES = (".png", ".jpg", ".jpeg", ".gif", ".webp")  # not SVG, which can hold scripts


class Choice(NamedTuple):
    """What the address of a run's page picks out."""

    call: int | None
    item: str | None  # a path such as 3.0; empty for a job that is no item, None for the whole box
    status: str | None


class Row(NamedTuple):
    box: Box
    reason: str
    bars: list[tuple[str, float, float]]  # status, start and length, in percent of the run


class Value(NamedTuple):
    name: str
    text: str
    table: Preview | None
    size: int
    is_kept: bool
    is_file: bool
    is_picture: bool


def listing(history: History, name: str | None, status: str | None, page: int) -> dict[str, object]:
    return {
        "runs": history.runs(PAGE, (page - 1) * PAGE, name=name, status=status),
        "paging": (page, PAGE, history.count(name=name, status=status)),
        "names": history.names(),
        "name": name,
        "status": status,
    }


def one_run(history: History, reference: str, choice: Choice, page: int) -> dict[str, object]:
    run = history.run(reference)
    jobs = run.jobs
    calls = list(run.calls)
    for job in jobs:  # a step of flow control is worth showing if it failed
        if job.call.hidden:
            calls[job.call.number] = job.call._replace(hidden=False)
    boxes = drawing.boxes_of(calls, ((job.call.number, job.status, job.duration) for job in jobs))
    by_call = defaultdict(list)
    for job in jobs:
        by_call[job.call.number].append(job)

    def jobs_in(box: Box) -> list[JobEntry]:
        return [job for number in box.members for job in by_call[number]]

    def link(box: Box) -> str:
        return f"/runs/{run.summary.id}?call={box.members[0]}"

    box = next((one for one in boxes if choice.call in one.members), None) or _most_telling(boxes)
    context: dict[str, object] = {
        "run": run.summary,
        "parameters": run.parameters,
        "graph": Markup(drawing.svg(boxes, link, box)),
        "rows": [
            _row(one, jobs_in(one), run.summary) for one in sorted(boxes, key=lambda one: one.members[0])[:_MOST_ROWS]
        ],
        "more_rows": max(0, len(boxes) - _MOST_ROWS),
        "box": box,
    }
    if box and box.is_stack and choice.item is None:
        members = [job for job in jobs_in(box) if choice.status in (None, job.status)]
        members.sort(key=lambda job: BY_URGENCY.index(job.status))
        context["members"] = members[(page - 1) * PAGE : page * PAGE]
        context["paging"], context["status"] = (page, PAGE, len(members)), choice.status
    elif box and (chosen := _chosen(run, choice) if box.is_stack else next(iter(jobs_in(box)), None)):
        context.update(_job(history, chosen), job_parameters=run.traced_parameters(chosen))
    return context


def artifact(history: History, reference: str, choice: Choice, number: int) -> Response | None:
    """A file that a task logged. Only a picture is shown; all else is a download, so that nothing in it can run."""
    artifacts = history.details(_chosen(history.run(reference), choice)).artifacts
    stored = dict(enumerate(artifacts.values())).get(number)
    if stored is None or stored.codec != codecs.FILE or not history.is_kept(stored):
        return None
    path, is_picture = history.blobs.path(stored.data), _is_picture(stored)
    file_name = "_".join(printable(stored.kind).encode(errors="replace").decode().splitlines())
    kind = None if is_picture else "application/octet-stream"
    return send_file(path, kind, as_attachment=not is_picture, download_name=file_name)


def _most_telling(boxes: Sequence[Box]) -> Box | None:
    """What went wrong or is going on; else the last task."""
    urgent = (box for status in URGENT for box in boxes if box.status == status)
    return next(urgent, boxes[-1] if boxes else None)


def _chosen(run: RunDetails, choice: Choice) -> JobEntry:
    for job in run.jobs:
        if job.call.number == choice.call and ".".join(map(str, job.path)) == (choice.item or ""):
            return job
    raise UsageError(f"run {run.summary.id} has no such task. Pick one in its graph.")


def _row(box: Box, jobs: Sequence[JobEntry], run: RunSummary) -> Row:
    """Jobs of one status that touch on the screen share a bar, so that thousands of them make a small page."""
    scale = _TRACK / max(run.duration, 1e-6)
    spans: dict[str, list[list[int]]] = defaultdict(list)
    for job in sorted((job for job in jobs if job.started), key=lambda job: job.started):
        start = min(int((job.started - run.started) * scale), _TRACK - 2)
        end = min(start + max(2, round(job.duration * scale)), _TRACK)
        own = spans[job.status]
        if own and start <= own[-1][1] + 2:
            own[-1][1] = max(own[-1][1], end)
        else:
            own.append([start, end])
    bars = [
        (status, 100 * start / _TRACK, 100 * (end - start) / _TRACK)
        for status in reversed(BY_URGENCY)
        for start, end in spans[status]
    ]
    reasons = {job.reason for job in jobs}
    words = [tally(box.tally) if box.is_stack else "", reasons.pop() if len(reasons) == 1 else ""]
    return Row(box, ": ".join(filter(None, words)), bars)


def _job(history: History, job: JobEntry) -> dict[str, object]:
    details = history.details(job)
    outputs = [
        (f"{name}[{position}]" if len(details.items) > 1 else name, stored)
        for position, item in enumerate(details.items)
        for name, stored in zip(job.call.output_names, item, strict=False)
    ]
    return {
        "job": job,
        "details": details,
        "outputs": [_value(history, *output) for output in outputs[:_MOST_OUTPUTS]],
        "more_outputs": max(0, len(outputs) - _MOST_OUTPUTS),
        "artifacts": [_value(history, *named) for named in details.artifacts.items()],
    }


def _value(history: History, name: str, stored: Stored) -> Value:
    """From what was noted when the value was stored. The value itself is not loaded."""
    text = redact(str(stored.data)) if stored.codec == codecs.PLAIN else stored.shown or stored.kind
    table, size = stored_preview(stored), stored.total_size()
    is_file = stored.codec == codecs.FILE
    text = stored.kind if is_file else text
    return Value(name, text[:_LONGEST_TEXT], table, size, history.is_kept(stored), is_file, _is_picture(stored))


def _is_picture(stored: Stored) -> bool:
    return stored.codec == codecs.FILE and stored.kind.lower().endswith(_PICTURES)
