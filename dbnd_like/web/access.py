"""Who may see the pages. The store is private to its owner, and loopback is open to every user of the machine."""

from __future__ import annotations

import secrets
import socket

from flask import Flask, Response, request

from targets.system.sockets import OWNERS, Address, user_of

_REFUSAL = "This dbnd ui is private. If you started it, open the address with ?key= that it printed.\n"


def admit_only_owner(app: Flask, address: Address) -> str:
    """Let in the connections of this user and of root, and whoever has the key that this gives."""
    key = secrets.token_urlsafe(24)
    cookie = f"dbnd-ui-{address[1]}"  # browsers share cookies between ports

    def is_key(given: str) -> bool:
        return secrets.compare_digest(given.encode(errors="replace"), key.encode())

    @app.before_request
    def check() -> Response | None:
        if is_key(request.args.get("key", "")):
            response = Response(status=303, headers={"Location": "/"})
            response.set_cookie(cookie, key, httponly=True, samesite="Lax")
            return response
        client = request.environ["REMOTE_ADDR"], request.environ["REMOTE_PORT"]
        if is_key(request.cookies.get(cookie, "")) or user_of(client, address) in OWNERS:
            return None
        return Response(_REFUSAL, 403, mimetype="text/plain")

    return key


def tells_users_apart() -> bool:
    """Whether this system says whose a connection is."""
    with socket.create_server(("127.0.0.1", 0)) as server, socket.create_connection(server.getsockname()) as client:
        return user_of(client.getsockname(), server.getsockname()) in OWNERS
