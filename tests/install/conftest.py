import http.server
import json
import shutil
import ssl
import threading

import pytest
from servers import certificate

from plans import SMALL


@pytest.fixture
def folder(tmp_path):
    """For a tree, which is too large to keep."""
    yield tmp_path / "tree"
    shutil.rmtree(tmp_path / "tree", ignore_errors=True)


class Hub(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        body = json.dumps(SMALL).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture(scope="session")
def hub(tmp_path_factory):
    """A model hub on loopback, over HTTPS as api.test. Its certificate is `authority`."""
    crt, key = certificate(tmp_path_factory.mktemp("hub"), "hub", "/CN=api.test")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(crt, key)
    with http.server.HTTPServer(("127.0.0.1", 0), Hub) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        server.authority = crt.read_text()
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()
