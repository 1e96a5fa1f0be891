"""Who may ask `unidle serve`, from where, and how much. Limits are tried with raw sockets on loopback."""

import contextlib
import http.client
import json
import resource
import select
import socket
import ssl
import subprocess

import pytest

from plans import SMALL
from serving import Serving, eventually
from support import job, sacct

TOKEN = "operators-0123456789"
TEAM = "one-team-0123456789"
BEARER = f"Authorization: Bearer {TOKEN}"
MIB = 2**20


def token_file(serve, content=TOKEN + "\n", mode=0o600):
    path = serve.write(content)
    path.chmod(mode)
    return path


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    serve = Serving(tmp_path_factory.mktemp("guards"))
    tokens = token_file(serve, f"{TOKEN}\n{TEAM} accounts=vision\n")
    yield serve.start(sacct(job(1, 0, 2)), "--token-file", tokens, "--allow-host", "GPUs.example.org", token=TOKEN)
    serve.close()


class Client:
    def __init__(self, server, context=None):
        self.socket = socket.create_connection(("127.0.0.1", server.port), timeout=120)
        if context:
            self.socket = context.wrap_socket(self.socket, server_hostname="127.0.0.1")
        self.reader = self.socket.makefile("rb")

    def send(self, *lines, body=b""):
        self.socket.sendall("".join(f"{line}\r\n" for line in [*lines, ""]).encode() + body)
        return self

    def reply(self):
        status = int(self.reader.readline().split()[1])
        self.headers = http.client.parse_headers(self.reader)
        return status, self.reader.read(int(self.headers.get("Content-Length", 0)))

    def is_closed(self):
        """By the server, which must have nothing more to send."""
        poll = select.poll()
        poll.register(self.socket, select.POLLIN)
        with contextlib.suppress(ConnectionError):
            return bool(poll.poll(0)) and self.socket.recv(1, socket.MSG_PEEK) == b""
        return True


def status_of(server, *headers, line="GET /api/v1/status HTTP/1.1"):
    return Client(server).send(line, *headers).reply()[0]


def post(server, *headers, body=b""):
    return Client(server).send("POST /api/v1/plan HTTP/1.1", *headers, body=body)


def plan_body(size=0):
    return json.dumps({"config": SMALL, "gpu": "H100", "gpus": 1}).ljust(size).encode()


# Tokens.


@pytest.mark.parametrize("address", ["0.0.0.0:0", "[::]:0"])
def test_any_address_but_loopback_needs_a_token(serve, address):
    process, log = serve.launch("--listen", address)
    assert process.wait(timeout=60) == 2
    assert "--token-file" in log.read_text()


@pytest.mark.parametrize("address", ["0", "localhost:0", "127.0.0.1:0"])
def test_loopback_needs_none(serve, address):
    server = serve.start("--listen", address)
    assert (server.url, server("status")["accounts"]) == (f"http://127.0.0.1:{server.port}", None)


@pytest.mark.parametrize("route", ["ledger", "findings", "jobs", "status", "openapi.json", "simulate", "plan", "none"])
def test_every_route_needs_the_token(server, route):
    reply = server.ask(route, {} if route in ("simulate", "plan") else None, token=None)
    assert (reply.status, reply.headers["WWW-Authenticate"]) == (401, "Bearer")


def test_only_the_whole_token_in_its_header_counts(server):
    assert [status_of(server, header) for header in (BEARER, f"authorization: bearer  {TOKEN} ")] == [200, 200]
    wrong = [BEARER[:-1], BEARER + "0", BEARER.upper(), "Authorization: Bearer", f"Authorization: {TOKEN}"]
    wrong += [f"Authorization: Basic {TOKEN}", f"Cookie: token={TOKEN}", f"{BEARER}\r\nAuthorization: Bearer {TEAM}"]
    wrong += [f"Authorization: Bearer {TEAM} accounts=vision", "Authorization: Bearer accounts=vision"]
    assert [status_of(server, header) for header in wrong] == [401] * len(wrong)
    assert server.ask(f"/api/v1/status?token={TOKEN}&access_token={TOKEN}", token=None).status == 401
    assert TOKEN not in server.log.read_text()


def test_a_token_does_not_outlast_its_request(server):
    client = Client(server)
    statuses = [client.send("GET /api/v1/status HTTP/1.1", *sent).reply()[0] for sent in ([BEARER], [], [BEARER])]
    assert statuses == [200, 401, 200]


