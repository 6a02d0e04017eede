"""What an input lost is told once, with the reply that answers it."""

import pytest

from tests.gateway.openai.calls import b64
from tests.support.samples import FILES

ASK, REPLY = {"role": "user", "content": "And?"}, {"role": "assistant", "content": "Yes."}


@pytest.mark.parametrize(
    ("later", "options", "warned"),
    [([ASK], {}, True), ([], {"stop": "received"}, True), ([REPLY, ASK], {}, False)],
)
def test_a_sound_track_that_is_left_out(served, later, options, warned):
    film = {"type": "media", "data": b64((FILES / "two-tracks.mkv").read_bytes())}
    messages = [{"role": "user", "content": [film]}, *later]
    reply = served.post("/v1/chat/completions", {"messages": messages, **options}).json()
    reasons = [each["reason"] for each in reply.get("warnings", ())]
    assert reply["choices"] and reasons == ["sound_track_left_out"] * warned
