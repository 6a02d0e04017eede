import json

import pytest

from omni_ascend import OmniError
from omni_ascend.media.audio import load_audio
from omni_ascend.models.gguf_header import file_fault
from omni_ascend.voices.store import VoiceStore


def edit(stored, **fields):
    record = stored / "voices/anna/voice.json"
    record.write_text(json.dumps(json.loads(record.read_text()) | fields))


@pytest.mark.parametrize("added", [{}, {"added_later": 1}])
def test_a_voice_of_format_1_opens(stored, added):
    edit(stored, **added)
    [voice], faults = VoiceStore(stored).listing()
    assert (voice.name, voice.seconds, voice.simulated, faults) == ("anna", 0.25, True, [])
    assert len(load_audio(voice.clip)) == 4000
    assert file_fault(voice.folder / "prompt_cache.gguf") is None


def test_a_newer_voice_is_named_and_kept(stored):
    edit(stored, version=2)
    with pytest.raises(OmniError, match=r"has format 2.*Upgrade"):
        VoiceStore(stored).remove("anna")
    assert len(list(stored.glob("voices/anna/*/*"))) == 2
