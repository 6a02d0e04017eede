"""Measure `serve` with a text engine, beside a bare llama-server on the same weights.

    .venv/bin/python scripts/bench_text_engine.py --engine BINARY --stand-in FOLDER

Both get the same prompts, slots, context and threads. SmolLM2 holds the conversations and writes
the JSON. The scripted stand-in is for short turns, streams and the call. Exits 1 on a miss.
"""

import argparse
import json
import os
import random
import re
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import jsonschema
import psutil
import requests

sys.path.insert(0, str(Path(__file__).parents[1]))

from scripts.bench_gateway import medians, missed, ratio, report
from tests.support.environment import wait_until
from tests.support.serving import QUICK, start_serve
from tests.support.text_engine import BINARY, SMOL, slots_of
from tests.support.text_visitors import LONG_REPLY
from tests.support.wire import encode, tone

CONTEXT, CONVERSATIONS, FOLLOW_UPS, REPLY_TOKENS, STREAMS = 2048, 4, 3, 16, 8
# The stand-ins bring no chat template. Like the model's, this one leaves the empty thought out of
# earlier replies, so a follow-up reads the last reply again.
TEMPLATE = (
    "{% for m in messages %}{{ '<|im_start|>' + m.role + '\\n' + m.content + '<|im_end|>\\n' }}"
    "{% endfor %}{% if add_generation_prompt %}"
    "{{ '<|im_start|>assistant\\n<think>\\n\\n</think>\\n\\n' }}{% endif %}"
)
MOOD = {"enum": ["glad", "sad", "bored"]}
SCHEMAS = [
    {"mood": MOOD},
    {"stars": {"type": "integer", "minimum": 1, "maximum": 5}},
    {"true": {"type": "boolean"}, "mood": MOOD},
    {"moods": {"type": "array", "items": MOOD, "minItems": 1, "maxItems": 2}},
    {"title": {"type": "string", "maxLength": 12}},
]


def chat(url, messages, **fields):
    """On a connection of its own, on either side."""
    if isinstance(messages, str):
        messages = [{"role": "user", "content": messages}]
    body = {"messages": messages, "temperature": 0, **fields}
    return requests.post(f"{url}/v1/chat/completions", json=body, timeout=600)


def said(reply):
    reply.raise_for_status()
    return reply.json()["choices"][0]["message"]["content"]


def seconds(work):
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


