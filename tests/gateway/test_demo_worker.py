"""The official MiniCPM-o-Demo's worker, played by a client with its library and its habits."""

import asyncio
import json
import socket
from contextlib import asynccontextmanager
from urllib.parse import urlsplit

import pytest
import websockets

from tests.support import samples
from tests.support.coroutines import run
from tests.support.environment import PATIENCE
from tests.support.serving import refusal, start_serve
from tests.support.wire import audio_of, audio_part, encode, picture, text_of, text_part, tone

# The worker leaves both at the library's 20 s.
PING_SECONDS = 1 * PATIENCE
PINGS = {"ping_interval": PING_SECONDS / 4, "ping_timeout": PING_SECONDS}
PAST_THE_PING_TIMEOUT = 2 * PING_SECONDS
VOICE = encode(tone(2, 250))
FRAME = encode(picture(640, 480))


class Worker:
    def __init__(self, served, connection):
        self.served = served
        self.connection = connection

    async def created(self):
        """The worker gives up unless this is the very first event."""
        event = await self.receive()
        assert event["type"] == "session.created", event
        self.close_path = f"/demo/sessions/{event['session_id']}/close"

    async def receive(self):
        return json.loads(await asyncio.wait_for(self.connection.recv(), 120 * PATIENCE))

    async def append(self, fields):
        await self.connection.send(json.dumps({"type": "input.append", "input": fields}))

    async def until(self, *ends):
        """The events up to one of these types or kinds, or to the end of the session."""
        events = [await self.receive()]
        while not {events[-1]["type"], events[-1].get("kind")} & {*ends, "session.closed"}:
            events.append(await self.receive())
        return events

    async def turn(self, fields):
        await self.append(fields)
        return await self.until("response.done")

    async def close(self):
        return await asyncio.to_thread(self.served.post, self.close_path, {"reason": "turn_done"})

    async def hears_nothing(self):
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(self.connection.recv(), PAST_THE_PING_TIMEOUT)


@asynccontextmanager
async def worker(served, mode="turn_based", *, wait=True, **payload):
    url = served.url.replace("http", "ws") + "/demo/backend"
    async with websockets.connect(url, max_size=128 * 2**20, **PINGS) as connection:
        init = {"type": "session.init", "payload": {**payload, "mode": mode}}
        await connection.send(json.dumps(init))
        attached = Worker(served, connection)
        if wait:
            await attached.created()
        yield attached


def chat(content, *earlier, **fields):
    """What the Demo's chat page sends for each message, in a new session."""
    return {
        "messages": [*earlier, {"role": "user", "content": content}],
        "streaming": True,
        "generation": {"max_new_tokens": 256, "do_sample": True, "length_penalty": 1.1},
        "image": {"max_slice_nums": 1},
        "omni_mode": False,
        **fields,
    }


def spoken(mode="audio_assistant"):
    tts = {"enabled": True, "mode": mode, "ref_audio_data": VOICE}
    return {"tts": tts, "use_tts_template": True}


@pytest.fixture(scope="module")
def shared_server(tmp_path_factory):
    with start_serve(tmp_path_factory.mktemp("demo"), "--max-message-mb", 2) as served:
        yield served


@pytest.fixture
def served(shared_server):
    shared_server.script()
    yield shared_server
    shared_server.wait_for("ready")
    assert shared_server.engines("last_error") == [None]


@run
async def test_health_turns_200_after_warm_up_and_an_early_worker_waits(tmp_path):
    slow_load = {"OMNI_SIMULATOR_LOAD_SECONDS": PAST_THE_PING_TIMEOUT}
    with start_serve(tmp_path, env=slow_load, wait=False) as served:
        assert served.get("/demo/health").status_code == 503
        async with worker(served):
            health = served.get("/demo/health")
    assert (health.status_code, health.json()) == (200, {"engine": "comni", "status": "ok"})


@pytest.mark.parametrize("streaming", [False, True])
@run
async def test_a_chat_from_init_to_close(served, streaming):
    off = {"tts": {"enabled": False}, "use_tts_template": False}
    async with worker(served) as one:
        *deltas, done = await one.turn(chat("请只回答：测试", streaming=streaming, **off))
        assert "请只回答：测试" in done["text"]
        assert text_of(deltas) == done["text"] * streaming
        closed = await one.close()
        assert closed.json() == {"ok": True, "closed": True, "session_id": done["session_id"]}
        assert (await one.receive())["type"] == "session.closed"
    assert (await one.close()).status_code == 404


@run
async def test_history_media_and_a_voice_reach_the_model(served):
    video = {"type": "video", "data": encode(samples.video_bytes(2)), "duration": 2}
    earlier = [
        {"role": "system", "content": [text_part("Be brief")]},
        {"role": "user", "content": [{"type": "image", "data": FRAME}, audio_part(1)]},
        {"role": "assistant", "content": "Seen"},
    ]
    async with worker(served) as one:
        fields = chat([video, text_part("And this?")], *earlier, omni_mode=True, **spoken("omni"))
        events = await one.turn(fields)
    assert events[-1]["type"] == "response.done" and len(audio_of(events))
    prompt = served.journal()[-1]["prompt"]
    assert (prompt.count("[image]"), prompt.count("[audio]")) == (3, 4)
    assert all(text in prompt for text in ("Be brief", "Seen", "And this?"))


