"""A voice agent on /v1/realtime: it listens, answers aloud, can be interrupted, and has a tool.

    pip install 'openai[realtime]' sounddevice
    python scripts/voice_agent.py [--url http://127.0.0.1:28099/v1] [--api-key KEY]

Wear headphones, or it hears itself and stops. Ctrl-C ends it.
"""

import argparse
import asyncio
import base64
import contextlib
import threading
import time

import sounddevice
from openai import AsyncOpenAI

SOUND = {"samplerate": 24_000, "channels": 1, "dtype": "int16", "blocksize": 480}
BYTES_PER_MS = 48
SESSION = {
    "type": "realtime",
    "instructions": "You are a voice assistant. Answer in one or two sentences.",
    "audio": {"input": {"turn_detection": {"type": "server_vad"}, "transcription": {}}},
    "tools": [{"type": "function", "name": "clock", "description": "The local date and time."}],
}


class Loudspeaker:
    """Plays one reply at a time, and knows how much of it has been played."""

    def __init__(self):
        self._lock = threading.Lock()
        self._item_id, self._waiting, self._played = None, bytearray(), 0

    def add(self, item_id, sound):
        with self._lock:
            if item_id != self._item_id:
                self._item_id, self._played = item_id, -len(self._waiting)
            self._waiting += sound

    def fill(self, block, *_):
        with self._lock:
            sound = bytes(self._waiting[: len(block)])
            del self._waiting[: len(block)]
            self._played += len(sound)
        block[:] = sound.ljust(len(block), b"\0")

    def stop(self):
        """What was heard of a reply that is now cut off, or None if it was all played."""
        with self._lock:
            if not self._waiting:
                return None
            self._waiting.clear()
            return {"item_id": self._item_id, "audio_end_ms": max(self._played, 0) // BYTES_PER_MS}


async def listen(connection):
    with sounddevice.RawInputStream(**SOUND) as microphone:
        while True:
            sound, _ = await asyncio.to_thread(microphone.read, SOUND["blocksize"])
            await connection.input_audio_buffer.append(audio=base64.b64encode(sound).decode())


async def answer_calls(connection, response):
    calls = [item for item in response.output if item.type == "function_call"]
    for call in calls:
        result = {"type": "function_call_output", "call_id": call.call_id, "output": time.ctime()}
        await connection.conversation.item.create(item=result)
    if calls:
        await connection.response.create()


async def answer(connection, loudspeaker):
    async for event in connection:
        match event.type:
            case "response.output_audio.delta":
                loudspeaker.add(event.item_id, base64.b64decode(event.delta))
            case "input_audio_buffer.speech_started":
                if heard := loudspeaker.stop():
                    await connection.conversation.item.truncate(content_index=0, **heard)
            case "response.output_audio_transcript.done":
                print("Agent:", event.transcript, flush=True)
            case "conversation.item.input_audio_transcription.completed":
                print("You said:", event.transcript, flush=True)
            case "response.done" if event.response.status == "failed":
                print("No reply:", event.response.status_details.error.message, flush=True)
            case "response.done":
                await answer_calls(connection, event.response)
            case "error":
                print("Error:", event.error.message, flush=True)


async def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--url", default="http://127.0.0.1:28099/v1")
    parser.add_argument("--api-key", default="unused")
    options = parser.parse_args()
    client, loudspeaker = AsyncOpenAI(base_url=options.url, api_key=options.api_key), Loudspeaker()
    async with client.realtime.connect(model="minicpm-o-4.5") as connection:
        await connection.session.update(session=SESSION)
        with sounddevice.RawOutputStream(**SOUND, callback=loudspeaker.fill):
            listening = asyncio.create_task(listen(connection))
            answering = asyncio.create_task(answer(connection, loudspeaker))
            ended, _ = await asyncio.wait([listening, answering], return_when="FIRST_COMPLETED")
            ended.pop().result()


if __name__ == "__main__":
    with contextlib.suppress(KeyboardInterrupt):
        asyncio.run(main())
