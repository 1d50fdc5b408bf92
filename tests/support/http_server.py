"""A real web server on loopback that serves a folder, as well or as badly as a test asks."""

import gzip
import hashlib
import re
import socket
import ssl
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit


@dataclass
class Request:
    path: str
    query: str
    headers: dict
    connection: int
    time: float
    status: int = 0
    bytes_sent: int = 0


class Server:
    """Use it in a `with`. `url("a/b.json")` addresses a file, and `requests` lists what was asked.

    `script[path]` lists what the next requests for a path get instead of the file: a status,
    a (status, headers) or (status, headers, body) tuple, "drop" (half the body), "hang" or "trickle".
    Half the body also comes with "cut" (no length is stated), "cut chunks" and "cut and measured" (the
    length is that of the half, as from a proxy). A function is called, and then the file is sent.
    """

    def __init__(
        self, folder, *, ranges=True, validator="ETag", compress=False, query=None, delay=0.0, pem=None
    ):
        self.folder = Path(folder)
        self.ranges, self.validator, self.compress, self.delay = ranges, validator, compress, delay
        # If set, a request with any other query string is refused.
        self.query = query
        self.script = {}
        self.clock_error = 0.0  # seconds
        self._scheme = "https" if pem else "http"
        self.requests = []
        self.connections = []
        self.stopped = threading.Event()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.owner = self
        if pem:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(pem)
            self._server.socket = context.wrap_socket(self._server.socket, server_side=True)

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.stop()

    def stop(self):
        self.stopped.set()
        self._server.shutdown()
        self._server.server_close()
        for connection in self.connections:
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def url(self, path=""):
        return f"{self._scheme}://127.0.0.1:{self._server.server_port}/{path}"

    def asked(self, path):
        return [request for request in self.requests if request.path == path]

    def bytes_sent(self):
        return sum(request.bytes_sent for request in self.requests)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle(self):
        self.owner = self.server.owner
        self.owner.connections.append(self.connection)
        with suppress(OSError):
            super().handle()

    def date_time_string(self, timestamp=None):
        return super().date_time_string(timestamp or time.time() + self.owner.clock_error)

    def do_CONNECT(self):
        """As a proxy that wants credentials."""
        self.send_error(407)

    def do_GET(self):
        owner, parts = self.owner, urlsplit(self.path)
        path = unquote(parts.path).lstrip("/")
        request = Request(path, parts.query, dict(self.headers), self.client_address[1], time.monotonic())
        owner.requests.append(request)
        time.sleep(owner.delay)
        step = owner.script[path].pop(0) if owner.script.get(path) else None
        if callable(step):
            step()
        if step == "hang":
            owner.stopped.wait()
            return
        if isinstance(step, int):
            step = (step, {})
        status, headers, body = (*step, b"")[:3] if isinstance(step, tuple) else self._answer(request)

        is_cut = step in ("drop", "cut", "cut chunks", "cut and measured")
        sent = body[: len(body) // 2] if is_cut else body
        request.status, request.bytes_sent = status, len(sent)
        framing = {"Content-Length": len(sent if step == "cut and measured" else body)}
        if step == "cut":
            framing = {}
        elif step == "cut chunks":
            framing, sent = {"Transfer-Encoding": "chunked"}, b"%x\r\n%s\r\n" % (len(sent), sent)
        self.send_response(status)
        for name, value in (framing | headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.close_connection = step in ("drop", "cut", "cut chunks", "trickle")
        while step == "trickle" and sent and not owner.stopped.wait(0.02):
            self.wfile.write(sent[:1])
            sent = sent[1:]
        self.wfile.write(sent)

    def _answer(self, request):
        owner = self.owner
        file = (owner.folder / request.path).resolve()
        if owner.query is not None and request.query != owner.query:
            return 403, {}, b"denied"
        if not file.is_relative_to(owner.folder.resolve()) or not file.is_file():
            return 404, {}, b"not found"
        body, headers = file.read_bytes(), {}
        if owner.validator == "ETag":
            headers["ETag"] = f'"{hashlib.sha256(body).hexdigest()[:16]}"'
        elif owner.validator:
            headers["Last-Modified"] = self.date_time_string(file.stat().st_mtime)
        if self.headers.get("If-None-Match", self.headers.get("If-Modified-Since")) in headers.values():
            return 304, headers, b""
        if owner.compress == "always" or (owner.compress and "gzip" in self.headers["Accept-Encoding"]):
            body, headers["Content-Encoding"] = gzip.compress(body), "gzip"
        if owner.ranges and (match := re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))):
            first, last = int(match[1]), min(int(match[2]), len(body) - 1)
            if first > last:
                return 416, {"Content-Range": f"bytes */{len(body)}"}, b""
            headers["Content-Range"] = f"bytes {first}-{last}/{len(body)}"
            return 206, headers, body[first : last + 1]
        return 200, headers, body