def test_health_and_the_dashboards_own_files_need_no_token(server):
    assert server.ask("/healthz", token=None).text == "ok\n"
    page = server.ask("/", token=None)
    assert (page.status, page.headers["Set-Cookie"]) == (200, None)
    for rule in ("default-src 'none'", "script-src 'self';", "connect-src 'self';", "frame-ancestors 'none'"):
        assert rule in page.headers["Content-Security-Policy"]


@pytest.mark.parametrize("path", ["/unidle.db", "/assets/../unidle.db", "/assets/%2e%2e/unidle.db", "/assets/"])
def test_no_path_is_a_file(server, path):
    assert server.ask(path).status == 404


@pytest.mark.parametrize("method", ["PUT", "DELETE", "PATCH", "OPTIONS", "POST"])
def test_no_method_writes(server, method):
    reply = server.ask("ledger", method=method)
    assert (reply.status, reply.headers["Allow"]) == (405, "GET, HEAD")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_token_file_as_people_save_it(serve, encoding):
    text = f" {TOKEN} \r\n\r\n# The team's\r\n{TEAM}\taccounts=vision,speech namespaces=nlp,vision # since May"
    server = serve.start("--token-file", token_file(serve, text.encode(encoding)))
    assert server("status", token=TOKEN)["accounts"] is None
    assert server("status", token=TEAM)["accounts"] == ["nlp", "speech", "vision"]
    assert "Warning" not in server.log.read_text()


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("fifteen-letters", "from 16 to 4096 characters"),
        (TOKEN + " accounts=vision", "on an earlier line too"),
        (TEAM + " accounts=", "accounts= lacks a name"),
        (TEAM + " accounts=vision, speech", "accounts= lacks a name"),
        (TEAM + " accounts = vision", "accounts= lacks a name"),
        (TEAM + " account=vision", "only accounts=NAME,NAME"),
        (TEAM + " vision", "only accounts=NAME,NAME"),
        (TEAM + ",accounts=vision", "write the token, then a space"),
        (TEAM + "\u00a0accounts=vision", "write the token, then a space"),
        ("accounts=vision,speech", "write the token, then a space"),
        ("\u201c" + TEAM + "\u201d", "only printable ASCII"),
    ],
)
def test_a_doubtful_line_is_refused_and_never_quoted(serve, line, cause):
    path = token_file(serve, f"{TOKEN}\n{line}\n")
    said = serve.refusal("--listen", 0, "--token-file", path)
    assert f"{path}:2: " in said
    assert cause in said
    assert not any(secret in said for secret in (TOKEN, TEAM, "fifteen"))


@pytest.mark.parametrize("content", ["", "\n# None yet\n"])
def test_a_file_of_no_tokens_does_not_open_the_server(serve, content):
    assert "there is no token in it" in serve.refusal("--listen", 0, "--token-file", token_file(serve, content))


def test_a_token_file_that_others_can_read_is_warned_of(serve):
    server = serve.start("--token-file", token_file(serve, mode=0o644))
    assert "other users can read the tokens" in server.log.read_text()


# Host and Origin.


def test_the_host_must_be_a_name_of_this_server(server):
    own = ["127.0.0.1:1", "192.0.2.7", "[::1]:9470", "[::1]", "LocalHost:9470", "gpus.example.org.:443"]
    own += [socket.gethostname()]
    assert [status_of(server, BEARER, f"Host: {host}") for host in own] == [200] * len(own)
    other = ["example.org", "localhost.example.org", "127.0.0.1.example.org", "x.gpus.example.org", "", "[::1"]
    other += ["localhost:1@example.org", "localhost\r\nHost: example.org"]
    assert [status_of(server, BEARER, f"Host: {host}") for host in other] == [403] * len(other)
    assert "--allow-host" in server.ask("/", headers={"Host": "example.org"}).error[1]


def test_the_origin_must_be_this_server_or_an_allowed_host(server):
    def statuses(origins):
        return {status_of(server, BEARER, "Host: localhost:9470", f"Origin: {origin}") for origin in origins}

    assert statuses(["http://localhost:9470", "https://localhost:9470", "https://gpus.example.org"]) == {200}
    other = ["http://localhost:8888", "http://localhost", "http://192.0.2.7:9470", "null", "", "ftp://localhost:9470"]
    assert statuses([*other, "https://gpus.example.org.example.net", "https://example.org"]) == {403}
    reply = server.ask("status", headers={"Origin": "https://gpus.example.org"})
    assert reply.headers["Access-Control-Allow-Origin"] is None


