"""/v1/realtime under bad events, failures, its limits and many sessions."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import replace

import pytest
import websocket
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from tests.gateway.openai.calls import b64, engines_taken
from tests.support import samples, voices
from tests.support.environment import wait_until
from tests.support.realtime import MANUAL, of_type, open_call, pcm16, text_of, utterance
from tests.support.serving import start_serve

TEXT = {"output_modalities": ["text"]}


def source(**fields):
    return {"session": {"audio": {"input": fields}}}


def user(part):
    return {"item": {"type": "message", "role": "user", "content": [part]}}


BAD_EVENTS = [
    ("no.such.event", {}, "type"),
    ("session.update", {}, "session"),
    ("session.update", {"session": {"type": "translation"}}, "session.type"),
    ("session.update", {"session": {"instructions": 5}}, "session.instructions"),
    ("session.update", {"session": {"instructions": "x " * 20_000}}, "session.instructions"),
    ("session.update", {"session": {"max_output_tokens": "all"}}, "session.max_output_tokens"),
    ("session.update", {"session": {"output_modalities": ["video"]}}, "session.output_modalities"),
    ("session.update", {"session": {"turn_detection": None}}, "session.turn_detection"),
    ("session.update", {"session": {"prompt": {"id": "p"}}}, "session.prompt"),
    ("session.update", {"session": {"tool_choice": "required"}}, "session.tool_choice"),
    ("session.update", {"session": {"truncation": 7}}, "session.truncation"),
    ("session.update", {"session": {"truncation": "disable"}}, "session.truncation"),
    ("session.update", {"session": {"truncation": {"type": "x"}}}, "session.truncation.type"),
    ("session.update", {"session": {"model": 7}}, "session.model"),
    ("session.update", source(format={"rate": 44_100}), "session.audio.input.format.rate"),
    (
        "session.update",
        source(turn_detection={"threshold": 2}),
        "session.audio.input.turn_detection.threshold",
    ),
    (
        "session.update",
        source(transcription={"language": "xx"}),
        "session.audio.input.transcription.language",
    ),
    ("input_audio_buffer.append", {}, "audio"),
    ("input_audio_buffer.append", {"audio": "not base64!"}, "audio"),
    ("conversation.item.create", {"item": {"role": "robot"}}, "item.role"),
    (
        "conversation.item.create",
        {"item": {"type": "function_call_output", "output": ""}},
        "item.call_id",
    ),
    ("conversation.item.create", user({"type": "input_video"}), "item.content[0].type"),
    (
        "conversation.item.create",
        user({"type": "input_text", "text": "\ud800"}),
        "item.content[0].text",
    ),
    (
        "conversation.item.create",
        user({"type": "input_audio", "audio": "AA=="}),
        "item.content[0].audio",
    ),
    (
        "conversation.item.create",
        user({"type": "input_image", "image_url": "AAAA"}),
        "item.content[0].image_url",
    ),
    ("conversation.item.create", {"item": {"role": "user", "id": "taken"}}, "item.id"),
    (
        "conversation.item.create",
        {"item": {"role": "user"}, "previous_item_id": "x"},
        "previous_item_id",
    ),
    ("conversation.item.create", user({"type": "input_text", "text": "x" * 2**20}), "item"),
    ("conversation.item.delete", {"item_id": "x"}, "item_id"),
    ("conversation.item.retrieve", {"item_id": "x"}, "item_id"),
    ("conversation.item.truncate", {"item_id": "taken", "audio_end_ms": 1}, "item_id"),
    ("response.create", {"response": {"metadata": {"a": 1}}}, "response.metadata.a"),
]


def test_a_bad_event_is_refused_by_its_field_and_changes_nothing(served):
    with open_call(served, **TEXT) as call:
        call.add("Hi", id="taken")
        for kind, fields, field in BAD_EVENTS:
            call.connection.send_raw(json.dumps({"type": kind, "event_id": "mine", **fields}))
            error = call.next()["error"]
            assert (error["param"], error["event_id"]) == (field, "mine")
            assert field in error["message"]
        for frame in ("{", "[]", "{}", b"binary"):
            call.connection.send_raw(frame)
            assert call.next()["error"]["type"] == "invalid_request_error"
        assert call.update()["session"] == call.session
        assert text_of(call.respond()).startswith('[simulated] I received text "Hi".')


def test_an_update_is_partial_and_names_what_has_no_effect(served):
    with open_call(served, instructions="Kept", audio=MANUAL) as call:
        updated = call.update(tracing="auto", audio={"input": {"noise_reduction": {}}})
    assert updated["session"] == call.session and call.session["instructions"] == "Kept"
    assert updated["ignored"] == ["session.tracing", "session.audio.input.noise_reduction"]


def test_a_key_is_needed_and_a_browser_can_offer_it(served):
    with pytest.raises(InvalidStatus, match="401"), open_call(replace(served, key="wrong")):
        pass
    offered = ["realtime", f"openai-insecure-api-key.{served.key}"]
    with connect(served.url.replace("http", "ws") + "/v1/realtime", subprotocols=offered) as socket:
        assert socket.subprotocol == "realtime"
        assert json.loads(socket.recv())["type"] == "session.created"


def test_a_session_is_one_line_of_the_request_log(served):
    with open_call(served, **TEXT) as call:
        used = sum(call.ask("Hi")[-1]["response"]["usage"]["output_tokens"] for _ in range(2))

    def logged():
        lines = map(json.loads, (served.home / "logs/requests.jsonl").read_text().splitlines())
        found = [(line["route"], line["turns"], line["completion_tokens"]) for line in lines]
        return ("/v1/realtime", 2, used) in found

    wait_until(logged, "the session's line")


def test_a_client_that_leaves_gives_up_its_place_in_the_queue(served):
    with engines_taken(served):
        with open_call(served) as call:
            call.send("response.create")
            served.wait_for_queue(1)
        served.wait_for_queue(0)


def test_twenty_sessions_share_one_engine_and_each_gets_its_own_turns(served):
    def converse(number, call):
        call.say(utterance(1 + number / 20))
        events = call.until("response.done")
        span = events[1]["audio_end_ms"] - events[0]["audio_start_ms"]
        heard = re.search(rf'audio ([\d.]+) s.*System prompt "Caller {number}"', text_of(events))
        assert float(heard[1]) == pytest.approx(span / 1000, abs=0.1)
        assert f'"Question {number}". System prompt "Caller {number}". 1 earlier' in text_of(
            call.ask(f"Question {number}")
        )

    with ExitStack() as stack, ThreadPoolExecutor(20) as threads:
        opening = (open_call(served, instructions=f"Caller {n}", **TEXT) for n in range(20))
        calls = list(map(stack.enter_context, opening))
        assert served.engines("state") == ["ready"]
        list(threads.map(converse, range(20), calls))


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    limits = ["--context", 2048, "--max-audio-seconds", 3, "--max-realtime-sessions", 2]
    limits += ["--max-waiting-mb", 1, "--max-realtime-mb", 1]
    with start_serve(tmp_path_factory.mktemp("small"), *limits) as served:
        yield served


def test_old_turns_give_way_several_at_a_time(small):
    small.script({"say": "Yes."})
    with open_call(small, instructions="Be brief", **TEXT) as call:
        first = call.add("The very first")["item"]["id"]
        ends = [call.ask(f"Turn {number} " + "x" * 60)[-1] for number in range(20)]
        assert {end["response"]["status"] for end in ends} == {"completed"}
        assert 1 <= sum("warnings" in end for end in ends) <= 5
        prompt = small.journal()[-1]["prompt"]
        assert "Be brief" in prompt and "Turn 17" in prompt and "very first" not in prompt
        call.send("conversation.item.delete", item_id=first)
        assert call.next()["type"] == "conversation.item.deleted"


def test_a_message_that_cannot_fit_fails_its_reply_and_not_the_next(small):
    small.script()
    with open_call(small, **TEXT) as call:
        failed = call.ask("word " * 3000)[-1]["response"]
        assert failed["status"] == "failed"
        error = failed["status_details"]["error"]
        assert error["code"] == "context_exceeded"
        assert error["request_id"] == call.error("nonsense")["request_id"] != ""
        assert 'received text "Hi".' in text_of(call.ask("Hi"))


def test_the_buffer_is_bounded_and_endless_speech_is_cut_into_turns(small):
    with open_call(small, audio=MANUAL, **TEXT) as call:
        call.say(samples.tone(2))
        error = call.error("input_audio_buffer.append", audio=b64(pcm16(samples.tone(2))))
        assert (error["code"], error["param"]) == ("audio_too_long", "audio")
        call.send("input_audio_buffer.commit")
        assert "audio 2.0 s" in text_of(call.respond())

        call.update(
            audio={"input": {"turn_detection": {"type": "server_vad", "create_response": False}}}
        )
        call.say(voices.speech(7))
        events = call.settled()
        assert len(of_type(events, "committed")) == 2 and not of_type(events, "response.created")


def test_long_conversations_do_not_fill_the_waiting_room(small):
    sound = {"type": "input_audio", "audio": b64(pcm16(samples.tone(3)))}
    with open_call(small, **TEXT) as first, open_call(small, **TEXT) as second:
        with engines_taken(small):
            for call in (first, second):
                for _ in range(6):  # 1.1 MiB
                    call.add(sound)
                call.send("response.create")
            small.wait_for_queue(2)
        for call in (first, second):
            assert call.until("response.done")[-1]["response"]["status"] == "completed"


@pytest.mark.parametrize("truncation", ["auto", "disabled"])
def test_tools_that_crowd_the_context_are_left_out_with_a_warning(small, truncation):
    small.script({"say": "Yes."})
    tools = [{"type": "function", "name": "look", "description": "word " * 60}]
    with open_call(small, tools=tools, truncation=truncation, **TEXT) as call:
        done = call.ask("x" * 1400)[-1]
    assert done["response"]["status"] == "completed"
    assert [warning["reason"] for warning in done["warnings"]] == ["ignored_parameter"]
    assert "<tools>" not in small.journal()[-1]["prompt"]
    with open_call(small, tools=tools, truncation=truncation, **TEXT) as call:
        assert "warnings" not in call.ask("Hi")[-1]
    assert "<tools>" in small.journal()[-1]["prompt"]


def test_system_items_are_refused_once_together_they_fill_the_context(small):
    with open_call(small, **TEXT) as call:
        item = {"role": "system", "content": [{"type": "input_text", "text": "word " * 50}]}
        for _ in range(50):
            call.send("conversation.item.create", item=item)
        call.send("input_audio_buffer.clear")
        events = [call.next()]
        while not events[-1]["type"].endswith("cleared"):
            events.append(call.next())
    assert {event["error"]["code"] for event in of_type(events, "error")} == {"context_exceeded"}
    assert 5 <= len(of_type(events, "item.done")) <= 40


def test_sessions_share_their_memory(small):
    sound = b64(pcm16(samples.tone(3)))
    part = {"type": "input_audio", "audio": sound}
    with open_call(small, audio=MANUAL) as first, open_call(small, audio=MANUAL) as second:
        first.add(part)
        for _ in range(21):  # all but 160 kB of the 4 MiB that a session can always hold
            item_id = second.add(part)["item"]["id"]
        errors = [
            second.error("conversation.item.create", **user(part)),
            second.error("response.create", response={"input": [user(part)["item"]]}),
            second.error("input_audio_buffer.append", audio=sound),
        ]
        assert {error["code"] for error in errors} == {"realtime_memory_full"}
        assert "--max-realtime-mb" in errors[0]["message"]
        second.send("conversation.item.delete", item_id=item_id)
        second.send("input_audio_buffer.append", audio=sound)
        second.send("input_audio_buffer.commit")
        second.until("committed")


def test_sessions_are_counted(small):
    def opens():
        try:
            return stack.enter_context(open_call(small))
        except InvalidStatus as refusal:
            assert refusal.response.status_code == 429

    with ExitStack() as stack:
        first, _ = wait_until(opens, "a session"), wait_until(opens, "a second")
        assert not opens()
        first.connection.close()
        wait_until(opens, "the place that came free")


def test_a_crash_fails_one_reply_and_the_session_goes_on(small):
    small.script({"when": "Boom", "then": "crash-after-text", "once": True})
    with open_call(small, **TEXT) as call:
        events = call.ask("Boom")
        assert events[-1]["response"]["status_details"]["error"]["code"] == "engine_crashed"
        assert events[-1]["response"]["output"][0]["status"] == "incomplete"
        assert 'received text "Hi"' in text_of(call.ask("Hi"))


def test_waiting_for_a_reply_is_not_idleness_but_silence_after_it_is(tmp_path):
    with start_serve(tmp_path, "--idle-timeout", 2) as served:
        served.script({"say": "x" * 48, "tokens_per_second": 15})
        with open_call(served) as call:
            assert call.respond(**TEXT)[-1]["response"]["status"] == "completed"
            assert call.next()["error"]["code"] == "idle_timeout"
            with pytest.raises(ConnectionClosed):
                call.next()


def test_a_session_that_has_lasted_too_long_ends_its_reply_and_says_why(tmp_path):
    with start_serve(tmp_path, "--max-session", 3) as served, open_call(served) as call:
        served.script({"say": "x" * 500, "tokens_per_second": 5})
        assert call.respond(**TEXT)[-1]["response"]["status"] == "cancelled"
        assert call.next()["error"]["code"] == "session_too_long"


def test_one_caller_cannot_take_every_place(small):
    def connect(address):
        url = small.url.replace("http", "ws") + "/v1/realtime"
        return closing(websocket.create_connection(url, socket=small.socket_from(address)))

    with connect("127.0.0.2"), connect("127.0.0.3"):
        with pytest.raises(websocket.WebSocketBadStatusException, match="429"):
            connect("127.0.0.2")
        with connect("127.0.0.4") as newcomer:
            assert "session.created" in newcomer.recv()
