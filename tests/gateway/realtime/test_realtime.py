"""Turns on /v1/realtime: typed and spoken, interrupted, transcribed, and with tools."""

import json
import re

import numpy as np
import pytest

from omni_ascend.gateway.voice_sessions.audio_formats import AudioFormat, AudioOutput
from tests.gateway.openai.calls import b64, engines_taken
from tests.gateway.openai.test_tools import call as tool_call
from tests.gateway.openai.test_tools import says
from tests.support import samples
from tests.support.environment import wait_until
from tests.support.realtime import (
    MANUAL,
    of_type,
    open_call,
    pcm16,
    sound_of,
    text_of,
    types,
    utterance,
)

TEXT = {"output_modalities": ["text"]}
LONG_REPLY = {"say": "one two three four five six seven eight nine ten ", "repeat": 12}
WEATHER = {
    "type": "function",
    "name": "weather",
    "parameters": {"type": "object", "properties": {"city": {"type": "string"}}},
}


def last_prompt(served):
    return served.journal()[-1]["prompt"]


def picture(width):
    data = b64(samples.image_bytes(samples.picture(width, 100)))
    return {"type": "input_image", "image_url": f"data:image/png;base64,{data}"}


def test_a_typed_turn_has_every_event_in_order_and_the_next_reuses_its_context(served):
    with open_call(served, instructions="Be brief", **TEXT) as call:
        asked = call.add("Why?", id="mine")
        events = call.respond(metadata={"tag": "7"})
        assert types(events) == [
            "response.created",
            "response.output_item.added",
            "conversation.item.added",
            "response.content_part.added",
            "delta",
            "response.output_text.done",
            "response.content_part.done",
            "response.output_item.done",
            "conversation.item.done",
            "response.done",
        ]
        assert (asked["item"]["id"], events[2]["previous_item_id"]) == ("mine", "mine")
        assert events[0]["response"]["metadata"] == {"tag": "7"}
        done = events[-1]["response"]
        assert done["status"] == "completed"
        assert done["output"][0]["content"] == [{"type": "output_text", "text": text_of(events)}]
        assert 'text "Why?". System prompt "Be brief"' in text_of(events)

        again = call.ask("And then?")
        assert "1 earlier turn" in text_of(again)
        usage = again[-1]["response"]["usage"]
        assert usage["input_token_details"]["cached_tokens"] >= done["usage"]["total_tokens"]


@pytest.mark.parametrize("detection", ["server_vad", "semantic_vad"])
def test_speech_is_found_and_answered_aloud_and_then_transcribed(served, detection):
    served.script({"when": "transcribe", "say": "Good day", "bare": True})
    source = {"turn_detection": {"type": detection}, "transcription": {"model": "whisper-1"}}
    with open_call(served, audio={"input": source, "output": {"voice": "marin"}}) as call:
        call.say(utterance(1.5))
        events = call.until("transcription.completed")
    assert types(events)[:6] == [
        "input_audio_buffer.speech_started",
        "input_audio_buffer.speech_stopped",
        "input_audio_buffer.committed",
        "conversation.item.added",
        "conversation.item.done",
        "response.created",
    ]
    assert events[-2]["response"]["status"] == "completed"
    started, stopped, transcribed = events[0], events[1], events[-1]
    assert 150 <= started["audio_start_ms"] <= 350 and 2400 <= stopped["audio_end_ms"] <= 2750
    heard = float(re.search(r"audio ([\d.]+) s", text_of(events))[1])
    span = (stopped["audio_end_ms"] - started["audio_start_ms"]) / 1000
    assert heard == pytest.approx(span, abs=0.1)
    assert len(sound_of(events)) / 48_000 == pytest.approx(0.04 * len(text_of(events)), abs=0.3)
    assert (transcribed["item_id"], transcribed["transcript"]) == (started["item_id"], "Good day")


