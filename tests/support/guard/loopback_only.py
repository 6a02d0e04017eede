"""Fail any connection or name look-up that could reach a server the tests did not start."""

import os
import sys

LOG_VARIABLE = "OMNI_TEST_FORBIDDEN_LOG"
# A developer's own serve may be listening here.
DEFAULT_PORT = 28099


def is_local(host):
    name = host.decode() if isinstance(host, bytes) else host
    return name in (None, "", "localhost", "::1", "::", "0.0.0.0") or name.startswith("127.")


def _audit(event, arguments):
    if event == "socket.getaddrinfo":
        target, allowed = arguments[0], is_local(arguments[0])
    elif event in ("socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
        target = arguments[1]
        allowed = is_local(target[0]) and target[1] != DEFAULT_PORT
    else:
        return
    if not allowed:
        # The product may swallow the exception, so the fixture reads this file too.
        if log := os.environ.get(LOG_VARIABLE):
            with open(log, "a") as file:  # noqa: PTH123 - pathlib would slow every start
                file.write(f"{target}\n")
        raise ConnectionRefusedError(f"tests may not contact {target}")


def install():
    sys.addaudithook(_audit)
