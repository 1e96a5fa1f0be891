"""Stands between one scheduler and the API server, notes every request, and lets a test spoil any of them."""

import contextlib
import http.client
import http.server
import json
import socket
import ssl
import threading
import time
from urllib.parse import parse_qsl, urlencode, urlsplit

from kube.api import collection


def failure(code, message):
    return {"kind": "Status", "apiVersion": "v1", "status": "Failure", "code": code, "message": message}


class Request:
    def __init__(self, handler, api):
        self.handler = handler
        self.api = api
        self.time = time.monotonic()
        self.method = handler.command
        self.path = urlsplit(handler.path).path
        self.query = dict(parse_qsl(urlsplit(handler.path).query))
        self.token = handler.headers.get("Authorization", "").removeprefix("Bearer ")
        self.body = handler.rfile.read(int(handler.headers.get("Content-Length", 0)))
        self.status = None
        self.is_settled = False
        self.is_muted = False
        self.stream = None
        self.last_words = b""

    def __repr__(self):
        return f"{self.method} {self.path} {self.query}"

    def binds(self):
        """The pod's name, if this is a binding."""
        return self.path.split("/")[-2] if self.path.endswith("/binding") else ""

    def lists(self, kind, namespace=None):
        return self.method == "GET" and self.path == collection(kind, namespace) and "watch" not in self.query

    def watches(self, kind, namespace=None):
        return self.path == collection(kind, namespace) and "watch" in self.query

    def is_for_the_lease(self):
        return self.path.startswith("/apis/coordination.k8s.io/")

    def forward(self):
        headers = {key: text for key, text in self.handler.headers.items() if key in ("Authorization", "Content-Type")}
        connection = self.api.connection()
        connection.request(self.method, f"{self.path}?{urlencode(self.query)}", self.body or None, headers)
        reply = connection.getresponse()
        self.status = reply.status
        return reply, connection.sock

    def begin(self, status, headers):
        self.is_settled = True
        self.handler.send_response(status)
        for key, text in ({"Content-Type": "application/json"} | headers).items():
            self.handler.send_header(key, text)
        self.handler.end_headers()

    def answer(self, status, body, retry_after=None):
        self.status = status
        self.begin(status, {"Content-Length": len(body)} | ({"Retry-After": retry_after} if retry_after else {}))
        self.handler.wfile.write(body)

    def refuse(self, status, message, retry_after=None):
        self.answer(status, json.dumps(failure(status, message)).encode(), retry_after)

    def drop(self):
        """Closes the connection with no answer."""
        self.is_settled = self.handler.close_connection = True

    def relay(self):
        reply, upstream = self.forward()
        if "watch" not in self.query or reply.status != 200:
            self.answer(reply.status, reply.read(), reply.getheader("Retry-After"))
            return
        upstream.settimeout(None)
        self.stream = upstream
        self.begin(200, {"Connection": "close"})
        try:
            with contextlib.suppress(OSError, http.client.HTTPException):
                for line in reply:
                    if not self.is_muted:
                        self.handler.wfile.write(line)
            self.handler.wfile.write(self.last_words)
        finally:
            self.stream = None

    def cut(self):
        """Ends a watch."""
        if stream := self.stream:
            # The TLS socket's own shutdown would pull its state from under the thread that reads.
            with contextlib.suppress(OSError):
                socket.socket.shutdown(stream, socket.SHUT_RDWR)

    def expire(self):
        """Ends a watch as the API server does when it has forgotten the version."""
        status = failure(410, "too old resource version") | {"reason": "Expired"}
        self.last_words = json.dumps({"type": "ERROR", "object": status}).encode() + b"\n"
        self.cut()


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def serve(self):
        request = Request(self, self.server.api)
        self.server.requests.append(request)
        self.server.fault(request)
        if not request.is_settled:
            request.relay()

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = serve

    def log_message(self, *_):
        pass


class Proxy(http.server.ThreadingHTTPServer):
    """`fault` is called with each request, which is relayed unless that has answered or dropped it."""

    request_queue_size = 128

    def __init__(self, plane, user):
        super().__init__(("127.0.0.1", 0), Handler)
        self.api = plane.api
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.tls.load_cert_chain(plane.ca, plane.ca.with_suffix(".key"))
        self.url = f"https://127.0.0.1:{self.server_port}"
        self.kubeconfig = plane.kubeconfig(user, server=self.url)
        self.requests = []
        self.mend()
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
        for watch in self.open_watches():
            watch.cut()

    def finish_request(self, request, address):
        # Either side may be killed at any moment, and the other then sees its connection close.
        with contextlib.suppress(OSError, http.client.HTTPException), self.tls.wrap_socket(request, True) as secured:
            Handler(secured, address, self)

    def mend(self):
        self.fault = lambda request: None

    def open_watches(self, *kind):
        return [each for each in self.requests if each.stream and (not kind or each.watches(*kind))]

    def bindings(self):
        return [each for each in self.requests if each.binds()]

    def writes(self):
        """Other than those of the election."""
        return [each for each in self.requests if each.method != "GET" and not each.is_for_the_lease()]
