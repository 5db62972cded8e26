"""Runs and graphs in a notebook. Nothing is run or loaded to show them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from html import escape

from dbnd_like.errors import PlanError
from dbnd_like.graph.definitions import Invocation
from dbnd_like.graph.nodes import Call
from dbnd_like.graph.plan import make_plan
from dbnd_like.history.graph import graph_calls, graph_columns
from dbnd_like.project.root import Project
from dbnd_like.project.settings import Settings
from dbnd_like.redaction import known_secrets, printable, redact
from dbnd_like.reports import drawing
from dbnd_like.reports.statuses import BY_URGENCY, LOOKS, tally
from dbnd_like.reports.text import duration, shortened
from dbnd_like.reports.values import preview_cells, stored_preview
from dbnd_like.runner.finished import FinishedRun, journal_of
from dbnd_like.runner.jobs import Job
from dbnd_like.store.screening import masked_preview
from dbnd_like.store.stored import PLAIN, Stored

_MOST_ROWS = 25
_LEFT = ' style="text-align:left"'


def run_html(run: FinishedRun) -> str:
    jobs = run.jobs
    counts = tally(Counter(job.status for job in jobs))
    parts = [_heading(run.name, f"{run.status} · {counts or 'no tasks'} · {run.id}"), _graph(run.plan.calls, jobs)]
    if len(jobs) > _MOST_ROWS:
        jobs = sorted(jobs, key=lambda job: BY_URGENCY.index(job.status))[:_MOST_ROWS]
    parts.append(_table(("task", "status", "time", "reason", "metrics"), map(_row, jobs)))
    if len(run.jobs) > len(jobs):
        parts.append(f"<p>{len(run.jobs) - len(jobs):,} more are in <code>.tasks</code>.</p>")
    if summary := run.summary():
        parts.append(f"<pre>{_text(summary)}</pre>")
    if not run.failures and (stored := run.stored(run.plan.result)):
        parts.append(_result(stored, known_secrets(run.plan.secrets)))
    return f"<div>{''.join(parts)}</div>"


def _row(job: Job) -> Sequence[str]:
    metrics = ", ".join(
        f"{name} = {shortened(str(value), 80)}" for name, value in journal_of(job).get("metrics", {}).items()
    )
    return job.name, LOOKS[job.status].word, duration(job.duration) if job.duration else "", job.reason, metrics


def _result(stored: Stored, secrets: Sequence[str]) -> str:
    if table := stored_preview(stored):
        table = masked_preview(table, secrets)
        shape = " × ".join(f"{size:,}" for size in table["shape"])
        return _heading("result", shape) + _table(*preview_cells(table))
    shown = repr(stored.data) if stored.codec == PLAIN else stored.described()
    return _heading("result", shortened(redact(shown, secrets), 500)) if shown else ""


def invocation_html(invocation: Invocation) -> str:
    """The graph that it would run; or what stands in the way."""
    name = invocation.definition.name
    try:
        plan = make_plan(invocation, Settings(Project.find()), {})
    except PlanError as error:
        advice = f"to see its graph, show {name}.task(...) with its arguments"
        return f"<div>{_heading(name, advice)}<pre>{_text(error)}</pre></div>"
    return f"<div>{_heading(name, 'ready to run')}{_graph(plan.calls)}</div>"


def _graph(calls: Sequence[Call], jobs: Iterable[Job] = ()) -> str:
    outcomes = ((job.call.index, job.status, job.duration) for job in jobs)
    boxes = drawing.boxes_of(graph_calls(graph_columns(calls)), outcomes)
    return f'<div style="overflow:auto;max-height:32em">{drawing.svg(boxes)}</div>'


def _heading(name: str, rest: str) -> str:
    return f'<p><strong>{_text(name)}</strong> <span style="opacity:.7">{_text(rest)}</span></p>'


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    def line(tag: str, cells: Sequence[str]) -> str:
        return "<tr>" + "".join(f"<{tag}{_LEFT}>{_text(cell)}</{tag}>" for cell in cells) + "</tr>"

    return (
        f"<table><thead>{line('th', header)}</thead><tbody>{''.join(line('td', row) for row in rows)}</tbody></table>"
    )


def _text(value: object) -> str:
    """Jupyter would typeset what lies between two dollar signs, unless they are in elements of their own."""
    return escape(printable(str(value))).replace("$", "<span>$</span>")
