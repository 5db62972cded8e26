"""An exception as a user wants to see it: their frames, and not ours."""

from __future__ import annotations

import sys
from collections.abc import Iterable

from dbnd_like.errors import DbndError, PlanError, UsageError
from dbnd_like.project.origins import OWN_FOLDERS
from dbnd_like.redaction import known_secrets, redact_message
from dbnd_like.runner.jobs import Failure
from dbnd_like.store.blobs import Damaged
from targets import TargetError

_LAST_LINES, _LONGEST_TAIL = 10, 2000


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


def problems_of(error: Exception, secrets: Iterable[str] = ()) -> list[str]:
    """What to say of an error that stops a whole run."""
    hidden = known_secrets([*secrets, *getattr(error, "secrets", ())])
    if isinstance(error, DbndError | TargetError):
        return [
            redact_message(one, hidden) for one in (error.problems if isinstance(error, PlanError) else [str(error)])
        ]
    return [f"the run could not be set up:\n{redact_message(user_traceback(error).rstrip(), hidden)}"]


def failure_of(error: BaseException, secrets: Iterable[str] = ()) -> Failure:
    if isinstance(error, DbndError):
        damaged = error.blob if isinstance(error, Damaged) else ""
        return Failure(redact_message(str(error), secrets), error, "", isinstance(error, UsageError), damaged)
    while (
        (first := error.__traceback__) and first.tb_next and first.tb_frame.f_code.co_filename.startswith(OWN_FOLDERS)
    ):
        error.__traceback__ = first.tb_next
    message = f"{type(error).__name__}: {error}".removesuffix(": ")
    traceback = user_traceback(error)
    if said := redact_message(_captured_output(error), secrets).strip():
        tail = "\n".join(said.splitlines()[-_LAST_LINES:])[-_LONGEST_TAIL:]
        message, traceback = f"{message}\n{tail}", f"{traceback}{tail}\n"
    return Failure(redact_message(message, secrets), error, redact_message(traceback, secrets))


def _captured_output(error: BaseException) -> str:
    """The task has kept what its program said, and `subprocess` leaves that out of the error's message."""
    if not isinstance(error, getattr(sys.modules.get("subprocess"), "SubprocessError", ())):
        return ""
    said = getattr(error, "stderr", None) or getattr(error, "output", None) or ""
    return said.decode(errors="replace") if isinstance(said, bytes) else str(said)
