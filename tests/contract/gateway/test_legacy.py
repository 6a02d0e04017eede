"""The legacy API, called as the deployment guide calls it and as the engine wants it."""

import json

import pytest
import soundfile

from tests.contract.gateway.reading import CLIP_MARKERS, SECOND_OF_AUDIO
from tests.support import samples

CLIP = "tools/omni/assets/test_case/audio_test_case/audio_test_case_000{}.wav"


class Caller:
    def __init__(self, served, **init):
        self.served, self.id = served, {}
        self.opened = self.call("omni_init", **{"media_type": 1, "use_tts": False} | init).json()
        if "session_id" in init:
            self.id = {"session_id": self.opened["session_id"]}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.served.post(f"/sessions/{self.opened['session_id']}/close")

    def call(self, route, **body):
        return self.served.post(f"/v1/stream/{route}", body | self.id)

    def prefill(self, cnt=1, audio="", **fields):
        return self.call("prefill", audio_path_prefix=str(audio), cnt=cnt, **fields)

    def decode(self, **fields):
        """The text, and the engine's count of positions."""
        response = self.call("decode", stream=True, **fields)
        lines = [line[6:] for line in response.content.splitlines() if line.startswith(b"data: ")]
        assert lines.pop() == b"[DONE]"
        *fragments, stop, metrics = map(json.loads, lines)
        assert stop["stop"]
        return "".join(fragment["content"] for fragment in fragments), metrics["kv_cache_length"]


def count(served, *prefills, **init):
    with Caller(served, **init) as caller:
        for prefill in prefills:
            assert caller.prefill(**prefill).json()["success"]
        return caller.decode(n_predict=0)[1]


def test_the_guides_sequence_delivers_the_audio_turn_after_turn(served):
    init = {"voice_audio": CLIP.format(0), "output_dir": "./tools/omni/output_http_test"}
    one_byte = count(served, {"text": "?"})
    with_audio = count(served, {"audio": CLIP.format(1)}, **init)
    assert with_audio == one_byte - 1 + SECOND_OF_AUDIO + CLIP_MARKERS
    with Caller(served, **init) as caller:
        for cnt in (1, 2):
            caller.prefill(cnt, CLIP.format(1))
            assert caller.decode(n_predict=128)[0]


def test_audio_sent_first_is_the_question_unless_another_follows(served):
    question = count(served, {"audio": CLIP.format(1)})
    assert count(served, {"audio": CLIP.format(1), "cnt": 0}) == question
    assert count(served, {"audio": CLIP.format(0), "cnt": 0}, {"audio": CLIP.format(1)}) == question


def test_text_beside_audio_and_the_system_prompt_arrive(served):
    alone = count(served, {"audio": CLIP.format(1)}, system_prompt="s")
    init = {"voice_clone_prompt": "<|im_start|>system\n" + "s" * 11}
    init["assistant_prompt"] = "<|im_end|>\n<|im_start|>user\n"
    assert count(served, {"audio": CLIP.format(1), "text": "why"}, **init) == alone + 10 + 4


def test_characters_split_between_fragments_do_not_abort_the_engine(served):
    served.script({"when": "split", "say": "你好，世界。今天天气很好。"})
    with Caller(served) as caller:
        caller.prefill(text="split")
        text, _ = caller.decode()
    assert text.endswith("alike." if served.kind.real else "你好，世界。今天天气很好。")


def test_speech_goes_to_files_with_a_flag(served):
    with Caller(served, use_tts=True, output_dir="out") as caller:
        caller.prefill(text="Hello")
        caller.decode()
    folder = served.home / "media/out/round_000/tts_wav"
    last = int((folder / "generation_done.flag").read_text())
    pieces = [soundfile.info(folder / f"wav_{number}.wav") for number in range(last + 1)]
    assert {(piece.samplerate, piece.subtype) for piece in pieces} == {(24_000, "PCM_16")}
    assert sum(piece.duration for piece in pieces) > 1


@pytest.mark.parametrize("way", ["absolute", "climbing", "link"])
def test_paths_stay_under_a_media_root(served, tmp_path, way):
    outside = tmp_path / "private.wav"
    outside.write_bytes(samples.audio_bytes(samples.tone()))
    link = served.home / "media" / f"{way}.wav"
    link.symlink_to(outside)
    path = {"absolute": outside, "climbing": "../" * 20 + str(outside), "link": link}[way]
    with Caller(served) as caller:
        response = caller.prefill(audio=path)
    assert (response.status_code, response.json()["error"]["code"]) == (403, "forbidden_path")
    init = {"use_tts": True, "output_dir": str(path)}
    assert served.post("/v1/stream/omni_init", init).status_code == 403


def test_a_missing_file_is_named(served):
    with Caller(served) as caller:
        response = caller.prefill(audio="nothing.wav")
        assert caller.call("decode").json()["error"]["code"] == "empty_messages"
    assert response.status_code == 400
    assert "nothing.wav" in response.json()["error"]["message"]


def test_an_idle_caller_yields_the_engine_and_keeps_its_own_conversation(served):
    alone = count(served, {"text": "a" * 100})
    with Caller(served, session_id="new") as first:
        first.prefill(text="a" * 100)
        with Caller(served, session_id="new") as second:
            second.prefill(text="b" * 300)
            assert first.decode(n_predict=0)[1] == alone
            assert second.decode(n_predict=0)[1] == alone + 200


def test_a_caller_that_looks_the_same_cannot_take_over_an_open_question(served):
    alone = count(served, {"text": "a" * 100})
    with Caller(served) as first:
        first.prefill(text="a" * 100)
        assert served.post("/v1/stream/omni_init", {"use_tts": False}).status_code == 429
        assert first.decode(n_predict=0)[1] == alone


def test_the_voice_sample_is_not_answered_in_place_of_a_refused_question(served):
    question = count(served, {"audio": CLIP.format(1)})
    with Caller(served) as caller:
        caller.prefill(0, CLIP.format(0))
        assert caller.prefill(1, "nothing.wav").status_code == 400
        error = caller.call("decode").json()["error"]
        assert (error["code"], "nothing.wav" in error["cause"]) == ("empty_messages", True)
        caller.prefill(1, CLIP.format(1))
        assert caller.decode(n_predict=0)[1] == question
