"""Full duplex over the legacy API, in the order that the engine's evaluation client calls it."""

import json

import pytest
import soundfile

from tests.support import samples
from tests.support.environment import wait_until
from tests.support.serving import start_serve
from tests.support.wire import picture


@pytest.fixture(scope="module")
def served(engine_kind, tmp_path_factory):
    arguments = [*engine_kind.serve_arguments, "--legacy-idle", 0.05]
    with start_serve(tmp_path_factory.mktemp("legacy-calls"), *arguments) as served:
        media = served.home / "media"
        (media / "loud.wav").write_bytes(samples.audio_bytes(samples.tone(1)))
        (media / "quiet.wav").write_bytes(samples.audio_bytes(samples.silence(1)))
        (media / "voice.wav").write_bytes(samples.audio_bytes(samples.tone(2)))
        (media / "frame.jpg").write_bytes(picture(64, 48))
        yield served
        assert served.engines("last_error") == [None]


class Caller:
    def __init__(self, served, **init):
        self.served, self.id, self.count = served, "new", 0
        opened = self.call("omni_init", **{"duplex_mode": True, "use_tts": True} | init).json()
        self.id, self.output = opened["session_id"], opened.get("output_dir")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.served.post(f"/sessions/{self.id}/close")

    def call(self, route, **body):
        return self.served.post(f"/v1/stream/{route}", {"session_id": self.id, **body})

    def prefill(self, audio="", **fields):
        self.count += 1
        fields = {"audio_path_prefix": audio, "img_path_prefix": "", "cnt": self.count} | fields
        return self.call("prefill", **fields)

    def decode(self, **fields):
        """The events as one, with all of the text."""
        response = self.call("decode", stream=True, **fields)
        lines = [line[6:] for line in response.content.splitlines() if line.startswith(b"data: ")]
        assert lines[-1:] == [b"[DONE]"], response.text
        *fragments, last, metrics = map(json.loads, lines[:-1])
        return metrics | last | {"content": "".join(each["content"] for each in fragments)}

    def step(self, audio, **fields):
        assert self.prefill(audio).ok
        return self.decode(**fields)


def test_a_call_listens_at_first_then_speaks_into_files(served):
    with Caller(served, output_dir="call") as caller:
        assert caller.prefill("voice.wav", cnt=0).ok
        caller.count = 0
        opening = [caller.step("quiet.wav", length_penalty=1.1) for _ in range(3)]
        assert [(step["cnt"], step["is_listen"]) for step in opening] == [
            (number, True) for number in (1, 2, 3)
        ]
        assert caller.step("loud.wav")["is_listen"]
        spoken = caller.step("quiet.wav")
        assert spoken["content"] and spoken["end_of_turn"] and not spoken["is_listen"]
        folder = served.home / "media/call/tts_wav"
        wait_until((folder / "wav_5000.wav").exists, "speech", 120)
        assert caller.call("break").ok
        served.wait_for("ready")
    last = int((folder / "generation_done.flag").read_text())
    assert soundfile.info(folder / f"wav_{last}.wav").samplerate == 24_000


def test_settings_change_before_and_during_a_call(served):
    with Caller(served, use_tts=False) as caller:
        reply = caller.call("update_session_config", force_listen_count=0, temperature=1).json()
        assert (reply["force_listen_count"], reply["ignored"]) == (0, ["temperature"])
        assert caller.step("quiet.wav")["content"]
        reply = caller.call("update_session_config", force_listen_count=2, length_penalty=2).json()
        assert reply["ignored"] == ["length_penalty"]
        assert [caller.step("quiet.wav")["is_listen"] for _ in range(2)] == [True, True]
        assert caller.step("loud.wav")["is_listen"]
        assert caller.step("quiet.wav")["content"]


def positions_after_a_chunk(served, *prefills, **init):
    """The engine loses a `listen` now and then, and its count with it."""
    for _ in range(5):
        with Caller(served, force_listen_count=0, **init) as caller:
            for prefill in prefills or [{"audio": "loud.wav"}]:
                assert caller.prefill(**prefill).ok
            if positions := caller.decode().get("kv_cache_length"):
                return positions
    pytest.fail("no count in five calls")


def test_the_opening_chunks_reach_the_model(served):
    with Caller(served) as caller:
        fourth = [caller.step("loud.wav") for _ in range(4)][-1]
    assert fourth["kv_cache_length"] >= positions_after_a_chunk(served) + 3 * 10


def test_the_voice_the_persona_and_a_picture_arrive(served):
    voice, chunk = {"audio": "voice.wav", "cnt": 0}, {"audio": "loud.wav"}
    plain = positions_after_a_chunk(served, voice_audio="loud.wav")
    assert positions_after_a_chunk(served, voice, chunk) == plain + 10
    persona = {"voice_clone_prompt": "<|im_start|>system\n" + "s" * 50 + "\n<|audio_start|>"}
    assert positions_after_a_chunk(served, voice_audio="loud.wav", **persona) == plain + 50
    frame = {"img_path_prefix": "frame.jpg"}
    assert positions_after_a_chunk(served, chunk, frame, voice_audio="loud.wav") >= plain + 64


@pytest.mark.parametrize("fields", [{"audio": "missing.wav"}, {"audio": "loud.wav", "text": "hi"}])
def test_a_refused_chunk_is_not_answered_and_the_call_goes_on(served, fields):
    with Caller(served) as caller:
        caller.prefill("voice.wav", cnt=0)
        assert caller.prefill(**fields).status_code == 400
        assert caller.call("decode").json()["error"]["code"] == "empty_messages"
        assert caller.step("loud.wav")["is_listen"]


def test_speech_that_cannot_be_saved_is_named_and_the_call_goes_on(served):
    with Caller(served, output_dir="blocked", force_listen_count=0) as caller:
        caller.step("loud.wav")
        blocked = served.home / "media/blocked/tts_wav/wav_2000.wav"
        blocked.mkdir()

        def error(audio="loud.wav"):
            caller.prefill(audio)
            return caller.call("decode", stream=False).json().get("error")

        found = error("quiet.wav") or wait_until(error, "the error", 120)
        assert (found["code"], str(blocked) in found["cause"]) == ("speech_not_saved", True)
        blocked.rmdir()
        wait_until(lambda: not error(), "a chunk without an error")
