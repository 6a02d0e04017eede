"""Send the simulator's gateway one costly input at a time, and see how long its event loop is held.

    .venv/bin/python scripts/bench_stalls.py [WORD ...]

A timer on the loop asks to run every 5 ms. A hold is the CPU time that the whole server process
uses between two of its runs, so it takes in a thread that keeps the GIL, and leaves out other
programs. Only the cases whose names have a WORD are run. Exits 1 if a hold passes 0.25 s.
"""

import asyncio
import json
import os
import sys
import tempfile
import time
from contextlib import closing
from functools import partial
from pathlib import Path
from unittest.mock import patch

import requests
import websocket

sys.path.insert(0, str(Path(__file__).parents[1]))

from tests.support import serving

MOST_SECONDS = 0.25
TICK_SECONDS = 0.005
MB = 10**6
# What the default context takes at most.
LONGEST = 8192 * 32 - 1000
TEXTS = {
    "20 MB of prose": lambda: "the quick brown fox " * MB,
    "20 MB of spaces": lambda: " " * 20 * MB + "?",
    "20 MB in one word": lambda: "a" * 20 * MB,
    "20 MB with a cheap start": lambda: " " * 250_000 + "a1<|" * 5 * MB,
    "30 MB with the most escapes": lambda: '"' * 5_990_000 + "a" * 18 * MB,
    "the most spaces that are counted": lambda: " " * LONGEST + "?",
    "the most brackets that are counted": lambda: "<" * 130_000,
}
ARGUMENTS = {
    "30 MB of lists": lambda: ["[" + "[]," * 10 * MB + "[]]"],
    "30 MB of lists in 300 calls": lambda: ["[" + "[]," * 33_000 + "[]]"] * 300,
    "1,000 calls that are parsed": lambda: ["[" + "[]," * 4900 + "[]]"] * 1000,
    "30 MB of numbers": lambda: ["[" + ("9" * 499 + ",") * 60_000 + "1]"],
    "30 MB of tags": lambda: [json.dumps("<tool_call>" * 2_700_000)],
}
WIDE_RANGES = {"pattern": "(?i)" + "[\u0100-\uffff]" * 1500}
# Few enough for the tool to fit the context, or its schema is not read at all.
FEWER_RANGES = {"pattern": "(?i)" + "[ -\uffff]" * 500}
MARKDOWN = {
    "90 quotes and 32,000 lines": ">" * 90 + "a" + "\na" * 32_000,
    "brackets": "[" * 2000 + "a " * 30_000,
    "emphasis": "*a_" * 21_000,
}


def user(content):
    return {"role": "user", "content": content}


def post(served, path, body):
    reply = served.post(path, body)
    if reply.status_code >= requests.codes.too_many_requests:
        sys.exit(reply.text)
    return "answered" if reply.ok else "refused: " + reply.json()["error"]["message"]


def chat(served, messages=None, **fields):
    return post(served, "/v1/chat/completions", {"messages": messages or [user("Hi")], **fields})


def talk(served, path, events, *endings):
    """Send the events, and read until one of the `endings` or an error."""
    with closing(
        websocket.create_connection(
            served.url.replace("http", "ws") + path,
            header=served.headers,
            timeout=300,
            skip_utf8_validation=True,
        )
    ) as socket:
        for event in events:
            socket.send(json.dumps(event))
        while (event := json.loads(socket.recv()))["type"] not in (*endings, "error"):
            pass
    details = event.get("response", {}).get("status_details") or {}
    error = event.get("error") or event.get("diagnostic") or details.get("error")
    return f"refused: {error.get('message') or error}" if error else "answered"


def realtime(served, items=(), **session):
    events = [{"type": "session.update", "session": {"output_modalities": ["text"], **session}}]
    events += [{"type": "conversation.item.create", "item": item} for item in items]
    events += [{"type": "response.create"}]
    return talk(served, "/v1/realtime", events, "response.done")


def item(text):
    return user([{"type": "input_text", "text": text}])


def chat_follow_up(served, text):
    first = served.post("/v1/chat/completions", {"messages": [user("Hi")]}).json()
    return chat(served, [user("Hi"), first["choices"][0]["message"], user(text)])


def backend_follow_up(served, text):
    with served.session() as wire:
        wire.turn("Hi")
        last = wire.turn(text)[-1]
    return f"refused: {last['diagnostic']['message']}" if "diagnostic" in last else "answered"


def legacy_follow_up(served, text):
    opened = served.post("/v1/stream/omni_init", {"use_tts": False}).json()
    session = {"session_id": opened["session_id"]}
    for count, each in enumerate(("Hi", text), 1):
        outcome = post(served, "/v1/stream/prefill", {**session, "text": each, "cnt": count})
        if outcome == "answered":
            outcome = post(served, "/v1/stream/decode", {**session, "stream": False})
    return outcome


def live_history(served, text):
    start = {"type": "session.start", "session": {"input": [item(text)]}}
    return talk(served, "/v1/live/sessions", [start], "session.started")


def chat_calls(served, arguments):
    calls = [{"id": "c", "function": {"name": "f", "arguments": each}} for each in arguments]
    return chat(served, [user("Hi"), {"role": "assistant", "tool_calls": calls}, user("Well?")])


def realtime_calls(served, arguments):
    calls = [{"type": "function_call", "name": "f", "arguments": each} for each in arguments]
    return realtime(served, [item("Hi"), *calls, item("Well?")])


