"""The guard that keeps every test on loopback must itself be able to fail."""

import sys

import pytest


@pytest.mark.parametrize(
    ("event", "arguments"),
    [
        ("socket.connect", (None, ("192.0.2.1", 80))),
        ("socket.getaddrinfo", ("hub.invalid", 443, 0, 0, 0)),
    ],
)
def test_anything_beyond_loopback_is_stopped_and_recorded(forbidden_log, event, arguments):
    with pytest.raises(ConnectionRefusedError):
        sys.audit(event, *arguments)  # only the announcement: nothing is sent
    assert forbidden_log.read_text()
    forbidden_log.write_text("")
