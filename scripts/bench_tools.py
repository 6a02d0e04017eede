"""Time what tools add to a chat request on the simulator, where a reply takes no time.

    .venv/bin/python scripts/bench_tools.py

It has no target.
"""

import statistics
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from tests.support.serving import start_serve

ROUNDS = 15
CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
TOOLS = [{"type": "function", "function": {"name": f"t{n}", "parameters": CITY}} for n in range(10)]
CALL = '<tool_call>{"name": "t0", "arguments": {"city": "Oslo"}}</tool_call>'
REQUESTS = {
    "Plain chat": ("Hi", {}),
    "Ten tools offered, none called": ("Hi", {"tools": TOOLS}),
    "A checked call": ("Call", {"tools": TOOLS}),
}


def seconds(served, question, fields):
    body = {"messages": [{"role": "user", "content": question}], **fields}
    began = time.perf_counter()
    served.post("/v1/chat/completions", body).raise_for_status()
    return time.perf_counter() - began


def main():
    with tempfile.TemporaryDirectory() as home, start_serve(Path(home)) as served:
        served.script({"when": "Call", "say": CALL}, {"say": "Hello there."})
        rounds = [[seconds(served, *each) for each in REQUESTS.values()] for _ in range(ROUNDS)]
    medians = [statistics.median(column) for column in zip(*rounds, strict=True)]
    for name, median in zip(REQUESTS, medians, strict=True):
        print(f"{name}: {median * 1000:.1f} ms, {median / medians[0]:.2f}x plain chat")


if __name__ == "__main__":
    main()
