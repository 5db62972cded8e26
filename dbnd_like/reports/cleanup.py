"""`dbnd gc`."""

from __future__ import annotations

import attrs

from dbnd_like.reports.text import counted, paragraphs, size_text, table
from dbnd_like.store.budget import UNLIMITED
from dbnd_like.store.cleanup import Policy, Report

_MOST_TASKS = 20


def data(report: Report, policy: Policy) -> dict[str, object]:
    return {"dry_run": policy.dry_run, **attrs.asdict(report), "freed": report.freed, "max_size": policy.max_size}


def text(report: Report, policy: Policy) -> str:
    dropped = {"result": report.results, "file": report.files, "run": report.runs}
    counts = [counted(count, noun) for noun, count in dropped.items() if count]
    verb, takes = ("Would drop", "would take") if policy.dry_run else ("Dropped", "takes")
    lines = [f"{verb} {', '.join(counts)}: {size_text(report.freed)}." if counts else "Nothing to drop."]
    if tasks := sorted(report.tasks.items(), key=lambda item: -item[1])[:_MOST_TASKS]:
        lines.append(table([(f"{count:,}", task) for task, count in tasks], "  "))
    budget = "unlimited" if report.budget == UNLIMITED else size_text(report.budget)
    summary = f"The store {takes} {size_text(report.size_after)}; its budget is {budget}."
    if policy.max_size is not None and report.size_after > policy.max_size:
        rest = "in use by live runs, or history" if report.live_runs else "the catalogue, with the history"
        summary += f" What is left is {rest}; --history drops old runs too."
    return paragraphs("\n".join(lines), summary)
