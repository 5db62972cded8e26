"""What the list of runs and the page of one run show."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from markupsafe import Markup

from dbnd_like.errors import UsageError
from dbnd_like.history.entries import JobEntry, RunDetails
from dbnd_like.history.reader import History
from dbnd_like.reports import drawing
from dbnd_like.reports.drawing import Box
from dbnd_like.reports.statuses import BY_URGENCY, URGENT, tally
from dbnd_like.store.runs.rows import RunSummary
from dbnd_like.web import task

PAGE = 50
_TRACK = 400  # the steps in which a timeline is drawn
_MOST_ROWS, _MOST_LISTED = 300, 20  # until the reader asks for all


class Choice(NamedTuple):
    """What the address of a run's page picks out."""

    call: int | None
    item: str | None  # a path such as 3.0; empty for a job that is no item, None for the whole box
    status: str | None = None
    shows_all: bool = False  # of long lists


class Row(NamedTuple):
    box: Box
    reason: str
    bars: list[tuple[str, float, float]]  # status, start and length, in percent of the run


def listing(history: History, name: str | None, status: str | None, page: int, newest: str | None) -> dict[str, object]:
    """Only the first page takes in new runs. The others count from the `newest` that it had, and so hold still."""
    if page == 1 or newest is None:
        newest = next((run.id for run in history.runs(1)), None)
    return {
        "runs": history.runs(PAGE, (page - 1) * PAGE, name=name, status=status, newest=newest),
        "paging": (page, PAGE, history.count(name=name, status=status, newest=newest)),
        "newest": newest,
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
    boxes = drawing.boxes_of(calls, ((job.call.number, job.status, job.duration) for job in jobs), run.open_calls)
    by_call = defaultdict(list)
    for job in jobs:
        by_call[job.call.number].append(job)

    def jobs_in(box: Box) -> list[JobEntry]:
        return [job for number in box.members for job in by_call[number]]

    def link(box: Box) -> str:
        return f"/runs/{run.summary.id}?call={box.members[0]}"

    box = next((one for one in boxes if choice.call in one.members), None) or _most_telling(boxes)
    in_order = sorted(boxes, key=lambda one: one.members[0])
    rows = in_order if choice.shows_all else in_order[:_MOST_ROWS]
    context: dict[str, object] = {
        "run": run.summary,
        "previous": history.previous(run.summary),
        "counts": sum((one.tally for one in boxes), Counter[str]()),
        "parameters": run.parameters,
        "graph": Markup(drawing.svg(boxes, link, box)),
        "rows": [_row(one, jobs_in(one), run.summary) for one in rows],
        "more_rows": len(boxes) - len(rows),
        "most": None if choice.shows_all else _MOST_LISTED,
        "box": box,
        "link": link,
    }
    if box is None:
        return context
    context["inputs"], context["dependants"] = drawing.neighbours(boxes, box)
    # Until some task has begun, the page may go on to the first that does.
    context["pinned_call"] = choice.call if choice.call in box.members or box.status == "pending" else box.members[0]
    own = jobs_in(box)
    has_no_items = len(box.members) == 1 and not any(job.path for job in own)
    if box.is_stack and choice.item is None and not has_no_items:
        members = [job for job in own if choice.status in (None, job.status)]
        members.sort(key=lambda job: BY_URGENCY.index(job.status))
        context["members"] = members[(page - 1) * PAGE : page * PAGE]
        context["common"] = _common(own)
        context["paging"], context["status"] = (page, PAGE, len(members)), choice.status
    elif own:
        job = own[0] if has_no_items else chosen_job(run, choice)
        panel = task.panel(history, run.summary, job, choice.shows_all)
        context.update(panel, job_parameters=run.traced_parameters(job))
        context["is_item"] = not has_no_items
        context["load_task"] = f"load_run({run.summary.id!r})[{job.name!r}]"
    return context


def _common(jobs: Sequence[JobEntry]) -> set[str]:
    """The parameters that tell no item from another, unless none does."""
    first, *others = [job.arguments for job in jobs if job.arguments] or [{}]
    common = {name for name, entry in first.items() if all(one.get(name) == entry for one in others)}
    return set() if len(common) == len(first) else common


def _most_telling(boxes: Sequence[Box]) -> Box | None:
    """What went wrong or is going on; else the last task."""
    urgent = (box for status in URGENT for box in boxes if box.status == status)
    return next(urgent, boxes[-1] if boxes else None)


def chosen_job(run: RunDetails, choice: Choice) -> JobEntry:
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
