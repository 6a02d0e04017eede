"""Transcription sessions on /v1/realtime."""

import numpy as np
import pytest

from omni_ascend.gateway.realtime.options import TurnDetection
from omni_ascend.media.vad import WINDOW_SAMPLES
from omni_ascend.speech.turn_detection import SpeechStopped, TurnDetector
from tests.gateway.openai.calls import b64
from tests.support import samples
from tests.support.realtime import MANUAL, open_call, pcm16, types, utterance
from tests.support.serving import start_serve

INTENT = {"intent": "transcription"}
WORDS = {"say": "Good day", "bare": True}


@pytest.mark.parametrize("how", [{"query": INTENT}, {"type": "transcription"}])
def test_each_utterance_gets_a_caption_and_no_reply(served, how):
    served.script(WORDS)
    with open_call(served, **how) as call:
        assert call.session["type"] == "transcription"
        for _ in range(2):
            call.say(utterance())
            events = call.until("transcription.completed")
            assert types(events) == [
                "input_audio_buffer.speech_started",
                "input_audio_buffer.speech_stopped",
                "input_audio_buffer.committed",
                "conversation.item.added",
                "conversation.item.done",
                "delta",
                "conversation.item.input_audio_transcription.completed",
            ]
            assert events[-2]["delta"] == events[-1]["transcript"] == "Good day"
        assert not call.settled()
        seconds = len(call.retrieve_sound(events[0]["item_id"])) / 48_000
        assert seconds == pytest.approx(events[-1]["usage"]["seconds"], abs=0.01)


def test_what_only_a_conversation_has_is_refused_or_named(served):
    with open_call(served, INTENT) as call:
        source = {"transcription": {"languages": ["fr"]}, "noise_reduction": {"type": "far_field"}}
        call.send("session.update", session={"instructions": "x", "audio": {"input": source}})
        updated = call.next()
        assert updated["ignored"] == ["session.instructions", "session.audio.input.noise_reduction"]
        assert updated["session"]["audio"]["input"]["transcription"]["language"] == "fr"
        for kind in ("response.create", "conversation.item.create"):
            assert "transcription session" in call.error(kind)["message"]


def test_captions_go_on_for_longer_than_a_session_can_hold_sound(tmp_path):
    limits = ["--max-audio-seconds", 10, "--max-message-mb", 1]
    with start_serve(tmp_path, *limits) as served:
        served.script(WORDS)
        with open_call(served, type="transcription", audio=MANUAL) as call:
            for _ in range(5):  # the third is past the limit
                call.send("input_audio_buffer.append", audio=b64(pcm16(samples.tone(9))))
                call.send("input_audio_buffer.commit")
                assert call.until("transcription.completed")[-1]["transcript"] == "Good day"


@pytest.mark.parametrize(("is_semantic", "ends"), [(False, [12, 24]), (True, [])])
def test_a_speaker_who_only_breathes_gets_captions_unless_whole_turns_are_wanted(is_semantic, ends):
    rules = TurnDetection(is_semantic=is_semantic).for_captions().rules
    times = np.arange(0, 30, WINDOW_SAMPLES / samples.RATE)
    speaking = times % 4 < 3.8
    found = TurnDetector(rules, 0, 600 * samples.RATE).feed(speaking.astype(float))
    stops = [each.end / samples.RATE for each in found if isinstance(each, SpeechStopped)]
    assert list(map(round, stops)) == ends
