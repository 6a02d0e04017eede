import numpy as np

from tests.support.wire import audio_of, audio_part, encode, positions, text_of, text_part, tone


def test_done_follows_the_last_audio_and_the_next_reply_has_none_of_it(served):
    # The guide's scripts say `use_tts: false`, after which speech crashes the bare engine.
    with served.session(use_tts=False) as wire:
        events = wire.turn([text_part("?"), audio_part(1)], speech=True)
        following = wire.turn("Hello")
    speech, done = audio_of(events), events[-1]
    assert (done["text"], done["finish_reason"]) == (text_of(events), "stop")
    assert len(speech) > 24_000
    assert np.isfinite(speech).all()
    assert events[-2]["kind"] == "audio"
    assert len(audio_of(following)) == 0
    served.wait_for("ready")
    assert not list((served.home / "run/engine-0/tmp").rglob("*.wav"))


def test_each_spoken_reply_of_a_session_has_its_own_audio(served):
    with served.session() as wire:
        first, second = (wire.turn("Hello", speech=True) for _ in range(2))
    for events in (first, second):
        assert len(audio_of(events)) > 24_000
        assert {event["response_id"] for event in events} == {events[-1]["response_id"]}
    # The vocoder opens each reply with the end of the one before.
    assert not audio_of(second)[:3840].any()
    assert audio_of(second)[3840:4800].any()
    assert positions(second[-1]) > positions(first[-1])


def test_a_ping_is_answered_during_a_turn(served):
    served.script({"when": "slowly", "tokens_per_second": 10})
    with served.session() as wire:
        wire.ask("slowly", speech=True)
        assert "response.done" not in [event["type"] for event in wire.barrier()]


def test_a_reply_that_is_not_streamed_holds_all_its_audio(served):
    streamed = audio_of(served.turn("Hello", speech=True))
    (done,) = served.turn("Hello", speech=True, streaming=False)
    # The real vocoder's very first piece is a little shorter.
    assert abs(len(audio_of([done])) - len(streamed)) <= 4000


def test_the_system_prompt_and_voice_arrive_with_speech_and_do_not_stay(served):
    def first_count(system, **payload):
        with served.session(**payload) as wire:
            done = wire.turn("Hello", system=system, speech=True, limit=0)[-1]
        assert done["metrics"]["kv_cache_length"] == done["usage"]["prompt_tokens"] + 8
        return done["usage"]["prompt_tokens"]

    own_voice = first_count("s" * 101, voice={"ref_audio": encode(tone(2))})
    assert first_count("s") == own_voice - 100 - 20 + 61


def test_speech_cut_by_the_limit_ends_and_does_not_join_the_next_reply(served):
    with served.session() as wire:
        cut = wire.turn("Hello, and a long question", speech=True, limit=10)
        following = wire.turn("Hello")
    assert cut[-1]["finish_reason"] == "length"
    assert len(audio_of(cut)) > 0
    assert len(audio_of(following)) == 0


def test_leaving_mid_speech_frees_the_engine(served):
    wire = served.session()
    wire.ask("Hello", speech=True)
    while wire.receive().get("kind") != "audio":
        pass
    wire.drop()
    events = served.turn("Hello")
    assert text_of(events)
    assert len(audio_of(events)) == 0
