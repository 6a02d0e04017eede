"""A spoken turn and a barge-in on /v1/realtime, on both kinds of engine."""

import pytest

from tests.support.realtime import of_type, open_call, pcm16, sound_of, text_of, utterance
from tests.support.serving import start_serve


@pytest.fixture(scope="module")
def shared_server(engine_kind, tmp_path_factory):
    arguments = [*engine_kind.serve_arguments, "--context", 4096]
    # Slow enough for the simulator to be interrupted.
    pace = {"OMNI_SIMULATOR_VOCODER_RTF": 0.3}
    with start_serve(tmp_path_factory.mktemp("realtime"), *arguments, env=pace) as served:
        yield served


@pytest.fixture
def served(shared_server):
    yield shared_server
    shared_server.wait_for("ready")
    assert shared_server.engines("restarts") == [0], shared_server.engines("last_error")


def test_a_spoken_turn_is_answered_aloud_and_transcribed(served):
    with open_call(served, audio={"input": {"transcription": {"language": "en"}}}) as call:
        call.say(utterance())
        events = call.until("response.done")
        transcribed = call.next()
    assert events[-1]["response"]["status"] == "completed"
    assert text_of(events) and len(sound_of(events)) > 4800
    assert transcribed["item_id"] == events[0]["item_id"] and transcribed["transcript"]


def test_speech_interrupts_a_reply_and_the_next_is_whole(served):
    sound = pcm16(utterance())
    with open_call(served) as call:
        call.add("Tell me a story.")
        call.send("response.create")
        item_id = call.until("transcript.delta")[-1]["item_id"]
        call.append(sound[:48_000], piece=48_000)
        cut = call.until("response.done")
        assert cut[-1]["response"]["status_details"]["reason"] == "turn_detected"
        call.send("conversation.item.truncate", item_id=item_id, content_index=0, audio_end_ms=0)
        call.append(sound[48_000:])
        events = call.until("response.done")
        call.send("conversation.item.retrieve", item_id=item_id)
        assert call.next()["item"]["content"][0]["transcript"] == ""
    response = events[-1]["response"]
    assert response["status"] == "completed" and sound_of(events)
    assert {event["response_id"] for event in of_type(events, ".delta")} == {response["id"]}
