"""Who may see the pages. The store is private to its owner, and loopback is open to every user of the machine."""

from __future__ import annotations

import os
import secrets
import socket
import sys
from contextlib import suppress

from flask import Flask, Response, request

Address = tuple[str, int]
_REFUSAL = "This dbnd ui is private. If you started it, open the address with ?key= that it printed.\n"
_OWNERS = (os.geteuid(), 0) if sys.platform == "linux" else ()
_READINGS = 3  # the kernel's list can skip a line while sockets come and go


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
        if is_key(request.cookies.get(cookie, "")) or user_of(client, address) in _OWNERS:
            return None
        return Response(_REFUSAL, 403, mimetype="text/plain")

    return key


def tells_users_apart() -> bool:
    """Whether this system says whose a connection is."""
    with socket.create_server(("127.0.0.1", 0)) as server, socket.create_connection(server.getsockname()) as client:
        return user_of(client.getsockname(), server.getsockname()) in _OWNERS


def user_of(client: Address, server: Address) -> int | None:
    """Who owns the client's end of a connection on this machine. None if Linux does not say, or this is no Linux."""
    for table, prefix in [("tcp", b""), ("tcp6", bytes(10) + b"\xff\xff")] * _READINGS:
        ends = [_as_listed(prefix + socket.inet_aton(host), port) for host, port in (client, server)]
        with suppress(OSError), open(f"/proc/net/{table}") as lines:
            for fields in map(str.split, lines):
                if fields[1:3] == ends and fields[9] != "0":  # one that is closed has no inode, and is listed as root's
                    return int(fields[7])
    return None


def _as_listed(host: bytes, port: int) -> str:
    words = (int.from_bytes(host[start : start + 4], sys.byteorder) for start in range(0, len(host), 4))
    return "".join(f"{word:08X}" for word in words) + f":{port:04X}"
