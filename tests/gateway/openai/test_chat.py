import base64
import io
import json
import wave

import openai
import pytest
import soundfile
from openai.types import Model
from openai.types.chat import ChatCompletion, ChatCompletionChunk

from tests.gateway.openai.calls import ask, b64, data_lines, refused, strict, strict_events
from tests.support import samples

STORY = " ".join(f"word{number}" for number in range(60))
WITH_USAGE = {"stream": True, "stream_options": {"include_usage": True}}
SPOKEN = {"modalities": ["text", "audio"]}
SECONDS_PER_CHARACTER = 0.04


def whole(client, request):
    return strict(ChatCompletion, client.chat.completions.with_raw_response.create(**request).text)


def chunks_of(served, request):
    response = served.post("/v1/chat/completions", request | WITH_USAGE)
    assert response.headers["Content-Type"] == "text/event-stream"
    return strict_events(ChatCompletionChunk, response.content.decode())


@pytest.fixture(params=["whole", "streamed"])
def answer(request, served, client):
    """Gives the text, the finish reason and the usage."""

    def answer(body):
        if request.param == "whole":
            reply = whole(client, body)
            return reply.choices[0].message.content, reply.choices[0].finish_reason, reply.usage
        *chunks, last = chunks_of(served, body)
        choices = [chunk.choices[0] for chunk in chunks]
        assert choices[0].delta.role == "assistant" and last.choices == []
        assert not any(choice.finish_reason for choice in choices[:-1])
        assert {chunk.id for chunk in chunks} == {last.id}
        text = "".join(choice.delta.content or "" for choice in choices)
        return text, choices[-1].finish_reason, last.usage

    return answer


def image_part(width, height, **options):
    url = "data:image/png;base64," + b64(samples.image_bytes(samples.picture(width, height)))
    return {"type": "image_url", "image_url": {"url": url, **options}}


def test_the_model_says_that_it_is_simulated_under_any_name(served, client):
    (card,) = served.get("/v1/models").json()["data"]
    assert strict(Model, json.dumps(card)).id == "minicpm-o-4.5-simulated"
    assert [model.id for model in client.models.list()] == [card["id"]]
    assert client.models.retrieve("openbmb/MiniCPM-o-4_5").id == card["id"]
    assert whole(client, ask("Hi")).model == card["id"]


def test_a_wrong_key_is_an_authentication_error(client):
    error = refused(client.with_options(api_key="wrong").models.list, status=401)
    assert error.code == "invalid_api_key"


def test_history_and_media_arrive_in_order(served, answer):
    clip = {"data": b64(samples.audio_bytes(samples.tone(2), format="mp3")), "format": "mp3"}
    messages = [
        {"role": "developer", "content": "Be brief"},
        {"role": "user", "content": [image_part(64, 48), {"type": "text", "text": "First"}]},
        {"role": "assistant", "content": "Reply"},
        {"role": "user", "content": [{"type": "input_audio", "input_audio": clip}]},
    ]
    text, finish_reason, usage = answer({"model": "any", "messages": messages})
    heard = served.journal()[-1]
    places = [
        heard["prompt"].index(s) for s in ("Be brief", "[image]", "First", "Reply", "[audio]")
    ]
    assert places == sorted(places)
    assert text.startswith("[simulated] I received audio 2.0 s at 440 Hz")
    assert finish_reason == "stop"
    assert usage.prompt_tokens == heard["positions"]
    assert usage.total_tokens == usage.prompt_tokens + usage.completion_tokens


@pytest.mark.parametrize(("detail", "sliced"), [("high", True), ("low", False), (None, True)])
def test_a_picture_is_sliced_unless_its_detail_is_low(served, client, detail, sliced):
    whole(client, ask([image_part(1280, 720, detail=detail)]))
    assert ("[slice]" in served.journal()[-1]["prompt"]) == sliced


@pytest.mark.parametrize("key", ["max_tokens", "max_completion_tokens"])
@pytest.mark.parametrize("limit", [1, 13])
def test_the_limit_is_exact(served, answer, key, limit):
    served.script({"say": STORY})
    text, finish_reason, usage = answer(ask("Go") | {key: limit})
    assert text and f"[simulated] {STORY}".startswith(text)
    assert (finish_reason, usage.completion_tokens) == ("length", limit)


def test_without_a_limit_a_long_reply_is_whole(served, answer):
    story = " ".join(f"word{number}" for number in range(400))
    served.script({"say": story})
    text, finish_reason, usage = answer(ask("Go"))
    assert (text, finish_reason) == (f"[simulated] {story}", "stop")
    assert usage.completion_tokens > 512


