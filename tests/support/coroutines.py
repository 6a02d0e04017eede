import asyncio
from functools import wraps


def run(test):
    """Make a coroutine function a plain test."""
    return wraps(test)(lambda **fixtures: asyncio.run(test(**fixtures)))
