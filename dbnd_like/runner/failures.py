"""An exception as a user wants to see it: their frames, and not ours."""

from __future__ import annotations

from collections.abc import Iterable

from dbnd_like.errors import DbndError, UsageError
from dbnd_like.project.origins import OWN_FOLDERS
from dbnd_like.redaction import redact_message
from dbnd_like.runner.jobs import Failure
from dbnd_like.store.blobs import Damaged


def user_traceback(error: BaseException) -> str:
    import traceback

    report = traceback.TracebackException.from_exception(error)
    pending = [report]
    for current in pending:
        kept = [frame for frame in current.stack if not frame.filename.startswith((*OWN_FOLDERS, "<frozen importlib"))]
        while kept and ("/typer/" in kept[0].filename or "/click/" in kept[0].filename):
            del kept[0]
        current.stack = traceback.StackSummary.from_list(kept)
        pending += filter(None, (current.__cause__, current.__context__, *(current.exceptions or ())))
    return "".join(report.format())


def failure_of(error: BaseException, secrets: Iterable[str] = ()) -> Failure:
    if isinstance(error, DbndError):
        damaged = error.blob if isinstance(error, Damaged) else ""
        return Failure(redact_message(str(error), secrets), error, "", isinstance(error, UsageError), damaged)
    while (
        (first := error.__traceback__) and first.tb_next and first.tb_frame.f_code.co_filename.startswith(OWN_FOLDERS)
    ):
        error.__traceback__ = first.tb_next
    message = f"{type(error).__name__}: {error}".removesuffix(": ")
    return Failure(redact_message(message, secrets), error, redact_message(user_traceback(error), secrets))
