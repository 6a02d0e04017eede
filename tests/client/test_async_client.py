import asyncio
import inspect
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import omni_ascend
from omni_ascend import AsyncClient, Audio, AudioDelta, Client, Image, MediaError, UsageError
from omni_ascend.client.chat import conversation as conversations
from tests.support import chatting, samples
from tests.support.coroutines import run
from tests.support.environment import PATIENCE, run_cli, wait_until

module_server, served = chatting.module_server, chatting.served


def arguments(function):
    return [
        (one.name, one.kind, "function" if callable(one.default) else one.default)
        for one in inspect.signature(function).parameters.values()
    ]


@pytest.mark.parametrize("name", ["Client", "Conversation", "ReplyStream", "Talk"])
def test_each_method_has_an_async_twin_with_the_same_arguments(name):
    blocking, twin = getattr(omni_ascend, name), getattr(omni_ascend, f"Async{name}")
    for member, value in vars(blocking).items():
        if member.startswith("_"):
            continue
        if isinstance(value, property):
            assert isinstance(getattr(twin, member), property)
        else:
            assert arguments(getattr(twin, member)) == arguments(value)


def test_the_clients_are_made_alike():
    assert arguments(AsyncClient) == arguments(Client)
    assert {name for name in dir(AsyncClient) if name[0] != "_"} <= set(dir(Client))


def test_a_question_from_the_command_line_does_not_import_asyncio(served):
    result = run_cli("chat", "hi", env={"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert (result.returncode, "websocket" in imported, "asyncio" in imported) == (0, True, False)


@run
async def test_streams_and_conversations(served):
    async with AsyncClient() as client:
        conversation = await client.conversation(history=[("Before", "Noted")])
        async with conversation.stream("Hello") as stream:
            text = "".join([delta.text async for delta in stream])
        assert (await stream.reply).text == text == conversation.history[1][1]
        assert await conversation.truncate(text[:5]) == text[:5]
        await conversation.save("saved.json")
        assert (await client.conversation(resume="saved.json")).history == conversation.history
        assert 'text "Hi"' in (await (await client.stream("Hi")).reply).text
        with pytest.raises(MediaError, match="does not exist"):
            await client.stream(Image("gone.png"))


@run
async def test_jobs_call_back_on_the_loop(served):
    client, threads, deltas = AsyncClient(), set(), []

    async def on_audio(delta):
        await asyncio.sleep(0)
        deltas.append(delta.pcm)

    transcript = await client.transcribe(
        "question.wav", on_segment=lambda _: threads.add(threading.current_thread())
    )
    assert (threads, "440 Hz" in transcript.text) == ({threading.current_thread()}, True)
    results = [one async for one in client.transcribe_each(["gone.wav", "question.wav"])]
    assert (type(results[0]), results[1].text) == (MediaError, transcript.text)
    served.script({"say": "Hi"})
    assert (await client.speak("Hi", on_audio=on_audio)).pcm == b"".join(deltas) != b""
    assert AudioDelta in [type(part) async for part in client.stream_speech("Hi")]
    with pytest.raises(ZeroDivisionError):
        await client.speak("Hi", on_audio=lambda _: 1 / 0)


@run
async def test_the_loop_runs_while_a_file_is_decoded(served, monkeypatch):
    loop, loop_ran, decode = (
        asyncio.get_running_loop(),
        threading.Event(),
        conversations.decode_inputs,
    )

    def slow_decode(*inputs, **options):
        loop.call_soon_threadsafe(loop_ran.set)
        assert loop_ran.wait(10 * PATIENCE)
        return decode(*inputs, **options)

    monkeypatch.setattr(conversations, "decode_inputs", slow_decode)
    assert "image" in (await AsyncClient().stream(Image("photo.png")).reply).text


@run
async def test_many_tasks_wait_at_once_and_leave_no_threads(served):
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(1))
    client = AsyncClient()
    with served.session():
        tasks = [asyncio.create_task(client.chat(f"Number {n}.")) for n in range(40)]
        await asyncio.to_thread(served.wait_for_queue, 40)
    for number, reply in enumerate(await asyncio.gather(*tasks)):
        assert f"Number {number}." in reply.text
    wait_until(lambda: "async" not in [one.name for one in threading.enumerate()], "no threads")


async def hold_a_talk(client):
    async with client.talk(Audio(asyncio.Queue(), 16_000)) as talk:
        async for _ in talk:
            pass


CALLS = {
    "chat": lambda client: client.chat("endless"),
    "stream": lambda client: client.stream("endless").reply,
    "transcribe": lambda client: client.transcribe("question.wav", hint="endless"),
    "speak": lambda client: client.speak("endless"),
    "talk": hold_a_talk,
}
SLOW = {"say": "on and ", "repeat": 200, "tokens_per_second": 10}


async def cancel(task):
    assert task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
@run
async def test_cancelling_gives_up_the_place_in_the_queue(served, call):
    with served.session():
        task = asyncio.create_task(call(AsyncClient()))
        await asyncio.to_thread(served.wait_for_queue, 1)
        await cancel(task)
        served.wait_for_queue(0)
        assert served.engines("state") == ["busy"]


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
@run
async def test_cancelling_frees_the_engine(served, call):
    served.script(SLOW)
    task = asyncio.create_task(call(AsyncClient()))
    await asyncio.to_thread(served.wait_for, "busy")
    await cancel(task)
    wait_until(lambda: served.engines("state") == ["ready"], "a free engine", 15)


@run
async def test_a_stream_is_stopped_by_another_task_or_by_dropping_it(served):
    conversation = await AsyncClient().conversation()
    stream = conversation.stream("endless")
    first = await anext(stream)
    reader = asyncio.create_task(stream.reply)
    await asyncio.sleep(0)
    await stream.close()
    assert conversation.history[0][1].startswith(first.text)
    with pytest.raises(UsageError, match="closed before"):
        await reader
    async for _ in conversation.stream("endless"):
        break
    wait_until(lambda: len(conversation.history) == 2, "the stream to be closed")
    assert len(conversation.history[1][1]) < len("on and ") * 200


@pytest.mark.parametrize("kind", ["queue", "iterator"])
@run
async def test_talk_hears_async_samples(served, kind):
    queue = asyncio.Queue()
    for block in [*samples.tone(1, 700).reshape(50, -1), None]:
        queue.put_nowait(block)

    async def blocks():
        while (block := await queue.get()) is not None:
            yield block

    source = Audio(queue if kind == "queue" else blocks(), 16_000)
    async with AsyncClient().talk(source, max_reply=0) as talk:
        moments = [moment async for moment in talk]
    assert len(moments) == len(talk.timeline) > 3
    assert 700 in [part.get("hertz") for part in served.journal()[-1]["context"]]
    await talk.save_timeline("timeline.json")
    assert "listen" in Path("timeline.json").read_text()
