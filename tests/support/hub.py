"""A loopback hub that answers like ModelScope and Hugging Face, with faults to inject.

The hub redirects each download to a file host on a second port. A fault is a function that
answers a file request in the host's place.
"""

import hashlib
import json
import re
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, quote, unquote, urlsplit

BLOCK = 1 << 18
PAGE = 4
COMMIT = "c0ffee" * 6 + "abcd"


@dataclass
class Seen:
    server: str
    target: str
    headers: dict


class FakeHub:
    def __init__(self, files, *, rate=None):
        self.files = dict(files)
        self.digests = {path: hashlib.sha256(data).hexdigest() for path, data in files.items()}
        self.rate = rate  # bytes a second, for each connection
        self.fault = None  # called with the Exchange; returns True if it has answered
        self.hub_fault = None  # the same, before the hub lists or redirects
        self.signature = 0  # raise it to expire every redirect given so far
        self.seen = []
        self.sent = []
        self.closing = threading.Event()
        self._servers = {name: self._serve(name) for name in ("hub", "files")}
        self.url, self.files_url = (
            f"http://127.0.0.1:{server.server_port}" for server in self._servers.values()
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.closing.set()
        for server in self._servers.values():
            server.shutdown()
            server.server_close()

    @property
    def bytes_sent(self):
        return sum(self.sent)

    def publish(self, path, data):
        self.files[path] = data
        self.digests[path] = hashlib.sha256(data).hexdigest()

    def _serve(self, name):
        server = _Server(("127.0.0.1", 0), Exchange)
        server.hub, server.name = self, name
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        return server


class _Server(ThreadingHTTPServer):
    request_queue_size = 128


class Exchange(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def do_GET(self):
        self.hub = hub = self.server.hub
        hub.seen.append(Seen(self.server.name, self.path, dict(self.headers)))
        url = urlsplit(self.path)
        query = {key: values[0] for key, values in parse_qs(url.query).items()}
        if self.server.name == "hub":
            if not (hub.hub_fault and hub.hub_fault(self)):
                self._route(unquote(url.path), query)
        elif query["signature"] != str(hub.signature):
            self.reply(403, b"expired")
        else:
            self.file = unquote(url.path[1:])
            if not (hub.fault and hub.fault(self)):
                self.send_file()

    def reply(self, status, body=b"", headers=None):
        self._head(status, {"Content-Length": len(body), **(headers or {})})
        self.wfile.write(body)
        return True

    @property
    def span(self):
        asked = re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", ""))
        size = len(self.hub.files[self.file])
        return asked and (int(asked[1]), min(size, int(asked[2] or size) + 1))

    def send_file(self, *, data=None, span=None, ranges=True, status=206, cut=None, stall=False):
        """Send the file, or `data`. After `cut` bytes the connection drops, or hangs."""
        data = memoryview(self.hub.files[self.file] if data is None else data)
        span = ranges and (span or self.span)
        start, end = span or (0, len(data))
        if start >= len(data):
            return self.reply(416)
        headers = {"Content-Length": end - start, "X-Linked-ETag": self.hub.digests[self.file]}
        if span:
            headers["Content-Range"] = f"bytes {start}-{end - 1}/{len(data)}"
        self._head(status if span else 200, headers)
        body, began = data[start:end][:cut], time.monotonic()
        for offset in range(0, len(body), BLOCK):
            block = body[offset : offset + BLOCK]
            if self.hub.rate:
                due = began + (offset + len(block)) / self.hub.rate
                time.sleep(max(0, due - time.monotonic()))
            self.hub.sent.append(len(block))
            self.wfile.write(block)
        if len(body) < end - start:
            if stall:
                self.hub.closing.wait()
            self.close_connection = True
        return True

    def _head(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()

    def _route(self, route, query):
        hub = self.hub
        if route.endswith("/repo/files"):
            return self._data({"Files": [self._modelscope_entry(path) for path in hub.files]})
        if route.endswith("/revisions"):
            return self._data({"RevisionMap": {"Branches": [{"Revision": "master"}], "Tags": []}})
        if "/tree/" in route:
            return self._huggingface_page(route, int(query.get("cursor", 0)))
        path = query.get("FilePath") or re.sub(r".*/resolve/[^/]+/", "", route)
        if path not in hub.files:
            return self.reply(404, b'{"Success": false, "Code": 10990101007}')
        location = f"{hub.files_url}/{quote(path)}?signature={hub.signature}"
        return self.reply(302, headers={"Location": location})

    def _data(self, data):
        return self.reply(200, json.dumps({"Code": 200, "Success": True, "Data": data}).encode())

    def _modelscope_entry(self, path):
        size, digest = len(self.hub.files[path]), self.hub.digests[path]
        return {"Path": path, "Type": "blob", "Size": size, "Sha256": digest, "Revision": COMMIT}

    def _huggingface_page(self, route, cursor):
        entries = [{"type": "directory", "path": "audio", "size": 0}]
        for path, data in self.hub.files.items():
            digest = self.hub.digests[path]
            large = {"lfs": {"oid": digest, "size": len(data)}} if digest else {}
            entries.append({"type": "file", "path": path, "size": len(data), **large})
        link = f'<https://origin.invalid{route}?recursive=true&cursor={cursor + PAGE}>; rel="next"'
        headers = {"Link": link} if cursor + PAGE < len(entries) else {}
        return self.reply(200, json.dumps(entries[cursor : cursor + PAGE]).encode(), headers)
