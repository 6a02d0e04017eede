"""Load the models, disarm the first-turn race, and prove that prompts arrive whole."""

import asyncio
import io

from omni_ascend.engine.driver import Driver
from omni_ascend.engine.duplex import open_call
from omni_ascend.errors import RefusedError
from omni_ascend.phrases import phrase
from omni_ascend.protocol import prompt, wire
from omni_ascend.protocol.duplex import Call
from omni_ascend.protocol.engine_files import PREFILL_ROUTE, WAKE_SECONDS, warm_up_requests
from omni_ascend.protocol.events import Done
from omni_ascend.protocol.turn import SILENT_SECOND, Message, Part, Picture, Text, Turn

# Less than the smallest part of the probe, and more than a tokenizer's disagreement.
_TOLERANCE = 4
_GREETING = Turn((Message("user", (Text("Hello"),)),), max_tokens=1)
_SPOKEN_WORD = Turn((Message("user", (Text("Say only: Hello."),)),), max_tokens=100, speak=True)


async def load_for_calls(driver: Driver) -> None:
    socket = await open_call(driver, Call())
    await socket.close()
    driver.scratch.clear()


async def load_for_turns(driver: Driver, *, use_prefill: bool) -> None:
    """A new engine starts its first reply before it has read the prompt, and so loses the input.

    A prompt with no reply puts that right.
    """
    init = wire.session_init("turn_based", use_tts=driver.use_tts)
    socket = await driver.link.open(init)
    if use_prefill:
        for request in warm_up_requests():
            await driver.link.post(PREFILL_ROUTE, request)
        await asyncio.sleep(WAKE_SECONDS)
    await socket.close()


async def probe_recipe_a(driver: Driver) -> str | None:
    """Send a prompt with every kind of part. Say what was wrong, if its length was."""
    picture = [blank_picture()] if driver.capabilities.vision else []
    parts: tuple[Part, ...] = (
        Text("This text comes before the media of the probe."),
        SILENT_SECOND,
        *picture,
        Text("Ok?"),
    )
    probe = Turn((Message("user", parts),), system="A system prompt of its own. " * 6, max_tokens=0)
    try:
        done = await _answer(driver, probe)
    except RefusedError as error:
        return error.cause
    closing = driver.capabilities.vocabulary.count(prompt.END + prompt.USER)
    expected, read = done.prompt_tokens + closing, done.metrics.get("kv_cache_length", 0)
    if abs(read - expected) > _TOLERANCE:
        return phrase(
            "The engine read {read} positions of a probe of {expected}.",
            read=read,
            expected=expected,
        )
    return None


async def answer_throwaway_turns(driver: Driver) -> None:
    """Without the prefill route, only a few throwaway turns end the first-turn race."""
    for _ in range(3):
        await _answer(driver, _GREETING)


async def speak_a_word(driver: Driver) -> None:
    """On CANN it is speech that crashes, and the first user must not be the one to find out."""
    await _answer_and_stay(driver, _SPOKEN_WORD)


async def can_skip_speech_wait(driver: Driver) -> bool:
    """After `speak_a_word`: speak again within the engine's wait, and check what it read.

    An engine whose speech outlasts the wait has nothing to skip. Its first speech is its slowest,
    so it gets a second try.
    """
    driver.skips_speech_wait = True
    await driver.reset()
    if not driver.link.lingering:
        await _answer(driver, _SPOKEN_WORD)
    if not driver.link.lingering:
        return False
    done = await _answer(driver, _SPOKEN_WORD)
    await driver.link.wait_for_lingering()
    closing = driver.capabilities.vocabulary.count(
        prompt.reply_end(True) + prompt.END + prompt.USER
    )
    read: int = done.metrics.get("kv_cache_length", 0)
    return abs(read - done.prompt_tokens - done.completion_tokens - closing) <= _TOLERANCE


async def _answer(driver: Driver, turn: Turn) -> Done:
    done = await _answer_and_stay(driver, turn)
    await driver.reset()
    return done


async def _answer_and_stay(driver: Driver, turn: Turn) -> Done:
    done = await driver.answer(turn, lambda _: None, asyncio.Event())
    assert done, "nobody left"
    return done


def blank_picture() -> Picture:
    import PIL.Image

    side, encoded = 224, io.BytesIO()
    PIL.Image.new("RGB", (side, side), "white").save(encoded, "JPEG")
    return Picture(encoded.getvalue(), side, side)
