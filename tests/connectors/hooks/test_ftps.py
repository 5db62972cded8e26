import shutil
import subprocess
import sys

import pytest

from dbnd_like.connectors.errors import HookError
from dbnd_like.connectors.hooks.file_stores import FtpHook

SERVER = """
from pyftpdlib import authorizers, handlers, servers

class Handler(handlers.TLS_FTPHandler):
    authorizer, certfile, keyfile = authorizers.DummyAuthorizer(), "cert.pem", "key.pem"
    tls_control_required = tls_data_required = True

Handler.authorizer.add_user("kim", "secret", "root", "elradfmw")
server = servers.FTPServer(("127.0.0.1", 0), Handler)
print(server.address[1], flush=True)
server.serve_forever()
"""


def test_ftps_works_only_with_a_trusted_certificate(project, monkeypatch):
    pytest.importorskip("pyftpdlib")
    pytest.importorskip("OpenSSL")
    if not shutil.which("openssl"):
        pytest.skip("there is no `openssl` to make a certificate")
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out cert.pem"
    subject = ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run([*request.split(), *subject], check=True, capture_output=True)
    (project / "root").mkdir()
    with subprocess.Popen([sys.executable, "-c", SERVER], stdout=subprocess.PIPE) as server:
        try:
            port = int(server.stdout.readline())
            hook = FtpHook(host="127.0.0.1", port=port, login="kim", password="secret", extra={"tls": True})
            with pytest.raises(HookError, match="certificate verify failed"):
                hook.list_directory()
            monkeypatch.setenv("SSL_CERT_FILE", str(project / "cert.pem"))
            content = bytes(range(256)) * 4096
            hook.write_bytes("/d/a.bin", content)
            assert hook.list_directory("/d") == ["/d/a.bin"]
            assert hook.read_bytes("/d/a.bin") == (project / "root/d/a.bin").read_bytes() == content
        finally:
            server.kill()
