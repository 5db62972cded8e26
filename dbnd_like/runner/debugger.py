"""`--pdb`: a debugger in the frame where a task failed."""

from __future__ import annotations

import pdb
import sys

from dbnd_like.runner.jobs import Failure


def examine(name: str, failure: Failure) -> bool:
    """Whether the user quit, and so wants the run to stop."""
    print(f"{name} failed:\n{failure.traceback}Type c to go on with the run, or q to stop it.", file=sys.stderr)
    debugger = pdb.Pdb(nosigint=True)
    debugger.reset()
    debugger.interaction(None, failure.exception.__traceback__ if failure.exception else None)
    return debugger.quitting