def test_another_site_may_link_but_not_embed(serve):
    server = serve.start()
    for site in ("cross-site", "same-site"):
        uses = ("document", "image", "iframe", "script")
        statuses = [status_of(server, f"Sec-Fetch-Site: {site}", f"Sec-Fetch-Dest: {use}") for use in uses]
        assert statuses == [200, 403, 403, 403]


@pytest.mark.parametrize("name", ["https://gpus.example.org", "*.example.org"])
def test_an_allowed_host_is_a_plain_name(serve, name):
    assert "is not a host's name" in serve.refusal("--listen", 0, "--allow-host", name)


# Limits.


def test_headers_have_16_kib_and_100_lines(server):
    line = "GET /healthz HTTP/1.1"
    room = 16384 - len(line + "\r\nA: \r\n\r\n")
    assert [status_of(server, "A: " + "x" * size, line=line) for size in (room, room + 1, MIB)] == [200, 431, 431]
    assert [status_of(server, *["A: 1"] * count, line=line) for count in (100, 101)] == [200, 431]
    assert status_of(server, line=f"GET /{'x' * 16384} HTTP/1.1") == 431


def test_a_body_has_1_mib(server):
    assert post(server, BEARER, f"Content-Length: {MIB}", body=plan_body(MIB)).reply()[0] == 200
    status, text = post(server, BEARER, f"Content-Length: {MIB + 1}", body=plan_body(MIB + 1)).reply()
    assert (status, json.loads(text)["error"]["message"]) == (413, f"a body may have at most {MIB} bytes")


def test_a_length_that_is_too_great_is_refused_before_all_else(server):
    assert post(server, "Host: example.org", "Expect: 100-continue", f"Content-Length: {10**10}").reply()[0] == 413


@pytest.mark.parametrize(("more", "status"), [(b"", 200), (b"1\r\n \r\n", 413)])
def test_chunks_count_together(server, more, status):
    body = plan_body(MIB)
    chunks = b"".join(b"10000\r\n" + body[at : at + 0x10000] + b"\r\n" for at in range(0, MIB, 0x10000))
    assert post(server, BEARER, "Transfer-Encoding: chunked", body=chunks + more + b"0\r\n\r\n").reply()[0] == status


def test_a_body_is_invited_only_once_the_request_has_passed(server):
    headers = ["Expect: 100-continue", f"Content-Length: {len(plan_body())}"]
    assert post(server, *headers).reply()[0] == 401
    client = post(server, BEARER, *headers)
    assert client.reply()[0] == 100
    client.socket.sendall(plan_body())
    assert json.loads(client.reply()[1])["options"][0]["gpus"] == 1


@pytest.mark.parametrize(("header", "status"), [("Content-Length: 25", 401), ("Transfer-Encoding: identity", 400)])
def test_a_body_that_was_not_read_is_no_next_request(server, header, status):
    client = post(server, header, body=b"GET /healthz HTTP/1.1\r\n\r\n")
    assert (client.reply()[0], client.reader.read()) == (status, b"")


def test_requests_on_one_connection_are_answered_in_order(server):
    quick = b"GET /healthz HTTP/1.1\r\n\r\n"
    client = post(server, BEARER, f"Content-Length: {len(plan_body(999))}", body=plan_body(999) + quick * 200)
    assert "options" in json.loads(client.reply()[1])
    assert [client.reply() for _ in range(200)] == [(200, b"ok\n")] * 200


def test_what_is_not_http_gets_an_error_in_the_apis_form(server):
    status, text = Client(server).send("hello").reply()
    assert (status, json.loads(text)["error"]["status"]) == (400, 400)


