"""What a legacy caller is told when a reply or its speech is not whole."""

import errno
import os
from pathlib import Path

import pytest

from omni_ascend.errors import OmniError
from omni_ascend.gateway.legacy.routes import ending
from omni_ascend.gateway.legacy.speech_files import SpeechFiles
from omni_ascend.protocol.events import Done
from omni_ascend.protocol.turn import Notice


def test_warnings_are_passed_on():
    done = Done("ha", finish_reason="length", warnings=(Notice("degenerate_output", "It looped."),))
    assert ending(done) == {
        "finish_reason": "length",
        "warnings": [{"reason": "degenerate_output", "message": "It looped."}],
    }


@pytest.mark.parametrize("failing", ["touch", "write_bytes"])
def test_a_full_disk_is_named_with_the_path(tmp_path, monkeypatch, failing):
    def full(*_, **__):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    speech = SpeechFiles(tmp_path)
    with monkeypatch.context() as patch, pytest.raises(OmniError) as raised:
        patch.setattr(Path, failing, full)
        speech.add(bytes(400))
    assert raised.value.reason == "speech_not_saved"
    assert f"{tmp_path / 'wav_0.wav'}: No space left" in raised.value.cause
    speech.add(bytes(400))
    assert [path.name for path in tmp_path.iterdir()] == ["wav_0.wav"]
