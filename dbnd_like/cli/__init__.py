"""The `dbnd` command."""


def main() -> None:
    from dbnd_like.cli.app import app

    app(prog_name="dbnd")
