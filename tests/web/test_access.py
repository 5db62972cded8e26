"""Other users of the machine do not get to see the pages."""

import os
import socket
from http.client import HTTPConnection

import pytest
from typer.testing import CliRunner

from dbnd_like.cli.app import make_app
from dbnd_like.web import access

on_linux = pytest.mark.skipif(not os.path.exists("/proc/net/tcp"), reason="only Linux says whose a connection is")
NOBODY = 65534


def get(port, path="/", connected=None, **headers):
    connection = HTTPConnection("127.0.0.1", port)
    connection.sock = connected
    connection.request("GET", path, headers=headers)
    response = connection.getresponse()
    response.text = response.read().decode()
    connection.close()
    return response


@on_linux
def test_the_owner_needs_no_key_and_another_user_is_refused(serve, monkeypatch):
    port, _ = serve()
    assert access.tells_users_apart()
    assert get(port).status == 200
    for path in ("/", "/runs/last", "/runs/last/artifact", "/static/live.js", "/nothing"):
        if os.getuid():
            monkeypatch.setattr(os, "geteuid", lambda: NOBODY)  # the server is another user's
            foreign = socket.socket()
        else:
            os.seteuid(NOBODY)
            try:
                foreign = socket.socket()
            finally:
                os.seteuid(0)
        foreign.connect(("127.0.0.1", port))
        response = get(port, path, foreign)
        assert (response.status, "is private" in response.text) == (403, True)


@on_linux
def test_a_closed_connection_is_nobodys():
    with socket.create_server(("127.0.0.1", 0)) as server:
        with socket.create_connection(server.getsockname()) as client:
            ends = client.getsockname(), server.getsockname()
        assert access.user_of(*ends) is None


def test_where_the_user_is_unknown_the_key_is_needed_once(serve, monkeypatch, system_file):
    system_file("/proc/net/tcp", "")
    system_file("/proc/net/tcp6", "")
    port, key = serve()
    assert {get(port, path).status for path in ("/", "/?key=", "/?key=wrong", "/?key=%C3%A9")} == {403}
    welcome = get(port, f"/?key={key}")
    assert (welcome.status, welcome.headers["Location"]) == (303, "/")
    cookie = welcome.headers["Set-Cookie"].partition(";")[0]
    assert [get(port, Cookie=one).status for one in (cookie, cookie[:-1])] == [200, 403]
    assert get(port, Cookie=cookie, Host="other.test").status == 400

    monkeypatch.setattr("werkzeug.serving.BaseWSGIServer.serve_forever", lambda server: server.server_close())
    assert "/?key=" in CliRunner().invoke(make_app(), ["ui", "--port", "0"]).stdout.splitlines()[0]
