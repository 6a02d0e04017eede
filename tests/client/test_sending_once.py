import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from omni_ascend import Audio, Client, Image, RefusedError, Video
from omni_ascend.client.transports.connection import BackendSocket
from omni_ascend.media import packing, video
from omni_ascend.protocol.turn import Clip
from omni_ascend.protocol.wire import media_id
from tests.support import chatting, samples
from tests.support.environment import wait_until
from tests.support.relay import start_relay
from tests.support.serving import refusal, start_serve
from tests.support.wire import Wire, encode, image_part, picture, text_part

module_server, served = chatting.module_server, chatting.served
NAME = "a-name-of-my-own"


@pytest.fixture(scope="module")
def forgetful(tmp_path_factory):
    limits = ["--media-cache-mb", 1, "--max-waiting-mb", 1, "--max-message-mb", 4]
    limits += ["--idle-timeout", 3600]  # or it would free an engine that a client failed to
    with start_serve(tmp_path_factory.mktemp("forgetful"), *limits) as served:
        yield served


def sound(seconds=3, hertz=440):
    return Audio(samples.tone(seconds, hertz, 44_100), 44_100)


def seen(served):
    prompt = served.journal()[-1]["prompt"]
    return prompt.count("[image]"), prompt.count("[audio]")


def test_a_follow_up_uploads_neither_media_nor_long_texts(served):
    served.script({"say": "好。"})
    with start_relay(served.url) as relay:
        conversation = Client(relay.url).conversation(system="简" * 500, voice=sound(2, 220))
        media = Image("photo.png"), sound(), Video("clip.mp4")
        assert relay.upload_of(conversation.chat, "长" * 1000, *media, speak=True) > 500_000
        assert relay.upload_of(conversation.chat, "And?", speak=True) < 4000
        assert seen(served) == (3, 4)  # the voice sample is a clip too
        conversation.save("a.json")
        assert relay.upload_of(Client(relay.url).conversation(resume="a.json").chat, "So?") < 4000
    assert seen(served) == (3, 3)
    assert "长" * 1000 in chatting.last_prompt(served)
    assert "简" * 500 in chatting.last_prompt(served)


def test_another_host_is_sent_what_it_lacks_once(served, forgetful):
    with start_relay(served.url) as relay:
        conversation = Client(relay.url).conversation()
        conversation.chat(Image("photo.png"), sound(3, 300))
        relay.target = forgetful.url
        assert relay.upload_of(conversation.chat, "And?") > 250_000
        assert seen(forgetful) == (1, 1)
        assert relay.upload_of(conversation.chat, "So?") < 10_000


def test_a_conversation_larger_than_the_cache_still_arrives(forgetful):
    conversation = Client(forgetful.url).conversation()
    for number in range(1, 5):
        conversation.chat(sound(7, 100 * number))
        assert seen(forgetful) == (0, number)


def test_a_gateway_that_keeps_nothing_is_sent_everything(served, monkeypatch):
    send, sent = BackendSocket.send, []

    def as_if_not_understood(connection, message):
        message.get("payload", {}).pop("input_first", None)
        sent.append(json.dumps(message))
        send(connection, message)

    monkeypatch.setattr(BackendSocket, "send", as_if_not_understood)
    conversation = Client().conversation()
    conversation.chat(Image("photo.png"), sound())
    conversation.chat("And?")
    assert (len(sent), sent[-1].count('"data"'), seen(served)) == (4, 2, (1, 1))


def test_with_no_room_to_wait_in_a_question_is_sent_when_its_turn_comes(forgetful):
    with ThreadPoolExecutor() as pool, forgetful.session("full_duplex") as call:
        asked = []
        for waiting in (1, 2):
            asked.append(pool.submit(Client(forgetful.url).chat, sound(12)))
            forgetful.wait_for_queue(waiting)
        call.close()
        assert all("12.0 s" in each.result().text for each in asked)


