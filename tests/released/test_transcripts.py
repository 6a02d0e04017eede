import json
from pathlib import Path

import pytest

from omni_ascend import Transcript

STORED = Path(__file__).parent / "version_1"


@pytest.mark.parametrize(
    ("name", "cue"),
    [
        ("transcript.json", "00:00:24,510 --> 00:00:31,250\nShall we begin?"),
        ("transcript-with-speakers.json", "00:00:26,000 --> 00:00:28,500\nA: Shall we begin?"),
    ],
)
def test_a_saved_transcript_opens_whole(name, cue):
    transcript = Transcript.load(STORED / name)
    assert transcript.as_dict() == {"speech": []} | json.loads((STORED / name).read_text())
    assert cue in transcript.render("srt")