def tool(**fields):
    return [{"type": "function", "name": "f", **fields}]


TEXT_WAYS = {
    "chat follow-up": chat_follow_up,
    "/backend follow-up": backend_follow_up,
    "legacy follow-up": legacy_follow_up,
    "Realtime item": lambda served, text: realtime(served, [item(text)]),
    "Realtime instructions": lambda served, text: realtime(served, [item("Hi")], instructions=text),
    "live history": live_history,
    "/v1/prompt": lambda served, text: post(served, "/v1/prompt", {"messages": [user(text)]}),
    "tool description": lambda served, text: chat(served, tools=tool(description=text)),
}
CALL_WAYS = {"chat arguments": chat_calls, "Realtime arguments": realtime_calls}
OTHERS = {
    "wide ranges in a format": partial(
        chat, response_format={"type": "json_object", "schema": WIDE_RANGES}
    ),
    "wide ranges in a tool": partial(chat, tools=tool(parameters=FEWER_RANGES)),
    "wide ranges in a Realtime tool": partial(
        realtime, items=[item("Hi")], tools=tool(parameters=FEWER_RANGES)
    ),
    "30 MB with escapes in a Realtime tool": lambda served: realtime(
        served, [item("Hi")], tools=tool(description=TEXTS["30 MB with the most escapes"]())
    ),
    "30 MB of backslashes": lambda served: chat(served, [user("\\" * 15 * MB)]),
    "2,000 short Realtime items": partial(realtime, items=[item("a")] * 2000),
    "30 MB of stop strings": lambda served: chat(served, stop=["a" * MB] * 30),
    "30 MB of numbers": lambda served: chat(served, extra=[10**499] * 60_000),
    "8,000 messages": partial(chat, messages=[user("a")] * 8000),
    "8,000 parts": partial(chat, messages=[user([{"type": "text", "text": "a"}] * 8000)]),
    "30,000 parts": partial(chat, messages=[user([{"type": "text", "text": "a"}] * 30_000)]),
    "16,000 calls": partial(chat_calls, arguments=["{}"] * 16_000),
    "90,000 unknown fields": partial(chat, **{f"k{at}": 1 for at in range(90_000)}),
}


def cases():
    """Each one's name, and a function of the server that tells what became of the input."""
    for ways, inputs in ((TEXT_WAYS, TEXTS), (CALL_WAYS, ARGUMENTS)):
        for way, send in ways.items():
            for name, make in inputs.items():
                yield f"{way}: {name}", lambda served, send=send, make=make: send(served, make())
    for name, text in MARKDOWN.items():
        yield f"Markdown: {name}", partial(post, path="/page/markdown", body={"text": text})
    for name, send in OTHERS.items():
        yield f"other: {name}", send


def byte_pairs(_):
    """The real model's kind of tokenizer, with long tokens for runs of one character as it has."""
    from omni_ascend.models.vocabulary import _BytePairs

    longest = {"\u0120": 7, "a": 3, "<": 3, "\\": 4}  # the first stands for a space
    runs = [each * 2**power for each, most in longest.items() for power in range(1, most + 1)]
    controls = ["<|im_start|>", "<|im_end|>", *(f"<|marker_{at}|>" for at in range(100))]
    return _BytePairs(controls, runs, "qwen2")


def serve_with_probe():
    from omni_ascend.cli.main import main as command

    holds = Path(os.environ["OMNI_ASCEND_HOME"], "holds")
    run_forever = asyncio.BaseEventLoop.run_forever

    def tick(loop, before):
        now = time.process_time()  # read once: a thread can take the GIL during the write
        if (held := now - before) > TICK_SECONDS:
            with holds.open("a") as file:
                file.write(f"{held}\n")
        loop.call_later(TICK_SECONDS, tick, loop, now)

    def probed(loop):
        tick(loop, time.process_time())
        run_forever(loop)

    with (
        patch.object(asyncio.BaseEventLoop, "run_forever", probed),
        patch("omni_ascend.service.assembly.load_vocabulary", byte_pairs),
    ):
        command()


def main(words):
    worst = []
    with (
        tempfile.TemporaryDirectory() as folder,
        patch.object(serving, "CLI", [sys.executable, __file__]),
        # The legacy conversations keep their input, and must not get later cases turned away.
        serving.start_serve(Path(folder), "--max-waiting-mb", 1024) as served,
    ):
        served.script({"say": "Hello there."})
        holds = served.home / "holds"
        for name, send in cases():
            if words and not any(word in name for word in words):
                continue
            holds.write_text("")
            outcome = send(served)
            time.sleep(20 * TICK_SECONDS)  # for the timer's next run
            served.get("/health")
            held = max(map(float, holds.read_text().split()), default=0)
            worst.append((held, name))
            print(f"{held:5.2f} s  {name:<58} {outcome[:60]}", flush=True)
    held, name = max(worst)
    print(f"Longest hold in {len(worst)} cases: {held:.2f} CPU s ({name}); at most {MOST_SECONDS}")
    # Parsing megabytes always takes longer than a tick, so no hold at all means a broken probe.
    return not 0 < held <= MOST_SECONDS


if __name__ == "__main__":
    sys.exit(serve_with_probe() if sys.argv[1:2] == ["serve"] else main(sys.argv[1:]))
