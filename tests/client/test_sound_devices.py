import os
import subprocess
import sys

import numpy as np
import pytest

from tests.support import samples
from tests.support.sound_card import sound_card

PRELUDE = """
import sys, sounddevice
from omni_ascend.client.talk.sound_devices import Microphone, Player
"""
# ALSA's plugins take any rate, unlike many cards.
FIXED_RATE = """
def fixed(stream):
    def opened(rate, *more, **named):
        if rate != 44_100:
            raise sounddevice.PortAudioError("Invalid sample rate")
        return stream(rate, *more, **named)
    return opened
sounddevice.InputStream = fixed(sounddevice.InputStream)
sounddevice.OutputStream = fixed(sounddevice.OutputStream)
"""
PLAY = "player = Player(); player.write(sys.stdin.buffer.read())\n"
FINISH = "player.wait_until_within(0); player.close()\n"
RECORD = """
microphone = Microphone()
for _, block in zip(range(15), microphone.blocks()):
    sys.stdout.buffer.write(block.tobytes())
microphone.close()
"""


def run(card, program, data=b""):
    command = [sys.executable, "-c", PRELUDE + program]
    return subprocess.check_output(command, env=os.environ | card.env, input=data)


def test_dropped_speech_is_not_played(tmp_path):
    card = sound_card(tmp_path)
    run(card, PLAY + "player.drop(0.5)\n" + FINISH, samples.tone(60, rate=24_000).tobytes())
    assert 0.45 <= len(card.played()) / 24_000 < 5


def test_a_card_with_one_rate_keeps_the_pitch_both_ways(tmp_path):
    card = sound_card(tmp_path, np.repeat(samples.tone(5, rate=44_100), 2))
    heard = run(card, FIXED_RATE + PLAY + FINISH + RECORD, samples.tone(rate=24_000).tobytes())
    assert samples.dominant_frequency(heard) == pytest.approx(440, abs=3)
    assert samples.dominant_frequency(card.played()[::2], 44_100) == pytest.approx(440, abs=3)
