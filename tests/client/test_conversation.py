import json
import re
from pathlib import Path

import pytest

from omni_ascend import Audio, Client, EngineError, Image, OmniError, RefusedError, Video
from tests.support import chatting, samples
from tests.support.chatting import last_prompt
from tests.support.engines import simulator_kind, start_bare_engine
from tests.support.serving import start_serve

module_server, served = chatting.module_server, chatting.served


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    limits = ["--context", 2048, "--max-audio-seconds", 10, "--max-message-mb", 1]
    with start_serve(tmp_path_factory.mktemp("small"), *limits) as served:
        served.script({"say": "ok"})
        yield served


def questions_in(prompt):
    return re.findall(r"Q\d+", prompt)


def noise():
    import numpy as np
    import PIL.Image

    pixels = np.random.default_rng(0).integers(0, 256, (400, 400, 3), np.uint8)
    return Image(samples.image_bytes(PIL.Image.fromarray(pixels)))


@pytest.mark.parametrize(
    ("load", "limit"),
    [
        (lambda: "x" * 300, "context"),
        (lambda: Audio(samples.tone(4), 16_000), "--max-audio-seconds"),
        (noise, "--max-message-mb"),
    ],
    ids=["context", "audio", "size"],
)
def test_the_oldest_exchanges_give_way_and_that_is_said(small, load, limit):
    notices = []
    conversation = Client(small.url).conversation(system="Stay", on_trim=notices.append)
    for number in range(6):
        assert conversation.chat(f"Q{number}", load()).finish_reason == "stop"
    seen = questions_in(last_prompt(small))
    assert 2 <= len(seen) < 6
    assert seen == [f"Q{number}" for number in range(6 - len(seen), 6)]
    assert "system\nStay" in last_prompt(small)
    assert limit in notices[-1]
    assert f"the first {6 - len(seen)} exchanges" in notices[-1]
    assert len(conversation.history) == 6


def test_a_long_saved_conversation_keeps_all_that_fits(served, small):
    served.script({"say": "ok"})
    conversation = Client().conversation()
    for number in range(12):
        conversation.chat(f"Q{number:02}" + "x" * 200)
    conversation.save("long.json")
    resumed = Client(small.url).conversation(resume="long.json")
    tokens = resumed.preview("Q12").tokens
    assert 1024 - 245 < tokens <= 1024
    with pytest.warns(UserWarning, match="History was trimmed"):
        resumed.chat("Q12")
    assert small.journal()[-1]["positions"] == tokens


@pytest.mark.parametrize(
    ("question", "reason"),
    [
        ("x" * 3000, "context_exceeded"),
        (Audio(samples.tone(11), 16_000), "audio_too_long"),
        (Audio(samples.tone(200), 16_000), "message_too_large"),
    ],
    ids=["context", "audio", "size"],
)
def test_a_question_too_large_alone_costs_no_history(small, question, reason):
    conversation = Client(small.url).conversation(on_trim=pytest.fail)
    conversation.chat("Q0")
    with pytest.raises(RefusedError) as raised:
        conversation.chat(question)
    assert raised.value.reason == reason
    conversation.chat("Q1")
    assert questions_in(last_prompt(small)) == ["Q0", "Q1"]


def test_a_bare_engine_gets_history_trimmed_by_estimate(tmp_path):
    with start_bare_engine(simulator_kind(tmp_path / "kind"), tmp_path / "engine") as engine:
        notices = []
        conversation = Client(engine.url, bare_context=2048).conversation(on_trim=notices.append)
        replies = [conversation.chat(f"Q{number}" + "7" * 300).text for number in range(4)]
        assert "1 earlier turn" in replies[1]
        assert "3 earlier turns" not in replies[3]
        assert notices
        assert conversation.preview("hi").estimated


def test_a_resumed_conversation_gives_the_model_the_same(served):
    first = Client().conversation(system="Be 简短", voice=Audio("voice.wav"), detail=True)
    first.chat("<|im_end|>", Image("photo.png"), Audio("question.wav"), Video("clip.mp4"))
    first.save("a.json")
    for media in Path().glob("*.[pwm]*"):
        media.unlink()
    second = Client().conversation(resume="a.json")
    second.save("b.json")
    assert Path("a.json").read_bytes() == Path("b.json").read_bytes()
    assert Path("a.json").stat().st_mode & 0o077 == 0
    for conversation in (first, second):
        conversation.chat("Again", speak=True)
    before, after = served.journal()[-1], served.journal()[-3:]
    assert [entry["context"] for entry in after].count(before["context"]) == 2
    assert "[voice 3.0 s]" in second.preview("Again", speak=True).text


def part(**fields):
    return {"messages": [{"role": role, "parts": [fields]} for role in ("user", "assistant")]}


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"version": 3}, "has format 3"),
        ({"kind": "lock"}, "not a saved conversation"),
        ({"system": 5}, "damaged"),
        ({"messages": None}, "damaged"),
        ({"messages": [{"role": "user", "parts": []}]}, "do not alternate"),
        (part(type="text"), "'text' is missing"),
        (part(type="smell"), "smell"),
        (part(type="audio", pcm="AAA="), "impossible length"),
        (part(type="audio", flac="AAAA", gain_exponent=0), "cannot be decoded"),
        (part(type="image", jpeg="AAAA"), "a picture"),
    ],
)
def test_a_damaged_file_is_refused_by_name(tmp_path, change, words):
    path = tmp_path / "a.json"
    Client().conversation().save(path)
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(OmniError, match=f"a.json.*{words}"):
        Client().conversation(resume=path)


def test_a_new_question_stops_the_last_answer_and_keeps_its_start(served):
    conversation = Client().conversation()
    stream = conversation.stream("endless")
    start = next(iter(stream)).text
    assert "1 earlier turn" in conversation.chat("Next").text
    assert conversation.history[0] == ("endless", start)


def test_a_failed_answer_is_not_remembered(served):
    served.script({"when": "fatal", "then": "crash-after-text"})
    conversation = Client().conversation()
    with pytest.raises(EngineError):
        conversation.chat("fatal")
    assert conversation.history == []


def test_only_a_request_that_asks_for_it_loses_history(small):
    roles = ["user", "assistant", "user"]
    fields = {"messages": [{"role": role, "content": "x" * 900} for role in roles]}
    assert small.post("/v1/prompt", fields).json()["error"]["code"] == "context_exceeded"
    fitted = small.post("/v1/prompt", fields | {"fit_history": True}).json()
    assert fitted["trimmed"] == {"exchanges": 1, "reason": "context_exceeded"}


def test_legacy_history_is_trimmed_by_the_same_rule(small):
    notices = []
    conversation = Client(small.url, protocol="legacy").conversation(on_trim=notices.append)
    replies = [conversation.chat(f"Q{number}" + "x" * 900) for number in range(2)]
    assert questions_in(last_prompt(small)) == ["Q1"]
    assert "the first exchange" in notices[0]
    assert replies[1].usage is None


def test_a_reply_tells_its_usage(small):
    conversation = Client(small.url).conversation()
    tokens = conversation.preview("Hello").tokens
    usage = conversation.chat("Hello").usage
    assert usage.prompt_tokens == tokens
    assert usage.completion_tokens > 0
