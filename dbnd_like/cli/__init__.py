"""The `dbnd` command."""

import sys

from dbnd_like.project.garbage import importing
from dbnd_like.project.origins import namesake_problem


def main() -> None:
    if problem := namesake_problem():
        print(f"error: {problem}", file=sys.stderr)
        sys.exit(2)
    if sys.platform == "win32":  # elsewhere, completion would wait for the import in vain
        from targets.system import prepare_output

        prepare_output()
    words = sys.argv[1:]
    if len(words) > 1 and words[0] == "run" and not words[1].startswith("-"):
        with importing():
            from dbnd_like.cli import plain_run

        if run := plain_run.parse(words[1], words[2:]):
            sys.exit(run.launch())
    with importing():
        from dbnd_like.cli.app import make_app

        app = make_app("".join(words[:1]))
    app(words, prog_name="dbnd")  # left to find them itself, typer would expand `*` and `%NAME%` in them on Windows
