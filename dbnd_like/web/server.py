"""Serving the pages, to this machine only."""

from __future__ import annotations

import errno
import logging
import os
import socket

from werkzeug.serving import BaseWSGIServer, make_server

from dbnd_like.errors import UsageError
from dbnd_like.web.access import admit_only_owner
from dbnd_like.web.app import create_app

USUAL_PORT = 8765
_LOOPBACK = "127.0.0.1"


def open_server(port: int | None = None, store: str | None = None) -> tuple[BaseWSGIServer, str]:
    """A server that listens but does not answer until `serve_forever`, and the key that lets anybody in.

    With no port it takes the usual, or else a free one.
    """
    app = create_app(store)
    logging.getLogger("werkzeug").setLevel(logging.WARNING)
    with _listening(port) as listener:
        address = listener.getsockname()
        key = admit_only_owner(app, address)
        return make_server(_LOOPBACK, address[1], app, threaded=True, fd=listener.fileno()), key


def _listening(port: int | None) -> socket.socket:
    try:
        return socket.create_server((_LOOPBACK, USUAL_PORT if port is None else port))
    except OSError as error:
        if port is None and error.errno == errno.EADDRINUSE:
            return _listening(0)
        cause = os.strerror(error.errno or 0)
        raise UsageError(f"cannot listen on port {port or USUAL_PORT}: {cause}. Choose another with --port.") from None