@pytest.mark.parametrize("kind", ["audio/pcmu", "audio/pcma"])
def test_g711_goes_in_and_comes_out_and_a_commit_asks_for_no_reply(served, kind):
    source = {"format": {"type": kind}, "turn_detection": None}
    encoder = AudioOutput(AudioFormat(kind, 8000))
    with open_call(served, audio={"input": source, "output": {"format": {"type": kind}}}) as call:
        call.append(encoder.feed(samples.tone(1, rate=24_000).tobytes()) + encoder.finish(), 161)
        call.send("input_audio_buffer.commit")
        assert types(call.settled()) == [
            "input_audio_buffer.committed",
            "conversation.item.added",
            "conversation.item.done",
        ]
        events = call.respond()
    assert "audio 1.0 s at 440 Hz" in text_of(events)
    assert len(sound_of(events)) / 8000 == pytest.approx(0.04 * len(text_of(events)), abs=0.3)


def test_noise_starts_no_turn_and_cleared_sound_reaches_nobody(served):
    with open_call(served, **TEXT) as call:
        call.say(np.random.default_rng(0).normal(0, 0.02, 32_000).astype("f"))
        call.send("input_audio_buffer.clear")
        assert types(call.settled()) == ["input_audio_buffer.cleared"]
        assert call.error("input_audio_buffer.commit")["code"] == "input_audio_buffer_commit_empty"
        sound = {"type": "input_audio", "audio": b64(pcm16(samples.tone(2)))}
        assert "received audio 2.0 s at 440 Hz." in text_of(call.ask(sound))


def test_speech_ends_the_reply_and_the_history_keeps_only_what_was_heard(served):
    served.script({"when": "Count", "tokens_per_second": 30, **LONG_REPLY})
    restarts = served.engines("restarts")
    with open_call(served) as call:
        call.add("Count")
        call.send("response.create")
        item_id = call.until("audio.delta")[-1]["item_id"]
        for _ in range(14):
            call.until("audio.delta")
        sound = pcm16(utterance())
        call.append(sound[:72_000])
        call.until("speech_started")
        ended = call.until("response.done")
        assert not of_type(ended, ".delta")
        details = ended[-1]["response"]["status_details"]
        assert details == {"type": "cancelled", "reason": "turn_detected"}

        call.send("conversation.item.truncate", item_id=item_id, content_index=0, audio_end_ms=1400)
        assert call.until("truncated")[-1]["audio_end_ms"] == 1400
        call.append(sound[72_000:])
        assert call.until("response.done")[-1]["response"]["status"] == "completed"
    assert "[simulated] one two<" in last_prompt(served)
    assert served.engines("restarts") == restarts


def test_a_truncate_past_the_end_keeps_the_reply_and_a_delete_drops_it(served):
    served.script({"say": "Fine, thanks."})
    with open_call(served) as call:
        events = call.ask("Hi")
        item_id = events[-1]["response"]["output"][0]["id"]
        call.send("conversation.item.truncate", item_id=item_id, content_index=0, audio_end_ms=9999)
        assert call.next()["audio_end_ms"] == round(len(sound_of(events)) / 48)
        call.send("conversation.item.retrieve", item_id=item_id)
        assert call.next()["item"]["content"][0]["transcript"] == "[simulated] Fine, thanks."
        call.send("conversation.item.delete", item_id=item_id)
        assert call.next()["item_id"] == item_id
        call.ask("Again", **TEXT)
    assert "thanks" not in last_prompt(served)


def test_without_interruption_a_turn_spoken_during_a_reply_is_answered_after_it(served):
    detection = {"type": "server_vad", "interrupt_response": False}
    with open_call(served, audio={"input": {"turn_detection": detection}}, **TEXT) as call:
        with engines_taken(served):
            call.add("First")
            call.send("response.create")
            call.say(utterance())
            call.until("committed")
        first, second = call.until("response.done"), call.until("response.done")
    assert 'received text "First".' in text_of(first)
    assert re.search(r"received audio .* 1 earlier turn", text_of(second))