@contextmanager
def both_sides(home, options, models, slots, threads):
    """`serve`, and the URL of a bare llama-server."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [options.text_engine, "-m", next(models.glob("*.gguf")), "-t", threads]
    command += ["-np", slots, "-c", CONTEXT * slots, "--jinja", "--chat-template", TEMPLATE]
    command += ["--offline", "--host", "127.0.0.1", "--port", port]
    flags = [
        "--engine",
        options.engine,
        "--text-engine",
        options.text_engine,
        "--text-slots",
        slots,
    ]
    flags += ["--model-dir", models, "--context", CONTEXT, "--threads", threads]
    url, quiet = f"http://127.0.0.1:{port}", subprocess.DEVNULL

    def is_ready():
        with suppress(requests.ConnectionError):
            return requests.get(f"{url}/health", timeout=60).ok

    words = list(map(str, command))
    with subprocess.Popen(words, env=os.environ | QUICK, stdout=quiet, stderr=quiet) as bare:
        try:
            with start_serve(home, *flags) as served:
                wait_until(is_ready, "the bare llama-server", 120)
                assert {slot["state"] for slot in slots_of(served)} == {"ready"}, served.output()
                yield served, url
                omni = re.search(r'turns_total.*"omni".* ([1-9].*)', served.get("/metrics").text)
                assert not omni, f"the omni engine answered {omni[1]} turns"
        finally:
            bare.kill()


def converse(url, seed, lines):
    """The usage of each turn. Each seed has a text of its own, which no cache has seen."""
    chance = random.Random(seed)
    log = " ".join(
        f"On day {day} ship {seed} sailed {chance.randrange(20, 99)} miles across the sea."
        for day in range(lines)
    )
    messages, usages = [], []
    for question in (f"{seed}. {log} Tell the story of this voyage.", *["Go on."] * FOLLOW_UPS):
        messages.append({"role": "user", "content": question})
        reply = chat(url, messages, max_tokens=REPLY_TOKENS)
        messages.append({"role": "assistant", "content": said(reply)})
        usages.append(reply.json()["usage"])
    return usages


def overlapping_conversations(ours, bare, options):
    times, talks = {ours: [], bare: []}, {ours: [], bare: []}
    for number in range(options.rounds):
        seeds = range(10 + number * CONVERSATIONS, 10 + (number + 1) * CONVERSATIONS)
        for url in (bare, ours) if number % 2 else (ours, bare):
            began = time.perf_counter()
            with ThreadPoolExecutor(CONVERSATIONS) as threads:
                talks[url] += threads.map(partial(converse, url, lines=options.lines), seeds)
            times[url].append(time.perf_counter() - began)

    def reused(url):
        usages = [usage for talk in talks[url] for usage in talk[1:]]
        cached = sum(usage["prompt_tokens_details"]["cached_tokens"] for usage in usages)
        return cached / sum(usage["prompt_tokens"] for usage in usages)

    def tokens(name):
        sums = (sum(usage[name] for talk in talks[url] for usage in talk) for url in (ours, bare))
        return "{} against {}".format(*sums)

    ratio("Overlapping conversations", *(statistics.mean(times[url]) for url in (ours, bare)), 1.1)
    print(f"(Prompt tokens: {tokens('prompt_tokens')}; written: {tokens('completion_tokens')})")
    figure = f"{reused(ours):.1%} against {reused(bare):.1%}"
    report("Follow-ups' prompts reused", figure, "at least 90%", reused(ours) >= 0.9)


def schemas(ours, count):
    def fits(number):
        properties = SCHEMAS[number % len(SCHEMAS)]
        schema = {"type": "object", "properties": properties, "required": list(properties)}
        schema["additionalProperties"] = False
        form = {"type": "json_schema", "json_schema": {"name": "answer", "schema": schema}}
        fields = {"response_format": form, "temperature": 0.8, "seed": number, "max_tokens": 200}
        reply = chat(ours, f"I won {number} games!", **fields)
        return reply.ok and jsonschema.Draft202012Validator(schema).is_valid(
            json.loads(said(reply))
        )

    with ThreadPoolExecutor(CONVERSATIONS) as threads:
        valid = sum(threads.map(fits, range(count)))
    report("Replies that fit their schema", f"{valid} of {count}", "all", valid == count)


def repeats(ours, bare):
    def different(url, temperature):
        ask = partial(chat, url, "Tell me about the sea.", max_tokens=24, temperature=temperature)
        return len({said(ask()) for _ in range(5)})

    cold, warm = different(ours, 0), different(ours, 1)
    figure = f"{cold} against {different(bare, 0)}; at temperature 1, {warm}"
    report("Different replies of 5 at temperature 0", figure, "1", cold == 1 < warm)


def short_turns(served, bare, runs):
    gateway = psutil.Process(served.process.pid)

    def turn(url):
        return seconds(lambda: said(chat(url, "Hello")))

    turn(served.url)
    before = sum(gateway.cpu_times()[:2])
    ours, theirs = medians(runs, partial(turn, served.url), partial(turn, bare))
    spent = (sum(gateway.cpu_times()[:2]) - before) / (runs + 1)
    figure = f"{(ours - theirs) * 1000:.1f} ms ({ours * 1000:.1f} against {theirs * 1000:.1f})"
    report("Added to a short turn", figure, "at most 5 ms", ours - theirs <= 0.005)
    print(f"(The gateway's CPU time for one: {spent * 1000:.1f} ms)")


def streams(served, name, question, tokens):
    def stream(number):
        reply = chat(served.url, f"{number} {question}", stream=True, max_tokens=tokens)
        assert reply.text.rstrip().endswith("[DONE]") and '"error"' not in reply.text, reply.text

    def megabytes(field):
        status = Path(f"/proc/{served.process.pid}/status").read_text()
        return int(re.search(rf"{field}:\s*(\d+)", status)[1]) * 1024 / 1e6

    before = megabytes("VmRSS")
    Path(f"/proc/{served.process.pid}/clear_refs").write_text("5")  # resets the peak
    with ThreadPoolExecutor(STREAMS) as threads:
        list(threads.map(stream, range(STREAMS)))
    peak = megabytes("VmHWM")
    figure = f"{peak:.0f} MB, of which the streams add {peak - before:.1f} and "
    figure += f"{megabytes('RssFile'):.0f} are the code of libraries"
    label = f"The gateway's peak memory with {STREAMS} streams, {name}"
    report(label, figure, "under 100 MB", peak < 100)


def chat_during_a_call(served, turns):
    """The call goes on to the end, so a turn that waited for it would never be answered."""

    def loads():
        return [(each["pid"], each["restarts"]) for each in served.status()["engines"]]

    def step():
        call.append(audio=encode(tone(1)))
        assert call.receive()["kind"] == "listen"

    with served.session("full_duplex") as call:
        step()
        before, names = loads(), [f"during-{number}" for number in range(turns)]
        for name in names:
            call.append(audio=encode(tone(1)))
            body = {"messages": [{"role": "user", "content": "Hello"}]}
            said(served.post("/v1/chat/completions", body, headers={"X-Request-Id": name}))
            assert call.receive()["kind"] == "listen"
        step()
        reloads = sum(old != new for old, new in zip(before, loads(), strict=True))
    lines = map(json.loads, (served.home / "logs/requests.jsonl").read_text().splitlines())
    waits = [line["wait_ms"] for line in lines if line["id"] in names and line["text_turns"]]
    figure = f"{len(waits)} of {turns} answered, {reloads} reloads, longest wait {max(waits)} ms"
    is_met = len(waits) == turns and not reloads and max(waits) < 50
    report("Chat during a call", figure, "all, with no reload and no wait", is_met)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--engine", type=Path, required=True, help="a real llama-omni-server")
    parser.add_argument("--text-engine", type=Path, default=BINARY)
    parser.add_argument("--stand-in", type=Path, required=True, help="from make_stand_in.py")
    parser.add_argument("--smol", type=Path, default=SMOL, help="the same with --smol")
    parser.add_argument("--only", choices=("smol", "stand-in"))
    parser.add_argument("--threads", type=int, default=2, help="for SmolLM2")
    parser.add_argument("--rounds", type=int, default=2, help="of the conversations, on each side")
    parser.add_argument("--lines", type=int, default=30, help="in the first message of each")
    parser.add_argument("--replies", type=int, default=50, help="under a schema")
    parser.add_argument("--runs", type=int, default=100, help="short turns")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if options.only != "smol":
            # One thread leaves the gateway a core, as an NPU would.
            with both_sides(Path(folder, "a"), options, options.stand_in, STREAMS, 1) as (
                served,
                bare,
            ):
                short_turns(served, bare, options.runs)
                streams(served, "on 8 slots of the stand-in", LONG_REPLY, 200)
                chat_during_a_call(served, 10)
        if options.only != "stand-in":
            home = Path(folder, "b")
            with both_sides(home, options, options.smol, CONVERSATIONS, options.threads) as (
                served,
                bare,
            ):
                repeats(served.url, bare)
                overlapping_conversations(served.url, bare, options)
                streams(served, "on 4 slots of SmolLM2", "Tell a story.", REPLY_TOKENS)
                schemas(served.url, options.replies)
    return bool(missed)


if __name__ == "__main__":
    sys.exit(main())