def test_a_name_means_nothing_to_another_caller(served):
    named = [{"type": "image", "media_id": NAME}]
    served.turn([image_part(64, 48) | {"media_id": NAME}])
    assert served.turn(named)[-1]["type"] == "response.done"
    with Wire(served.url, socket=served.socket_from("127.0.0.2")) as other:
        assert other.init(input_first=True)["type"] == "session.accepted"
        other.ask(named)
        missing = other.receive()
        assert (missing["type"], missing["media_ids"]) == ("media.missing", [NAME])
        assert served.engines("state") != ["busy"]


def test_a_digest_cannot_name_other_data(served):
    part = {"type": "image", "data": encode(picture(8, 8)), "media_id": media_id(picture(9, 9))}
    assert "is not the SHA-256" in refusal(served.turn([part]))[1]


def test_naming_a_text_many_times_is_held_to_the_message_limit(forgetful):
    parts = [text_part("x" * 500_000) | {"media_id": NAME}]
    parts += [{"type": "text", "media_id": NAME}] * 20
    assert refusal(forgetful.turn(parts))[0] == "message_too_large"


def test_commas_in_a_text_are_not_values(served):
    body = {"messages": [{"content": "1,2," * 60_000}]}
    assert served.post("/v1/prompt", body).json()["error"]["code"] == "context_exceeded"


def test_a_video_too_long_for_the_context_is_refused_by_its_header(served, monkeypatch):
    film = samples.video_bytes(200, fps=1, sound=False)
    message = refusal(served.turn([{"type": "video", "data": encode(film)}]))[1]
    assert f"more than {199 * 66}" in message
    monkeypatch.setattr(video, "_frames", pytest.fail)
    with pytest.raises(RefusedError, match="lasts over 199 s"):
        Client().chat(Video(film))


def test_a_stream_that_is_left_unread_frees_its_engine(forgetful):
    stream = Client(forgetful.url).stream("Speak", speak=True)
    next(iter(stream))
    wait_until(lambda: "busy" not in forgetful.engines("state"), "the engine to be free")
    assert '"Speak"' in stream.reply.text
    assert stream.reply.pcm


def test_two_resumes_of_one_file_keep_every_exchange(served):
    served.script({"say": "ok"})
    start = Client().conversation()
    start.chat("Start", Image("photo.png"))
    start.save("a.json")
    one, other = (Client().conversation(resume="a.json") for _ in range(2))
    for conversation, question in ((one, "Same"), (other, "Same"), (one, "A"), (other, "B")):
        conversation.chat(question)
        conversation.save("a.json")
        conversation.save("a.json")
    history = Client().conversation(resume="a.json").history
    assert [question for question, _ in history[1:]] == ["Same", "Same", "A", "B"]
    one.reset()
    one.save("a.json")
    other.save("a.json")
    assert Client().conversation(resume="a.json").history == other.history


def test_saves_at_the_same_moment_lose_nothing(served):
    Client().conversation().save("a.json")
    conversations = [Client().conversation(resume="a.json") for _ in range(6)]
    for conversation in conversations:
        conversation.chat("Hi")
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda each: each.save("a.json"), conversations))
    assert len(Client().conversation(resume="a.json").history) == 6


def test_even_noise_is_saved_in_about_half_the_room(served):
    conversation = Client().conversation()
    conversation.chat(Audio(np.random.default_rng(0).uniform(-1, 1, 160_000), 16_000))
    conversation.save("a.json")
    assert Path("a.json").stat().st_size < 0.52 * len(encode(bytes(4 * 160_000)))


@given(st.lists(st.floats(-1024, 1024, width=32), min_size=1))
def test_rounded_sound_is_stored_exactly(values):
    clip = packing.rounded(Clip(np.array(values, "<f4").tobytes()))
    assert packing.unpack(*packing.pack(clip)) == clip
    error = np.abs(np.frombuffer(clip.pcm, "<f4") - values).max()
    assert error <= max(np.abs(values).max() / 2**13, 1e-30)


def test_sound_of_16_bits_is_not_changed():
    clip = Clip((np.arange(-(2**15), 2**15) / 2**15).astype("<f4").tobytes())
    assert packing.rounded(clip) == clip
