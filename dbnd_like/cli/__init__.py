"""The `dbnd` command."""

import sys

from dbnd_like.config.garbage import collection_paused


def main() -> None:
    with collection_paused():
        from dbnd_like.cli.app import make_app

        app = make_app("".join(sys.argv[1:2]))
    app(prog_name="dbnd")
