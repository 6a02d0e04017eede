"""Legacy conversations that meet a refusal, a close or a look-alike."""

import pytest

from tests.support import samples
from tests.support.serving import start_serve


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    limits = ["--max-audio-seconds", 10, "--legacy-idle", 0.2, "--max-wait", 3]
    with start_serve(tmp_path_factory.mktemp("legacy"), *limits) as served:
        (served.home / "media/4s.wav").write_bytes(samples.audio_bytes(samples.tone(4)))
        yield served


@pytest.fixture
def call(served):
    """Calls in a conversation of its own."""
    opened = served.post("/v1/stream/omni_init", {"use_tts": False, "session_id": "new"}).json()
    session = {"session_id": opened["session_id"], "stream": False}
    yield lambda route, **body: served.post(f"/v1/stream/{route}", session | body).json()
    served.post(f"/sessions/{opened['session_id']}/close")


def test_first_audio_followed_by_text_is_part_of_the_question(call):
    call("prefill", cnt=0, audio_path_prefix="4s.wav")
    call("prefill", cnt=1, text="What is said?")
    assert 'audio 4.0 s at 440 Hz, text "What is said?"' in call("decode")["content"]


def test_the_audio_limit_is_for_each_turn_and_spares_what_was_refused(call):
    for _ in range(2):
        replies = [call("prefill", cnt=1, audio_path_prefix="4s.wav") for _ in range(3)]
        assert ["success" in reply for reply in replies] == [True, True, False]
        assert call("decode")["content"].count("audio 4.0 s") == 2


def test_a_question_that_does_not_fit_does_not_sink_the_next(call):
    call("prefill", cnt=1, text="x" * 9000)
    assert call("decode")["error"]["code"] == "context_exceeded"
    call("prefill", cnt=1, text="hi")
    assert call("decode")["content"].endswith('text "hi".')


def test_a_question_survives_a_wait_that_ran_out(served, call):
    call("prefill", cnt=1, text="hi")
    with served.session():
        assert call("decode")["error"]["code"] == "queue_timeout"
    assert call("decode")["content"].endswith('text "hi".')


def test_a_look_alike_that_ignores_its_refusal_learns_nothing(served):
    def call(route, **body):
        return served.post(f"/v1/stream/{route}", {"use_tts": False, "cnt": 1, **body})

    call("omni_init")
    call("prefill", text="a secret")
    replies = [call("omni_init"), call("prefill", text="mine"), call("decode")]
    assert [reply.status_code for reply in replies] == [429, 429, 409]


def test_speech_in_a_folder_of_our_choosing_goes_with_the_conversation(served):
    opened = served.post("/v1/stream/omni_init", {"use_tts": True, "session_id": "new"}).json()
    session = {"session_id": opened["session_id"]}
    served.post("/v1/stream/prefill", session | {"cnt": 1, "text": "hi"})
    served.post("/v1/stream/decode", session)
    folder = served.home / opened["output_dir"]
    assert list(folder.rglob("*.wav"))
    served.post(f"/sessions/{opened['session_id']}/close")
    assert not folder.exists()
