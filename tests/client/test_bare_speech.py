"""A bare engine does not tell that its speech model's context is full."""

from types import SimpleNamespace

import pytest

from omni_ascend.client.transports import bare
from omni_ascend.client.transports.server import Server
from omni_ascend.protocol import wire
from omni_ascend.protocol.events import AudioDelta, Done, TextDelta
from omni_ascend.protocol.plan import plan_turn
from omni_ascend.protocol.turn import Message, Text, Turn


@pytest.mark.parametrize(("seconds", "reasons"), [(75, []), (80, ["speech_incomplete"])])
def test_slow_speech_that_fills_the_context_is_warned_of(monkeypatch, seconds, reasons):
    monkeypatch.setattr(bare, "_LEAST_QUIET_SECONDS", 0)
    events = [TextDelta(f"{number} ") for number in range(10)]
    events += [AudioDelta(bytes(96_000))] * seconds + [Done("")]
    connection = SimpleNamespace(
        server=Server("http://127.0.0.1", bare_context=2048),
        session_id="none",
        send=lambda _: None,
        receive=map(wire.write_event, events).__next__,
        poll=lambda _: None,
    )
    turn = Turn((Message("user", (Text("Count."),)),), speak=True)
    plan = plan_turn(turn, bare.BareTransport(connection.server).capabilities)
    *_, done = bare.BareReply(connection, plan, turn).events()
    assert [notice.reason for notice in done.warnings] == reasons
