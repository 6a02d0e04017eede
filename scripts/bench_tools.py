"""Time what tools and schemas add to a chat request on the simulator, where a reply takes no time.

    .venv/bin/python scripts/bench_tools.py

It fails if `json_schema` takes over 1.2 times as long as `json_object`.
"""

import statistics
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from tests.support.serving import start_serve

ROUNDS = 101
MOST_RATIO = 1.2
CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
TOOLS = [{"type": "function", "function": {"name": f"t{n}", "parameters": CITY}} for n in range(10)]
CALL = '<tool_call>{"name": "t0", "arguments": {"city": "Oslo"}}</tool_call>'
FORMAT = {"name": "place", "schema": CITY}
REQUESTS = {
    "Plain chat": ("Hi", {}),
    "Ten tools offered, none called": ("Hi", {"tools": TOOLS}),
    "A checked call": ("Call", {"tools": TOOLS}),
    "json_object": ("Where", {"response_format": {"type": "json_object"}}),
    "json_schema": ("Where", {"response_format": {"type": "json_schema", "json_schema": FORMAT}}),
}


def seconds(served, question, fields):
    body = {"messages": [{"role": "user", "content": question}], **fields}
    began = time.perf_counter()
    served.post("/v1/chat/completions", body).raise_for_status()
    return time.perf_counter() - began


def main():
    with tempfile.TemporaryDirectory() as home, start_serve(Path(home)) as served:
        served.script(
            {"when": "Call", "say": CALL},
            {"when": "Where", "say": '{"city": "Oslo"}', "bare": True},
            {"say": "Hello there."},
        )
        rounds = [[seconds(served, *each) for each in REQUESTS.values()] for _ in range(ROUNDS)]
    medians = [statistics.median(column) for column in zip(*rounds, strict=True)]
    for name, median in zip(REQUESTS, medians, strict=True):
        print(f"{name}: {median * 1000:.1f} ms, {median / medians[0]:.2f}x plain chat")
    ratio = medians[-1] / medians[-2]
    print(f"json_schema takes {ratio:.2f}x json_object; the target is at most {MOST_RATIO}x")
    return int(ratio > MOST_RATIO)


if __name__ == "__main__":
    sys.exit(main())
