#!/usr/bin/env python3
"""Compare three simulated hosts behind real HAProxy with one host called directly.

The simulator is paced, so this measures the spreading and says nothing about the model.
Exits 1 if the target is missed.
"""

import argparse
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from tests.deploy.balancing import CHAT, chat_body, start_balancer
from tests.support.serving import Served, start_serve

NAMES = ("a", "b", "c")
CLIENTS = 9
TARGET = 2.7


def by_websocket(server: Served) -> None:
    ending = server.turn("Hello")[-1]
    if ending["type"] != "response.done":
        raise RuntimeError(f"A turn failed: {ending}")


def by_openai(server: Served) -> None:
    server.post(CHAT, chat_body()).raise_for_status()


def turns_per_second(ask: Callable[[Served], None], server: Served, turns: int) -> float:
    began = time.perf_counter()
    with ThreadPoolExecutor(CLIENTS) as clients:
        list(clients.map(ask, [server] * turns))
    return turns / (time.perf_counter() - began)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=20, help="turns for each host")
    parser.add_argument("--tokens-per-second", type=float, default=50)
    options = parser.parse_args()
    pace = {"OMNI_SIMULATOR_TOKENS_PER_SECOND": options.tokens_per_second}
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        hosts = [
            stack.enter_context(start_serve(scratch / name, "--node-name", name, env=pace))
            for name in NAMES
        ]
        balancer = stack.enter_context(start_balancer(hosts))
        balancer.wait_for_hosts(*NAMES)
        ratios = []
        for label, ask in (("WebSocket", by_websocket), ("OpenAI", by_openai)):
            one = turns_per_second(ask, hosts[0], options.turns)
            before = [len(host.journal()) for host in hosts]
            three = turns_per_second(ask, balancer, options.turns * len(hosts))
            shares = [len(host.journal()) - had for host, had in zip(hosts, before, strict=True)]
            ratios.append(three / one)
            print(
                f"{label}: one host {one:.2f} turns/s, three {three:.2f} turns/s, "
                f"{ratios[-1]:.2f}x (target {TARGET}x); turns per host {shares}"
            )
    return int(min(ratios) < TARGET)


if __name__ == "__main__":
    sys.exit(main())
