"""`dbnd ui`."""

from typing import Annotated

import typer
from typer import Option


def register(app: typer.Typer) -> None:
    app.command()(ui)


def ui(
    port: Annotated[int | None, Option(min=0, max=65535, help="By default 8765, or a free one.")] = None,
    store: Annotated[str | None, Option(metavar="PATH", help="Another store, or another project's folder.")] = None,
    in_browser: Annotated[bool, Option("--open", help="Open it in a browser.")] = False,
) -> None:
    """Browse runs, metrics and scenarios, on this machine."""
    from dbnd_like.reports import console
    from targets.extras import require

    with console.explained():
        require("flask", "ui")
        from dbnd_like.web.access import tells_users_apart
        from dbnd_like.web.server import open_server

        server, key = open_server(port, store)
    plain = f"http://127.0.0.1:{server.port}/"
    keyed = f"{plain}?key={key}"
    address = plain if tells_users_apart() else keyed
    print(f"dbnd ui is at {address} (Ctrl-C stops it)", flush=True)
    if address != keyed:
        print(f"Only you can open it. From another account, use {keyed}", flush=True)
    if in_browser:
        typer.launch(address)
    server.serve_forever()