@pytest.mark.parametrize("speech", [{}, spoken()], ids=["text", "speech"])
@run
async def test_the_presets_of_the_chat_page_put_the_voice_in_the_system_message(served, speech):
    preset = [text_part("Use this voice."), {"type": "audio", "data": VOICE}, text_part("Be kind.")]
    async with worker(served) as one:
        events = await one.turn(chat("Hi", {"role": "system", "content": preset}, **speech))
    assert events[-1]["type"] == "response.done", events[-1]
    assert "Be kind." in served.journal()[-1]["prompt"]
    assert (250 in [part.get("hertz") for part in served.journal()[-1]["context"]]) == bool(speech)


@run
async def test_a_waiting_worker_hears_nothing_and_close_never_queues(served):
    async with worker(served) as first, worker(served, wait=False) as second:
        await second.hears_nothing()
        assert served.status()["queue"] == 1 and served.get("/health").status_code == 200
        assert (await first.close()).status_code == 200
        await second.created()
        assert "Second" in text_of(await second.turn(chat("Second")))


@run
async def test_pings_are_answered_while_the_model_generates(served):
    # Ten tokens make one delta.
    served.script({"when": "Slowly", "say": "ok", "tokens_per_second": 10 / PAST_THE_PING_TIMEOUT})
    async with worker(served) as one:
        assert (await one.turn(chat("Slowly")))[-1]["text"] == "[simulated] ok"


@run
async def test_an_aborted_close_call_and_an_early_newcomer(served):
    secret = " ".join(f"secret{number}" for number in range(100))
    served.script({"when": "First", "say": secret, "tokens_per_second": 40})
    address = urlsplit(served.url)
    async with worker(served) as first:
        await first.append(chat("First"))
        await first.until("text")
        with socket.create_connection((address.hostname, address.port)) as call:
            head = f"POST {first.close_path} HTTP/1.1\r\nHost: {address.netloc}\r\n"
            call.sendall(f"{head}Content-Length: 2\r\n\r\n{{}}".encode())
            # On this event the worker cancels the call, and leaves its socket open.
            assert (await first.until())[-1]["reason"] == "client_closed"
        async with worker(served) as second:
            text = text_of(await second.turn(chat("Second")))
    assert text == '[simulated] I received text "Second".'


@run
async def test_a_message_past_the_limit_is_refused_with_a_reason(served):
    async with worker(served) as one:
        events = await one.turn(chat([{"type": "video", "data": "A" * 3 * 2**20}]))
    reason, message = refusal(events)
    assert reason == "message_too_large" and "--max-message-mb" in message


@run
async def test_one_worker_for_each_engine_at_one_address(tmp_path):
    with start_serve(tmp_path, "--replicas", 2) as served:
        async with worker(served) as first, worker(served) as second:
            replies = await asyncio.gather(first.turn(chat("One")), second.turn(chat("Two")))
        assert "One" in text_of(replies[0]) and "Two" in text_of(replies[1])


@pytest.mark.parametrize("frames", [0, 1, 2])
@run
async def test_a_call(served, frames):
    """The Demo's pages send one frame or none, and its end-to-end test sends two."""
    init = {"system_prompt": "Talk to me", "config": {"force_listen_count": 0}, "max_slice_nums": 1}
    seen = {"video_frames": [FRAME] * frames, "max_slice_nums": 1} if frames else {}
    async with worker(served, "full_duplex", voice={"ref_audio": VOICE}, **init) as call:
        await call.append({"audio": encode(tone(1)), "force_listen": True, **seen})
        assert (await call.until("listen"))[-1].get("kind") == "listen"
        await call.append({"audio": encode(tone(1, 0)), **seen})
        assert len(audio_of(await call.until("audio")))
        assert (await call.close()).status_code == 200
    prompt = served.journal()[-1]["prompt"]
    assert "Talk to me" in prompt and ("[image]" in prompt) == bool(frames)


@run
async def test_the_call_pages_give_the_voice_at_the_top_of_the_init(served):
    async with worker(served, "full_duplex", ref_audio_base64=VOICE) as call:
        await call.append({"audio": encode(tone(1))})
        await call.until("listen")
    assert 250 in [part.get("hertz") for part in served.journal()[-1]["context"]]


@run
async def test_a_probe_that_hangs_up_at_the_first_done_hears_speech(served):
    async with worker(served, "full_duplex") as call:
        for _ in range(3):
            await call.append({"audio": encode(tone(1, 0))})
            assert (await call.receive())["kind"] == "listen"
        await call.append({"audio": encode(tone(1, 0))})
        events = await call.until("audio", "response.done")
        await call.append({"audio": encode(tone(1))})
        events += await call.until("listen", "response.done")
    assert text_of(events) and len(audio_of(events)) and events[-1].get("kind") == "listen"
