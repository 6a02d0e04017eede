"""The time for whatever also sleeps on the event loop, so that a test can drive both at once."""

import asyncio


def loop_time() -> float:
    return asyncio.get_running_loop().time()
