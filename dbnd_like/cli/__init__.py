"""The `dbnd` command."""

import sys

from dbnd_like.project.garbage import collection_paused
from dbnd_like.project.origins import namesake_problem


def main() -> None:
    if problem := namesake_problem():
        print(f"error: {problem}", file=sys.stderr)
        sys.exit(2)
    with collection_paused():
        from dbnd_like.cli.app import make_app

        app = make_app("".join(sys.argv[1:2]))
    app(prog_name="dbnd")
