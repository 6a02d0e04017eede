"""A SOCKS5 proxy on loopback that knows one name, and leads it to a server of the test."""

import socket
from contextlib import contextmanager

from tests.support.relay import Link, start_relay

NAME = "behind-the-proxy.invalid"


class _SocksLink(Link):
    def handle(self):
        def read(count):
            return self.request.recv(count, socket.MSG_WAITALL)

        if (greeting := read(2))[:1] != b"\5":
            return
        read(greeting[1])
        self.request.sendall(b"\5\0")
        name = read(read(5)[4] + 2)[:-2].decode()
        self.request.sendall((b"\5\0" if name == NAME else b"\5\4") + b"\0\1" + bytes(6))
        if name == NAME:
            super().handle()


@contextmanager
def start_socks_proxy(target):
    """Yields its address, as a user would write it."""
    with start_relay(target) as relay:
        relay.RequestHandlerClass = _SocksLink
        yield relay.url.replace("http", "socks5h")