def test_a_waiting_response_is_announced_at_once_and_can_be_cancelled(served):
    with open_call(served, **TEXT) as call, engines_taken(served):
        call.add("Hi")
        call.send("response.create")
        assert call.next()["type"] == "response.created"
        served.wait_for_queue(1)
        assert call.error("response.create")["code"] == "conversation_already_has_active_response"
        call.send("response.cancel")
        assert call.next()["response"]["status_details"]["reason"] == "client_cancelled"
        served.wait_for_queue(0)
        error = call.error("response.cancel")
        assert error["code"] == "response_cancel_not_active"
        assert error["message"].startswith("Cancellation failed")


def test_a_reply_takes_the_engine_from_a_transcript_which_comes_later(served):
    slow = {"when": "transcribe", "tokens_per_second": 5, "once": True, **LONG_REPLY}
    served.script(slow, {"when": "transcribe", "say": "Later", "bare": True})
    source = {"turn_detection": None, "transcription": {"language": "en"}}
    with open_call(served, audio={"input": source}, **TEXT) as call:
        call.say(samples.tone(1))
        call.send("input_audio_buffer.commit")
        call.until("item.done")
        wait_until(lambda: "transcribe" in served.journal()[-1]["heard"], "the transcript")
        assert not of_type(call.respond(), "transcription.completed")
        assert call.next()["transcript"] == "Later"


def test_a_greeting_needs_no_user_item_and_replayed_history_keeps_its_order(served):
    with open_call(served, instructions="Be brief", **TEXT) as call:
        assert 'System prompt "Greet"' in text_of(call.respond(instructions="Greet"))
        assert call.add("Earliest", id="a", previous="root")["previous_item_id"] is None
        assert call.add("Said", role="assistant", previous="a")["previous_item_id"] == "a"
        call.add("Be kind", role="system")
        call.ask("Latest")
    assert re.search(r"(?s)Be brief\nBe kind.*Earliest.*Said.*Greet.*Latest", last_prompt(served))


def test_of_a_stream_of_pictures_the_latest_go_with_the_question(served):
    with open_call(served, **TEXT) as call:
        for width in range(100, 400, 50):
            assert call.add(picture(width))["item"]["content"] == [{"type": "input_image"}]
        done = call.ask("What?")[-1]
    widths = re.findall(r"image (\d+)x", served.journal()[-1]["heard"])
    assert widths == ["200", "250", "300", "350"]
    assert done["warnings"][0]["reason"] == "history_trimmed"


def test_a_tool_is_called_and_its_result_answered(served):
    called = json.dumps({"name": "weather", "arguments": {"city": "Xi'an"}})
    calling = {"when": "Rain", "say": f"<tool_call>\n{called}\n</tool_call>", "bare": True}
    served.script(calling, {"say": "No rain."})
    with open_call(served, tools=[WEATHER], tool_choice="auto") as call:
        events = call.ask("Rain?")
        (item,) = events[-1]["response"]["output"]
        (arguments,) = of_type(events, "arguments.done")
        assert (item["name"], json.loads(item["arguments"])) == ("weather", {"city": "Xi'an"})
        assert arguments["call_id"] == item["call_id"] and not sound_of(events)
        result = {"type": "function_call_output", "call_id": item["call_id"], "output": "Dry"}
        call.send("conversation.item.create", item=result)
        assert sound_of(call.respond())
    assert re.search(r"(?s)<tool_call>.*Xi'an.*<tool_response>\nDry", last_prompt(served))


def test_a_response_out_of_band_reads_its_own_input_and_leaves_no_trace(served):
    with open_call(served, **TEXT) as call:
        call.add("Kept", id="kept")
        aside = {
            "type": "message",
            "role": "user",
            "content": [{"type": "input_text", "text": "Aside"}],
        }
        given = [{"type": "item_reference", "id": "kept"}, aside]
        events = call.respond(conversation="none", input=given)
        assert "Aside" in text_of(events) and "Kept" in text_of(events)
        assert not of_type(events, "conversation.item.added")
        call.respond()
    assert "Aside" not in last_prompt(served)


