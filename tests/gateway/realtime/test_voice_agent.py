"""The example agent, with a sound card whose microphone and loudspeaker are files."""

import ctypes.util
import json
import os
import runpy
import subprocess
import sys

import numpy as np

from tests.support.environment import REPO, require, wait_until
from tests.support.realtime import pcm16, utterance
from tests.support.sound_card import sound_card

# The file device never waits for sound, so it is held to real time here.
PACED = """
import runpy, sys, time, sounddevice
read = sounddevice.RawInputStream.read
sounddevice.RawInputStream.read = lambda *given: time.sleep(0.02) or read(*given)
output = sounddevice.RawOutputStream
sounddevice.RawOutputStream = lambda callback, **layout: output(
    callback=lambda *given: time.sleep(0.02) or callback(*given), **layout
)
runpy.run_path(sys.argv.pop(1), run_name="__main__")
"""


def test_the_agent_hears_a_question_uses_its_tool_and_answers(served, tmp_path):
    called = json.dumps({"name": "clock", "arguments": {}})
    served.script(
        {"when": "transcribe", "say": "What time is it?", "bare": True},
        {"when": "audio", "say": f"<tool_call>{called}</tool_call>", "bare": True},
        {"when": r"\d\d:\d\d", "say": "It is late."},
    )
    card = sound_card(tmp_path, np.frombuffer(pcm16(utterance()), "<i2") / 32767)
    script, output = REPO / "scripts/voice_agent.py", tmp_path / "output.txt"
    command = [sys.executable, "-c", PACED, script, "--url", f"{served.url}/v1"]
    wanted = {"Agent: [simulated] It is late.", "You said: What time is it?"}
    with output.open("w") as file:
        agent = subprocess.Popen(
            [*command, "--api-key", served.key], env=os.environ | card.env, stdout=file, stderr=file
        )
    try:
        wait_until(
            lambda: wanted <= set(output.read_text().splitlines()) or agent.poll() is not None,
            "the agent's lines",
        )
    finally:
        agent.kill()
        agent.wait()
    assert wanted <= set(output.read_text().splitlines())


def test_the_agent_reports_how_much_of_an_interrupted_reply_was_played():
    require(ctypes.util.find_library("portaudio"), "libportaudio2")
    loudspeaker = runpy.run_path(str(REPO / "scripts/voice_agent.py"))["Loudspeaker"]()
    loudspeaker.add("first", bytes(48 * 100))
    loudspeaker.add("second", b"\1" * 48 * 1000)
    loudspeaker.fill(block := bytearray(48 * 350))
    assert block[-1] == 1
    assert loudspeaker.stop() == {"item_id": "second", "audio_end_ms": 250}
    loudspeaker.fill(block)
    assert not any(block) and loudspeaker.stop() is None
