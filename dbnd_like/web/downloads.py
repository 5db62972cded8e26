"""The files and folders that tasks wrote or logged. Only a picture is shown, so that nothing in them can run."""

from __future__ import annotations

from tempfile import TemporaryFile
from typing import IO
from zipfile import ZipFile

from flask import Response, send_file

from dbnd_like.history.entries import JobEntry
from dbnd_like.history.reader import History
from dbnd_like.redaction import printable
from dbnd_like.store import stored as codecs
from dbnd_like.store.stored import Stored
from dbnd_like.web import task


def download(history: History, job: JobEntry, kind: str, number: int) -> Response | None:
    """Of a job's outputs or artifacts, that of this number."""
    found = dict(enumerate(task.kept(job, history.details(job), kind))).get(number)
    if not (file := found and found.file) or not history.is_kept(file):
        return None
    content = _zipped(history, file) if file.codec == codecs.FOLDER else history.blobs.path(file.data)
    name, is_picture = "_".join(_encodable(printable(task.file_name(file))).splitlines()), task.is_picture(file)
    content_type = None if is_picture else "application/octet-stream"
    return send_file(content, content_type, as_attachment=not is_picture, download_name=name)


def _zipped(history: History, folder: Stored) -> IO[bytes]:
    content = TemporaryFile()  # noqa: SIM115 - the response closes it
    with ZipFile(content, "w", strict_timestamps=False) as archive:
        for file in folder.parts:
            if file.codec == codecs.FILE:  # else it holds a secret, and was not kept
                archive.write(history.blobs.path(file.data), _encodable(f"{folder.kind}/{file.kind}"))
    content.seek(0)
    return content


def _encodable(name: str) -> str:
    return name.encode(errors="replace").decode()
