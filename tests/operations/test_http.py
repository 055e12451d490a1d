"""Requests to a user's endpoints, against a server on this machine."""

import json
import logging
import socket
import subprocess
import sys
import threading
import traceback
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

import memfw
from memfw._core.web import http, transport
from memfw.models.embedders import RemoteEmbedder
from memfw.screening.judge import RemoteJudge

KEY, PATH = "sk-0123456789", "T0KEN-in-the-path"


@pytest.fixture(autouse=True)
def waits(monkeypatch):
    """The pauses between attempts, which are not taken."""
    for name in ("http", "https", "all", "no"):
        monkeypatch.delenv(f"{name}_proxy", raising=False)
        monkeypatch.delenv(f"{name}_proxy".upper(), raising=False)
    waits = []
    monkeypatch.setattr("time.sleep", waits.append)
    return waits


@contextmanager
def serving(*replies):
    """Gives each (status, headers, pieces of a body), and yields its port and the requests."""
    asked = []

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            status, headers, body = replies[min(len(asked), len(replies) - 1)]
            asked.append((self.path, self.headers))
            if status is None:
                self.close_connection = True
                return
            self.send_response(status)
            for header in ({"Connection": "close"} | headers).items():
                self.send_header(*header)
            self.end_headers()
            for piece in body:
                self.wfile.write(piece)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.handle_error = lambda *_: None  # a client that has read enough hangs up
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield server.server_port, asked
        finally:
            server.shutdown()


def reply(status, body=None, **headers):
    body = body if isinstance(body, bytes) else json.dumps(body).encode()
    return status, {name.replace("_", "-"): value for name, value in headers.items()}, [body]


def post(port, key=KEY, host="127.0.0.1"):
    url = f"http://{host}:{port}/hooks/{PATH}"
    return http.post(url, {}, http.bearer(url, key, "MEMFW_NO_SUCH_KEY"), 5)


def failure(*replies, **options):
    with serving(*replies) as (port, asked), pytest.raises(memfw.Unavailable) as raised:
        post(port, **options)
    return raised.value, len(asked)


def test_a_base_url_keeps_its_query_and_the_client_names_itself():
    answer = {"data": [{"index": 0, "embedding": [1]}], "choices": [{"message": {"content": "a"}}]}
    with serving(reply(200, answer)) as (port, asked):
        base = f"http://127.0.0.1:{port}/gpt/?api-version=2024-10-21"
        RemoteEmbedder(base, "small").embed(["tea"])
        RemoteJudge(base)("Well?")
    assert [path for path, _ in asked] == [
        "/gpt/embeddings?api-version=2024-10-21",
        "/gpt/chat/completions?api-version=2024-10-21",
    ]
    assert asked[0][1]["User-Agent"].startswith("pg-memfw/0.")


@pytest.mark.parametrize(
    ("asked_for", "waited"),
    [("2", [2]), ("86400", [10]), ("Fri, 01 Jan 2100 00:00:00 GMT", [10]), ("soon", [])],
)
def test_retry_after_is_heeded_up_to_a_limit(waits, asked_for, waited):
    with serving(reply(429, Retry_After=asked_for), reply(200, b"done")) as (port, _):
        assert post(port) == b"done"
    assert waits == waited


@pytest.mark.parametrize("status", [None, 408, 429, 503])
def test_a_failure_that_may_pass_is_tried_again_and_is_no_refusal(status):
    error, attempts = failure(reply(status))
    assert (type(error), attempts) == (memfw.Unavailable, 3)


@pytest.mark.parametrize(
    ("body", "told", "code"),
    [
        ({"error": {"message": "No.", "code": "content_filter"}}, ": No.", "content_filter"),
        ({"error": "no such\nmodel"}, ": no such model", None),
        ({"detail": "\x1b[2J" + "x" * 999}, ": [2J" + "x" * 197, None),
        (b"invalid_payload", ": invalid_payload", None),
        (b"<html>Bad Request</html>", "", None),
        ({}, "", None),
    ],
)
def test_a_refusal_has_its_status_code_and_message(body, told, code):
    error, attempts = failure(reply(400, body))
    assert isinstance(error, http.Refused)
    assert (error.status, error.code, attempts) == (400, code, 1)
    assert str(error) == f"the request to 127.0.0.1 failed: status 400{told}"


def test_a_redirect_is_not_followed():
    error, attempts = failure(reply(307, Location="/elsewhere"))
    assert (str(error).endswith("redirects are not followed"), attempts) == (True, 1)


@pytest.mark.parametrize("status", [200, 503])
def test_an_endless_reply_is_cut_off(monkeypatch, status):
    monkeypatch.setattr(http, "_MAX_REPLY", 10_000)
    error, _ = failure((status, {}, iter(lambda: b"x" * 4096, None)))
    assert "past the limit of 10,000 bytes" in str(error)


def test_no_error_or_log_holds_a_secret(caplog):
    caplog.set_level(logging.DEBUG)
    echo = {"error": {"message": f"{KEY} of kim:hunter2 may not POST {PATH}", "code": KEY}}
    host = "kim:hunter2@127.0.0.1"
    errors = [failure(each, host=host)[0] for each in (reply(401, echo), reply(500, echo))]
    errors += [failure(reply(None), host=host)[0], failure(reply(200), key=f"{KEY}\n{KEY}")[0]]
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(memfw.Unavailable) as raised:
            post(closed.getsockname()[1], host=host)
        errors.append(raised.value)
    for url in (f"htps://{host}/{PATH}", f"http://{host}:port/{PATH}"):
        with pytest.raises(memfw.InvalidInput) as raised:
            http.check_url(url)
        errors.append(raised.value)
    told = (
        caplog.text
        + errors[0].code
        + "".join(map("".join, map(traceback.format_exception, errors)))
    )
    assert "may not POST" in told
    assert "refused" in str(errors[4])
    assert [secret for secret in (KEY, PATH, "hunter2") if secret in told] == []


def test_the_variables_name_a_proxy(monkeypatch):
    with serving(reply(200, b"done")) as (port, asked):
        monkeypatch.setenv("HTTP_PROXY", f"kim:p%40ss@127.0.0.1:{port}")
        assert http.post("http://sam:tea@judge.invalid/v1", {}, {}, 5) == b"done"
        post(port, host="localhost")
    (far, headers), (near, _) = asked
    assert (far, near) == ("http://judge.invalid/v1", f"/hooks/{PATH}")
    assert headers["Proxy-Authorization"] == "Basic a2ltOnBAc3M="
    assert headers["Authorization"] == "Basic c2FtOnRlYQ=="


def test_this_machine_and_no_proxy_go_direct(monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", "http://proxy.invalid")
    monkeypatch.setenv("NO_PROXY", ".inner.invalid")
    for host in ("LOCALHOST:1", "a.localhost", "127.0.0.2", "[::1]", "0.0.0.0", "a.inner.invalid"):
        assert transport.proxy_for(f"https://{host}/v1") is None
    assert transport.proxy_for("https://localhost.invalid/v1") == "http://proxy.invalid"


def test_the_library_is_loaded_only_for_a_request():
    program = "import sys, memfw.store, memfw.screening.judge; sys.exit('urllib3' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
