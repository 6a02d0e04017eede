"""An error keeps its kind, cause and next step on its way from the server."""

import json

import pytest

from omni_ascend.client.transports.connection import BackendSocket
from omni_ascend.client.transports.server import Server
from omni_ascend.errors import BusyError, RefusedError
from tests.support import chatting

module_server = chatting.module_server


def test_over_http(module_server):
    with pytest.raises(RefusedError) as raised:
        Server(module_server.url).call("/v1/stream/decode", {})
    error = raised.value
    assert error.cause == "This caller has no conversation, or it has expired."
    assert error.fix == "Call /v1/stream/omni_init first."
    assert module_server.post("/v1/stream/decode", {}).json()["error"]["message"] == str(error)


def test_over_a_websocket(module_server):
    with BackendSocket(Server(module_server.url)) as connection:
        connection.open({"type": "session.init", "payload": {"mode": "turn_based"}})
        connection.send({"type": "input.append", "input": {"messages": [], "audio": "AAAA"}})
        with pytest.raises(RefusedError) as raised:
            connection.receive()
    assert raised.value.cause == "`input.audio` belongs to full duplex."
    assert raised.value.fix == "Put it in a message's content."


def test_an_older_server_sends_only_a_message():
    body = {"error": {"message": "Full. Wait.", "type": "rate_limit_error", "code": "queue_full"}}
    error = Server("http://127.0.0.1").refusal(429, json.dumps(body).encode())
    assert (type(error), error.cause, error.fix) == (BusyError, "Full. Wait.", "")
