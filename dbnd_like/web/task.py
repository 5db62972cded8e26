"""What the page of a run shows of one job."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from dbnd_like.graph.description import is_placeholder
from dbnd_like.history.entries import JobDetails, JobEntry
from dbnd_like.history.reader import History
from dbnd_like.redaction import redact
from dbnd_like.reports.values import stored_preview
from dbnd_like.store import stored as codecs
from dbnd_like.store.preview import Preview, is_cut
from dbnd_like.store.runs.rows import RunSummary
from dbnd_like.store.stored import Stored
from dbnd_like.web import curves

OUTPUT, ARTIFACT = "output", "artifact"
_PICTURES = (".png", ".jpg", ".jpeg", ".gif", ".webp")  # not SVG, which can hold scripts
_MOST_OUTPUTS = 8


class Kept(NamedTuple):
    """An output or an artifact."""

    name: str
    stored: Stored
    file: Stored | None  # the file or folder that can be handed out for it
    member: str  # of a task in Python, that loads it


class Value(NamedTuple):
    name: str
    text: str
    table: Preview | None
    size: int
    is_kept: bool
    file_name: str  # empty if there is nothing to download
    is_picture: bool
    member: str  # as in Kept; empty if all of the value is shown


def panel(history: History, run: RunSummary, job: JobEntry, shows_all: bool) -> dict[str, object]:
    details = history.details(job)
    outputs = kept(job, details, OUTPUT)
    shown = outputs if shows_all else outputs[:_MOST_OUTPUTS]
    return {
        "job": job,
        "details": details,
        "curves": curves.of_job(history, run, job, details),
        "outputs": [_value(history, one) for one in shown],
        "more_outputs": len(outputs) - len(shown),
        "artifacts": [_value(history, one) for one in kept(job, details, ARTIFACT)],
    }


def kept(job: JobEntry, details: JobDetails, kind: str) -> Sequence[Kept]:
    if kind == ARTIFACT:
        return [
            Kept(key, stored, _file(details.copies.get(key, stored)), f"artifacts[{key!r}].load()")
            for key, stored in details.artifacts.items()
        ]
    places = [f"[{position}]" if job.fans_out else "" for position in range(len(details.items))]
    return [
        Kept(name + place, stored, _file(stored), f"outputs[{name!r}].load(){place}")
        for place, item in zip(places, details.items, strict=True)
        for name, stored in zip(job.call.output_names, item, strict=False)
    ]


def is_picture(file: Stored) -> bool:
    return file.codec == codecs.FILE and file.kind.lower().endswith(_PICTURES)


def file_name(file: Stored) -> str:
    return f"{file.kind}.zip" if file.codec == codecs.FOLDER else file.kind


def _file(stored: Stored) -> Stored | None:
    return stored if stored.codec in (codecs.FILE, codecs.FOLDER) else None


def _value(history: History, one: Kept) -> Value:
    """From what was noted when the value was stored. The value itself is not loaded."""
    stored, table = one.stored, stored_preview(one.stored)
    is_plain = stored.codec == codecs.PLAIN
    text = redact(str(stored.data) if is_plain else stored.described() or stored.kind)
    file = one.file if one.file and history.is_kept(one.file) else None
    is_kept = history.is_kept(stored)
    has_more = is_kept and not is_plain and not _file(stored) and (is_cut(table) if table else is_placeholder(text))
    return Value(
        one.name, text, table, stored.total_size(), is_kept, file_name(file) if file else "",
        file is not None and is_picture(file), one.member if has_more else "",
    )  # fmt: skip
