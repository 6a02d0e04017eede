"""Files whose format has reached version 2."""

from pathlib import Path

import numpy as np

from omni_ascend.client.chat import conversation_file
from omni_ascend.protocol.turn import Text
from tests.support.samples import dominant_frequency


def test_conversation():
    record = conversation_file.load(Path(__file__).with_name("version_2") / "conversation.json")
    text, picture, clip = record.messages[0].parts
    assert (record.system, text) == ("请简短回答。", Text("What is this?"))
    assert (picture.width, picture.height) == (64, 48)
    assert record.messages[1].parts == (Text("Four colours"),)
    for sound, hertz, peak in ((clip, 440, 0.1), (record.voice, 220, 0.5)):
        samples = np.frombuffer(sound.pcm, "<f4")
        assert (len(samples), round(float(samples.max()), 3)) == (4000, peak)
        assert abs(dominant_frequency(samples) - hertz) < 5


def test_a_conversation_of_version_1_is_saved_again_without_loss(stored):
    record = conversation_file.load(path := stored / "conversation.json")
    conversation_file.save(path, record)
    assert conversation_file.load(path) == record
