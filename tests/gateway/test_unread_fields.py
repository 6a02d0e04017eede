"""Every API names the fields that it did not read, and keeps quiet about routine ones."""

import json

from omni_ascend.gateway.parsing.fields import Fields
from tests.gateway.openai.calls import IGNORED, b64
from tests.gateway.openai.conftest import served, shared_server  # noqa: F401
from tests.support import samples
from tests.support.realtime import open_call

ROUTE = "/v1/chat/completions"


def test_what_was_not_read_is_named_once_at_every_depth():
    rows = [{"a": 1, "b": {"c": 1, "d": 1}} for _ in range(3)]
    fields = Fields({"rows": rows, "seen": 1, "null": None, "rest": {"x": 1}}, "top")
    assert "seen" in fields
    for row in fields.children("rows"):
        row.child("b").integer("c", 0)
    fields.children("rows")[0].integer("a", 0)
    assert fields.unread() == ["top.seen", "top.rest", "top.rows[].b.d", "top.rows[].a"]


def test_opaque_values_count_as_read_and_a_read_field_can_still_be_ignored():
    fields = Fields(
        {"schema": {"type": "object"}, "meta": {"k": "v"}, "voice": {"id": "x", "y": 1}}
    )
    assert fields.child("schema").values == {"type": "object"}
    fields.get("meta", dict)
    fields.child("voice").text("id")
    fields.ignore("voice")
    assert fields.unread() == ["voice"]


def test_chat_names_misspelt_nested_fields(served):  # noqa: F811
    body = {
        "messages": [{"role": "user", "content": [{"type": "text", "text": "Hi", "txet": 1}] * 2}],
        "response_format": {"type": "text", "shema": {}},
        "stream_options": {"include_usgae": True},
    }
    named = "messages[].content[].txet, response_format.shema, stream_options.include_usgae"
    assert served.post(ROUTE, body).headers[IGNORED] == named


def test_chat_keeps_quiet_about_what_libraries_routinely_send(served):  # noqa: F811
    served.script({"say": "{}"})
    function = {"name": "look", "arguments": "{}", "parsed_arguments": {}}
    call = {"id": "c", "type": "function", "index": 0, "function": function}
    sound = {"data": b64(samples.audio_bytes(samples.tone(1))), "format": "wav"}
    speech = {"id": "a", "data": "", "expires_at": 1, "transcript": "Yes"}
    form = {"name": "answer", "strict": True, "schema": {"type": "object", "title": "Answer"}}
    messages = [
        {"role": "user", "content": [{"type": "input_audio", "input_audio": sound}]},
        {"role": "assistant", "content": None, "annotations": [], "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c", "name": "look", "content": "Sunny"},
        {"role": "assistant", "content": None, "refusal": None, "audio": speech},
        {"role": "user", "content": "And?"},
    ]
    body = {"messages": messages, "response_format": {"type": "json_schema", "json_schema": form}}
    response = served.post(ROUTE, body)
    assert (response.status_code, response.headers.get(IGNORED)) == (200, None)


def test_chat_bounds_its_parts_and_stop_strings(served):  # noqa: F811
    parts = [{"type": "text", "text": ""}] * 20_000
    error = served.post(ROUTE, {"messages": [{"role": "user", "content": parts}]}).json()["error"]
    assert error["code"] == "context_exceeded"
    body = {"messages": [{"role": "user", "content": "Hi"}], "stop": "x" * 1001}
    assert served.post(ROUTE, body).json()["error"]["param"] == "stop"


def test_backend_and_legacy_name_a_misspelt_setting(served):  # noqa: F811
    with served.session(system_promt="Be brief") as wire:
        assert wire.created["ignored"] == ["payload.system_promt"]
        assert "ignored" not in wire.turn("Hi")[-1]
        assert wire.turn("Hi", generation={"top_k": 1})[-1]["ignored"] == ["input.generation.top_k"]
    init = {"use_tts": False, "media_type": 1, "session_id": "new", "sead": 1}
    opened = served.post("/v1/stream/omni_init", init).json()
    session = {"session_id": opened["session_id"]}
    added = served.post("/v1/stream/prefill", session | {"text": "Hi", "img_path": "x"}).json()
    asking = session | {"stream": False, "debug_dir": ".", "n_predcit": 5}
    reply = served.post("/v1/stream/decode", asking).json()
    named = [each["ignored"] for each in (opened, added, reply)]
    assert named == [["sead"], ["img_path"], ["n_predcit"]]


def test_a_name_with_half_a_surrogate_pair_breaks_no_reply(served):  # noqa: F811
    odd = {"stream": True, "\ud800": 1}
    opened = served.post("/v1/stream/omni_init", {"use_tts": False, "session_id": "new"}).json()
    session = {"session_id": opened["session_id"]}
    served.post("/v1/stream/prefill", session | {"text": "Hi"})
    assert '"ignored": ["\\ud800"]' in served.post("/v1/stream/decode", session | odd).text
    assert "response.completed" in served.post("/v1/responses", {"input": "Hi"} | odd).text


def test_realtime_names_misspelt_settings_at_every_depth(served):  # noqa: F811
    with open_call(served, output_modalities=["text"]) as call:
        source = {"turn_detection": {"silence_ms": 1}, "format": {"rat": 1}}
        truncation = {"type": "retention_ratio", "retention_ratio": 0.8}
        updated = call.update(audio={"input": source, "ouput": {}}, truncation=truncation)
        assert sorted(updated["ignored"]) == [
            "session.audio.input.format.rat",
            "session.audio.input.turn_detection.silence_ms",
            "session.audio.ouput",
            "session.truncation.retention_ratio",
        ]
        added = call.add({"type": "input_text", "text": "Hi", "lang": "en"})
        assert added["ignored"] == ["item.content[].lang"]
        events = call.respond(audio={"input": {}}, metadata={"any": "key"})
        assert events[0]["ignored"] == ["response.audio.input"]


def test_realtime_takes_back_its_own_session_and_items_without_a_word(served):  # noqa: F811
    audio = {"input": {"transcription": {"model": "whisper-1"}}}
    with open_call(served, output_modalities=["text"], audio=audio) as call:
        call.connection.send_raw(json.dumps({"type": "session.update", "session": call.session}))
        assert "ignored" not in call.until("session.updated")[-1]
        (reply,) = call.ask("Hi")[-1]["response"]["output"]
        call.send("conversation.item.create", item=reply | {"id": "again"})
        assert "ignored" not in call.until("conversation.item.done")[-1]


def test_tools_are_named_only_for_what_is_not_routine(served):  # noqa: F811
    served.script({"say": "Fine."})
    tools = [
        {"type": "function", "function": {"name": name, "strict": True, "parameters": {}} | more}
        for name, more in (("a", {"descripton": "Looks"}), ("b", {"description": "Not allowed"}))
    ]
    allowed = {"mode": "auto", "tools": [{"type": "function", "function": {"name": "a"}}]}
    choice = {"type": "allowed_tools", "allowed_tools": allowed}
    body = {"messages": [{"role": "user", "content": "Hi"}], "tools": tools, "tool_choice": choice}
    assert served.post(ROUTE, body).headers[IGNORED] == "tools[].function.descripton"
