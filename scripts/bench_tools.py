"""Time the chat route on the simulator: plain chat against an earlier release, and what tools add.

    .venv/bin/python scripts/bench_tools.py EARLIER_CHECKOUT

Exits 1 if plain chat is slower than in that checkout.
"""

import argparse
import statistics
import sys
import tempfile
import time
from contextlib import ExitStack, chdir
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from tests.support.serving import start_serve

ROUNDS = 60
MOST_RATIO = 1.1  # two runs of the same code differ by a few percent
CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
TOOLS = [{"type": "function", "function": {"name": f"t{n}", "parameters": CITY}} for n in range(10)]
CALL = '<tool_call>{"name": "t0", "arguments": {"city": "Oslo"}}</tool_call>'


def seconds(served, question, **fields):
    body = {"messages": [{"role": "user", "content": question}], **fields}
    began = time.perf_counter()
    served.post("/v1/chat/completions", body).raise_for_status()
    return time.perf_counter() - began


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("earlier", type=Path)
    parser.add_argument("serve_flags", nargs=argparse.REMAINDER, help="--engine and --model-dir")
    options = parser.parse_args()
    checkout, flags = options.earlier, options.serve_flags
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        ours = stack.enter_context(start_serve(folder / "ours", *flags))
        with chdir(checkout):  # `python -m` looks in the working folder first
            earlier = stack.enter_context(start_serve(folder / "earlier", *flags))
        if "max_model_len" in earlier.get("/v1/models").text:
            sys.exit(f"{checkout} is not a release from before tool calls.")
        for served in (ours, earlier):
            served.script({"when": "Call", "say": CALL}, {"say": "Hello there."})
        plain = [(seconds(earlier, "Hi"), seconds(ours, "Hi")) for _ in range(ROUNDS)]
        # A reply that its limit cuts is not held, so the next request has no session to close.
        unheld = [
            (seconds(earlier, "Hi", max_tokens=5), seconds(ours, "Hi", max_tokens=5))
            for _ in range(ROUNDS)
        ]
        tools = [
            (seconds(ours, "Hi", tools=TOOLS), seconds(ours, "Call", tools=TOOLS))
            for _ in range(ROUNDS // 4)
        ]
    before, now = map(statistics.median, zip(*plain, strict=True))
    offered, called = map(statistics.median, zip(*tools, strict=True))
    print(f"Plain chat: {now / before:.2f}x ({now * 1000:.1f} ms against {before * 1000:.1f})")
    then, cut = map(statistics.median, zip(*unheld, strict=True))
    print(f"With no session to close: {cut / then:.2f}x ({cut * 1000:.1f} ms, {then * 1000:.1f})")
    print(f"Ten tools offered, none called: {offered * 1000:.1f} ms")
    print(f"A checked call: {called * 1000:.1f} ms")
    return now / before > MOST_RATIO


if __name__ == "__main__":
    sys.exit(main())
