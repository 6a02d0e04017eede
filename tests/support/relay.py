"""A TCP relay that counts what clients upload, and can change hosts as a load balancer does."""

import socket
import socketserver
import threading
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit


class Link(socketserver.BaseRequestHandler):
    def handle(self):
        address = urlsplit(self.server.target)
        with socket.create_connection((address.hostname, address.port)) as host:
            answers = threading.Thread(target=_copy, args=(host, self.request, []), daemon=True)
            answers.start()
            _copy(self.request, host, self.server.sizes)
            answers.join()


def _copy(source, sink, sizes):
    with suppress(OSError):
        while data := source.recv(2**16):
            sizes.append(len(data))
            sink.sendall(data)
    with suppress(OSError):
        sink.shutdown(socket.SHUT_WR)


class Relay(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, target):
        super().__init__(("127.0.0.1", 0), Link)
        self.target = target
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.sizes = []

    def upload_of(self, action, *arguments, **options):
        """The bytes that clients sent while `action` ran, HTTP headers included."""
        self.sizes.clear()
        action(*arguments, **options)
        return sum(self.sizes)


@contextmanager
def start_relay(target):
    with Relay(target) as relay:
        threading.Thread(target=relay.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield relay
        finally:
            relay.shutdown()