def test_a_token_limit_and_a_speed_are_honoured(served):
    with open_call(served, audio=MANUAL) as call:
        cut = call.ask("Hi", max_output_tokens=3, **TEXT)[-1]["response"]
        assert cut["status_details"] == {"type": "incomplete", "reason": "max_output_tokens"}
        call.update(audio={"output": {"speed": 1.5}})
        events = call.ask("Hi")
    assert len(sound_of(events)) / 48_000 == pytest.approx(
        len(text_of(events)) * 0.04 / 1.5, abs=0.3
    )


def test_silence_after_a_reply_prompts_the_model_if_the_session_asks_for_that(served):
    detection = {"type": "server_vad", "idle_timeout_ms": 1000}
    with open_call(served, audio={"input": {"turn_detection": detection}}, **TEXT) as call:
        call.ask("Hi")
        call.say(samples.silence(1.3))
        events = call.until("response.done")
    assert events[0]["type"] == "input_audio_buffer.timeout_triggered"
    assert "received audio 1." in text_of(events)


@pytest.mark.parametrize(("kind", "per_ms"), [("audio/pcm", 48), ("audio/pcmu", 8)])
def test_sound_comes_in_short_deltas_even_in_a_session_with_a_tool(served, kind, per_ms):
    with open_call(served, tools=[WEATHER], audio={"output": {"format": {"type": kind}}}) as call:
        events = call.ask("Hi")
    *lengths, last = [len(sound_of([each])) / per_ms for each in of_type(events, "audio.delta")]
    assert min(lengths) >= 100 and max(*lengths, last) <= 200
    assert sum(lengths) + last == pytest.approx(40 * len(text_of(events)), abs=300)
    assert "warnings" not in events[-1]


def test_a_result_that_comes_before_that_of_an_earlier_call_is_tied_to_its_own(served):
    served.script(says(tool_call(city="Oslo") + tool_call(city="Rome"), "Rain"))
    with open_call(served, tools=[WEATHER], **TEXT) as call:
        first, second = call.ask("Rain?")[-1]["response"]["output"]
        for item, output in ((second, "Dry"), (first, "Wet")):
            result = {"type": "function_call_output", "call_id": item["call_id"], "output": output}
            call.send("conversation.item.create", item=result)
            call.respond()
    assert re.findall(r"(?s)<tool_response>\n(.*?)\n</tool_response>", last_prompt(served)) == [
        "No result has come yet.",
        'The result of weather({"city": "Rome"}):\nDry',
        'The result of weather({"city": "Oslo"}):\nWet',
    ]


def test_a_loop_is_not_reported_as_the_token_limit(served):
    served.script({"say": "and so on ", "repeat": 200})
    with open_call(served, **TEXT) as call:
        details = call.ask("Hi")[-1]["response"]["status_details"]
    assert (details["type"], details["error"]["code"]) == ("failed", "degenerate_output")
    assert "reason" not in details


@pytest.mark.parametrize("choice", ["none", "required", {"type": "function", "name": "weather"}])
def test_the_tools_and_the_choice_are_repeated_as_they_were_given(served, choice):
    tools = [WEATHER, WEATHER | {"name": "climate"}]
    with open_call(served, tools=tools, tool_choice=choice) as call:
        assert (call.session["tools"], call.session["tool_choice"]) == (tools, choice)


def test_a_retrieved_item_has_its_sound_as_far_as_it_was_heard(served):
    said = pcm16(samples.tone(1))
    with open_call(served) as call:
        call.add({"type": "input_audio", "audio": b64(said)}, id="asked")
        events = call.respond()
        kept, given = (np.frombuffer(each, "<i2") for each in (call.retrieve_sound("asked"), said))
        assert len(kept) == len(given) and np.corrcoef(kept, given)[0, 1] > 0.999
        item_id = events[-1]["response"]["output"][0]["id"]
        assert call.retrieve_sound(item_id) == sound_of(events)
        call.send("conversation.item.truncate", item_id=item_id, content_index=0, audio_end_ms=500)
        assert call.retrieve_sound(item_id) == sound_of(events)[: 500 * 48]