def test_slow_and_idle_clients_are_closed_and_hold_up_no_other(server):
    silent, dripping, kept = Client(server), Client(server), Client(server)
    unfinished = post(server, BEARER, "Content-Length: 9", body=b"{")
    assert kept.send("GET /healthz HTTP/1.1").reply()[0] == 200
    dripping.socket.sendall(b"GET /healthz HTTP/1.1\r\nA: ")
    answered_meanwhile = 0

    def drip():
        nonlocal answered_meanwhile
        with contextlib.suppress(ConnectionError):
            dripping.socket.sendall(b"x")
        assert server.ask("/healthz").status == 200
        answered_meanwhile += not dripping.is_closed()
        return all(client.is_closed() for client in (silent, dripping, kept, unfinished))

    eventually(drip, "the closing of slow clients")
    assert answered_meanwhile > 0


@pytest.mark.parametrize(("limit", "room"), [("4096:4096", 512), ("64:4096", 512), ("100:100", 50)])
def test_a_full_server_closes_the_longest_stalled_to_admit_another(serve, limit, room):
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 2048), hard))
    server = serve.start(sacct(job(1, 0, 2)), before=["prlimit", f"--nofile={limit}"])
    assert ("allows 50 connections, not 512" in server.log.read_text()) == (room == 50)
    clients = [Client(server) for _ in range(room + 9)]
    assert server("ledger", user="u1")["gpu_hours"]["allocated"] == 2
    closed = [client.is_closed() for client in clients]
    assert closed == [True] * 10 + [False] * (room - 1)


# TLS.


def openssl(*arguments):
    return subprocess.run(["openssl", *map(str, arguments)], input="", capture_output=True, text=True, check=False)


@pytest.fixture(scope="module")
def pki(tmp_path_factory):
    """A root signs a middle certificate, which signs the server's. chain.crt has those two."""
    folder = tmp_path_factory.mktemp("pki")
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -addext subjectAltName=IP:127.0.0.1"
    for name, issuer in (("root", None), ("middle", "root"), ("server", "middle")):
        signer = ["-CA", folder / f"{issuer}.crt", "-CAkey", folder / f"{issuer}.key"] if issuer else []
        files = ["-keyout", folder / f"{name}.key", "-out", folder / f"{name}.crt"]
        openssl(*request.split(), "-subj", f"/CN={name}", *signer, *files).check_returncode()
    chain = (folder / "server.crt").read_text() + (folder / "middle.crt").read_text()
    (folder / "chain.crt").write_text(chain)
    (folder / "cut.crt").write_text(chain[:-200])
    locking = ["pkey", "-in", folder / "server.key", "-aes128", "-passout", "pass:word"]
    openssl(*locking, "-out", folder / "locked.key").check_returncode()
    return folder


@pytest.fixture
def secure(serve, pki):
    return serve.start("--tls-cert", pki / "chain.crt", "--tls-key", pki / "server.key")


@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])
def test_tls_carries_large_and_repeated_requests(secure, pki, version):
    context = ssl.create_default_context(cafile=pki / "root.crt")
    context.minimum_version = context.maximum_version = version
    stalled = Client(secure)
    stalled.socket.sendall(b"\x16\x03\x01")
    client = Client(secure, context)
    client.send("POST /api/v1/plan?format=html HTTP/1.1", f"Content-Length: {MIB}", body=plan_body(MIB))
    client.send("GET /healthz HTTP/1.1", "Connection: close")
    assert client.reply()[1].endswith(b"</html>\n")
    assert (client.reply(), client.reader.read()) == ((200, b"ok\n"), b"")
    assert secure.url.startswith("https://")


def test_older_tls_and_plain_http_are_refused(secure):
    old = openssl("s_client", "-connect", f"127.0.0.1:{secure.port}", "-tls1_1", "-cipher", "DEFAULT@SECLEVEL=0")
    assert "alert protocol version" in old.stderr
    assert secure.ask("status").error == (400, "this server speaks only TLS; use https://")


@pytest.mark.parametrize(
    ("certificate", "key", "cause"),
    [
        ("server.key", "server.key", "the TLS certificate cannot be read"),
        ("cut.crt", "server.key", "a certificate in the TLS chain cannot be read"),
        ("chain.crt", "server.crt", "the TLS key cannot be read"),
        ("chain.crt", "middle.key", "the TLS key is not the key of the certificate"),
        ("chain.crt", "locked.key", "the TLS key has a passphrase"),
    ],
)
def test_a_bad_certificate_or_key_is_explained(serve, pki, certificate, key, cause):
    assert cause in serve.refusal("--listen", 0, "--tls-cert", pki / certificate, "--tls-key", pki / key)
