"""A model hub on this machine, and a process that has nothing but it and an empty cache."""

import hashlib
import os
import subprocess
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from memfw.models.pinned import MINILM_REVISION

LARGE = 1_000_000  # above this, the hub states a SHA-256 and redirects to its storage


class Hub:
    """Every repository has `files`. It sends `damaged` in their place, under the same hashes."""

    def __init__(self, files, folder):
        self.files, self.damaged, self.etags, self.folder = files, {}, {}, folder
        self.sent = []  # each download's file, and the offset that it began at
        self.stall_at, self.resumed = None, threading.Event()
        self.url = None

    def etag(self, file):
        data = self.files[file]
        if len(data) > LARGE:
            return self.etags.get(file) or hashlib.sha256(data).hexdigest()
        return self.etags.get(file) or hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest()

    def cached(self, pattern):
        return sorted(self.folder.glob(f"hub/models--*/{pattern}"))

    def start(self, *arguments, **variables):
        others = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
        ours = {"HF_ENDPOINT": self.url, "HF_HOME": str(self.folder), "no_proxy": "*"}
        return subprocess.Popen(
            [sys.executable, *arguments],
            env=others | ours | variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def run(self, *arguments, **variables):
        return self.start(*arguments, **variables).communicate()[0]


@contextmanager
def serving(hub):
    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            file = self.path.split("/", 5)[-1]
            if file not in hub.files:
                return self.reply(404, {"X-Error-Code": "EntryNotFound", "Content-Length": 0})
            size, etag = len(hub.files[file]), f'"{hub.etag(file)}"'
            if size <= LARGE:
                return self.reply(200, {"ETag": etag, "Content-Length": size})
            return self.redirect(file, {"X-Linked-Etag": etag, "X-Linked-Size": size})

        def do_GET(self):
            stored = self.path.startswith("/storage/")
            file = self.path.split("/", 2 if stored else 5)[-1]
            if file not in hub.files:
                return self.reply(404, {"Content-Length": 0})
            if len(hub.files[file]) > LARGE and not stored:
                return self.redirect(file, {})
            return self.send_file(file)

        def send_file(self, file):
            data = hub.damaged.get(file, hub.files[file])
            start = int(self.headers.get("Range", "0").removeprefix("bytes=").partition("-")[0])
            hub.sent.append((file, start))
            self.reply(206 if start else 200, {"Content-Length": len(data) - start})
            self.wfile.write(data[start : hub.stall_at])
            if hub.stall_at and hub.stall_at < len(data):
                hub.resumed.wait()

        def redirect(self, file, headers):
            storage = f"http://localhost:{self.server.server_port}/storage/{file}"
            self.reply(302, headers | {"Location": storage, "Content-Length": 0})

        def reply(self, status, headers):
            self.send_response(status)
            for name, value in (headers | {"X-Repo-Commit": MINILM_REVISION}).items():
                self.send_header(name, str(value))
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        hub.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield hub
        finally:
            hub.resumed.set()
            server.shutdown()
