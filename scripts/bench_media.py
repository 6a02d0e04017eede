"""Measure what media cost their own conversation, and other users, on the simulator.

    .venv/bin/python scripts/bench_media.py

Exits 1 if a target is missed.
"""

import http.client
import json
import select
import statistics
import sys
import tempfile
import time
from contextlib import ExitStack, closing
from itertools import count
from pathlib import Path

import numpy as np
import PIL.Image

sys.path.insert(0, str(Path(__file__).parents[1]))

from omni_ascend import Audio, Client, Image
from tests.support import samples
from tests.support.relay import start_relay
from tests.support.serving import start_serve
from tests.support.wire import encode, picture, tone

SERIAL = count()
# Long enough for the server to have read a request, and to be decoding it.
SETTLE_SECONDS = 0.5


def unseen(kind, data):
    """Decoders pass over what follows a file's end, but it keeps the cache from answering."""
    return {"type": kind, "data": encode(data + b"\0\0\0\x10free" + next(SERIAL).to_bytes(8))}


def send(served, caller, parts):
    """Start a request that decodes media and needs no engine, from a loopback address."""
    port = int(served.url.rpartition(":")[2])
    link = http.client.HTTPConnection("127.0.0.1", port, source_address=(caller, 0))
    link.request("POST", "/v1/prompt", json.dumps({"messages": [{"content": parts}]}))
    return closing(link)


def check_unanswered(links):
    assert not select.select([link.sock for link in links], [], [], 0)[0], "the load ended early"


def seconds_for(served, image):
    part, began = unseen("image", image), time.monotonic()
    with send(served, "127.0.0.3", [part]) as link:
        answer = link.getresponse()
        assert answer.status == 200, answer.read()
    return time.monotonic() - began


def follow_up(served):
    served.script({"say": "A reply of a usual length, which says what it sees. ", "repeat": 4})
    random = np.random.default_rng(0)
    with start_relay(served.url) as relay:
        conversation, whole = Client(relay.url).conversation(), 0
        for number in range(12):
            photo = PIL.Image.fromarray(random.integers(0, 256, (240, 320, 3), np.uint8))
            media = Image(samples.image_bytes(photo)), Audio(tone(3, 200 + number), 16_000)
            whole += relay.upload_of(conversation.chat, "What is this?", *media)
        sent = relay.upload_of(conversation.chat, "And in short?")
    figure = f"{sent} bytes against {whole} for the history, {sent / whole:.4f}x"
    yield "Text follow-up after twelve turns with media", figure, "under 10 kB", sent < 10_000


def small_picture(served):
    large, small = picture(4000, 4000, "PNG"), picture(64, 48)
    seconds_for(served, small)
    for name, leaves in (("abandoned", True), ("running", False)):
        with ExitStack() as requests:
            # Both decoders are at work in the flood, so they are for the yardstick too.
            with send(served, "127.0.0.2", [unseen("image", large)]):
                one = seconds_for(served, large)
            floods = [[unseen("image", large) for _ in range(30)] for _ in range(2)]
            links = [requests.enter_context(send(served, "127.0.0.2", each)) for each in floods]
            time.sleep(SETTLE_SECONDS)
            check_unanswered(links)
            if leaves:
                requests.close()
            took = seconds_for(served, small)
        figure = f"{took:.2f} s against {one:.2f} s for one large picture, {took / one:.2f}x"
        yield f"Small picture behind 2 {name} requests of 30", figure, "at most 1x", took <= one
        time.sleep(2 * one)


def call_frame(served):
    film, frame = samples.video_bytes(1, size=(1280, 720), fps=25, sound=False), picture(640, 480)
    served.script()
    with served.session("full_duplex") as call, ExitStack() as requests:

        def chunk_seconds():
            began = time.monotonic()
            call.append(audio=encode(tone(1)), video_frames=[encode(frame)])
            while (event := call.receive()).get("kind") != "listen":
                assert event["type"] != "session.closed", event
            return time.monotonic() - began

        alone = statistics.median(chunk_seconds() for _ in range(7))
        floods = [[unseen("video", film) for _ in range(100)] for _ in range(2)]
        links = [requests.enter_context(send(served, "127.0.0.2", each)) for each in floods]
        time.sleep(SETTLE_SECONDS)
        beside = statistics.median(chunk_seconds() for _ in range(7))
        check_unanswered(links)
    figure = f"{beside * 1000:.0f} ms against {alone * 1000:.0f} ms alone, {beside / alone:.2f}x"
    yield (
        "Call's frame beside 2 requests of video",
        figure,
        "under 0.1 s more",
        beside < alone + 0.1,
    )


def main():
    all_met = True
    with tempfile.TemporaryDirectory() as home, start_serve(Path(home)) as served:
        for measure in (follow_up, small_picture, call_frame):
            for name, figure, target, met in measure(served):
                print(f"{name}: {figure} (target: {target}){'' if met else ' MISSED'}", flush=True)
                all_met &= met
    return 0 if all_met else 1


if __name__ == "__main__":
    sys.exit(main())