@pytest.mark.parametrize("stop", [" word3 word4 word5 word6 word7", ["word50", "", " word3 "]])
def test_a_stop_string_ends_the_text_and_its_count(served, answer, stop):
    served.script({"say": "word0 word1 word2"})
    expected = answer(ask("Go"))
    served.script({"say": STORY})
    assert answer(ask("Go") | {"stop": stop}) == expected


def test_text_that_only_starts_like_a_stop_string_is_kept(served, answer):
    served.script({"say": "The EN"})
    assert answer(ask("Go") | {"stop": "END"})[:2] == ("[simulated] The EN", "stop")


@pytest.mark.parametrize("leave", ["stop", "close", "timeout"])
def test_the_engine_is_let_go_early(served, client, leave):
    # Its reply would take far longer than any wait here.
    endless = " ".join(f"w{number}" for number in range(1500))
    served.script({"when": "Go", "say": endless, "tokens_per_second": 10})
    before = served.engines("pid")
    if leave == "stop":
        whole(client, ask("Go") | {"stop": "]"})
    elif leave == "close":
        with client.chat.completions.create(**ask("Go"), stream=True) as stream:
            next(stream)
    else:
        with pytest.raises(openai.APITimeoutError):
            client.chat.completions.create(**ask("Go"), timeout=0.5)
    assert 'text "Next"' in whole(client, ask("Next")).choices[0].message.content
    assert served.engines("pid") == before


@pytest.mark.parametrize("format", ["wav", "flac", "mp3", "opus", "aac"])
def test_a_spoken_reply_holds_all_its_sound(client, format):
    request = ask("Hi") | SPOKEN | {"audio": {"format": format, "voice": "alloy"}}
    message = whole(client, request).choices[0].message
    assert message.audio.transcript == message.content
    data, seconds = (
        base64.b64decode(message.audio.data),
        len(message.content) * SECONDS_PER_CHARACTER,
    )
    sound, rate = samples.decode_audio(data)
    assert len(sound) / rate == pytest.approx(seconds, abs=0.15)
    if format in ("wav", "flac"):
        assert soundfile.info(io.BytesIO(data)).frames == len(sound)
    if format == "wav":
        assert wave.open(io.BytesIO(data)).getnframes() == len(sound)  # noqa: SIM115


def test_streamed_speech_joins_before_or_after_decoding(served, client):
    request = ask("Hi") | SPOKEN | {"audio": {"format": "pcm16", "voice": "alloy"}}
    deltas = [chunk.choices[0].delta.audio for chunk in chunks_of(served, request)[:-2]]
    pieces = [base64.b64decode(delta.data) for delta in deltas if delta.data]
    assert len(pieces) > 1 and not any(len(piece) % 2 for piece in pieces)
    with client.chat.completions.stream(**request) as stream:
        audio = stream.get_final_completion().choices[0].message.audio
    assert base64.b64decode(audio.data, validate=True) == b"".join(pieces)
    seconds = len(b"".join(pieces)) / 48_000
    assert seconds == pytest.approx(len(audio.transcript) * SECONDS_PER_CHARACTER, abs=0.05)


@pytest.mark.parametrize(
    "earlier",
    [
        {"content": "Said before", "audio": {"id": "audio_1"}},
        {"content": None, "audio": {"id": "audio_1", "transcript": "Said before"}},
        {"content": None, "refusal": "Said before", "tool_calls": None},
        {"content": [{"type": "refusal", "refusal": "Said before"}]},
    ],
)
def test_an_earlier_reply_arrives_in_each_of_its_forms(served, client, earlier):
    messages = [*ask("One")["messages"], {"role": "assistant", **earlier}, *ask("Two")["messages"]]
    whole(client, {"model": "any", "messages": messages})
    assert "</think>\n\nSaid before<|im_end|>" in served.journal()[-1]["prompt"]


def test_a_failure_in_mid_stream_is_raised_and_never_finishes(served, client):
    served.script({"when": 'text "Go"', "then": "crash-after-text"})
    *chunks, last = data_lines(served.post("/v1/chat/completions", ask("Go") | WITH_USAGE).text)
    assert chunks and not any(json.loads(c)["choices"][0]["finish_reason"] for c in chunks)
    assert json.loads(last)["error"]["code"] == "engine_crashed"
    with pytest.raises(openai.APIError) as caught:
        list(client.chat.completions.create(**ask("Go"), stream=True))
    assert caught.value.code == "engine_crashed"
