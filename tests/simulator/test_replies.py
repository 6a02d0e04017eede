import numpy as np
import pytest

from omni_ascend.simulator.model.vocabulary import reply_tokens
from tests.support.engines import start_bare_engine
from tests.support.wire import audio_part, encode, image_part, picture, text_of, tone


@pytest.fixture(scope="module")
def engine(simulator, tmp_path_factory):
    with start_bare_engine(simulator, tmp_path_factory.mktemp("engine")) as started:
        yield started.warm_up()


def reply(engine, content, **options):
    with engine.session() as wire:
        return wire.turn(content, **options)[-1]["text"]


@pytest.mark.parametrize(
    ("content", "heard"),
    [
        ("", "nothing"),
        ("你好,\n\nfriend", 'text "你好, friend"'),
        ("?" * 500, 'text "??… ... ??…"'),
        ("a<unit>b", 'text "a", control unit, text "b"'),
        ([audio_part(2.5, 313)], "audio 2.5 s at 313 Hz"),
        ([image_part(64, 48), audio_part(1, 0)], "image 64x48, audio 1.0 s of silence"),
    ],
)
def test_a_reply_says_that_it_is_simulated_and_what_arrived(engine, content, heard):
    assert reply(engine, content) == f"[simulated] I received {heard}."


def test_long_text_keeps_its_beginning_and_end_in_under_a_hundred_tokens(engine):
    text = reply(engine, " ".join(map(str, range(500))))
    assert text.startswith('[simulated] I received text "0 1 2 3')
    assert text.endswith('498 499".')
    assert len(reply_tokens(text)) < 100


def test_the_system_prompt_and_earlier_turns_follow_the_parts(engine):
    history = [{"role": role, "content": "old"} for role in ("user", "assistant")] * 2
    assert reply(engine, "new", system="Be brief", history=history) == (
        '[simulated] I received text "new". System prompt "Be brief". 2 earlier turns.'
    )


def test_a_chosen_voice_is_named(engine):
    reply(engine, "x", system="<|audio_start|>", limit=0)
    closing = "<|audio_end|><|im_end|>\n<|im_start|>user\n"
    with engine.session(system_prompt=closing, voice={"ref_audio": encode(tone(3, 220))}) as wire:
        assert wire.turn("hi")[-1]["text"].endswith('"hi". Voice audio 3.0 s at 220 Hz.')


def test_deltas_hold_ten_tokens(engine):
    with engine.session() as wire:
        *deltas, last, done = wire.turn("a question of some length", system="and an instruction")
    assert {len(reply_tokens(delta["text"])) for delta in deltas} == {10}
    assert text_of([*deltas, last]) == done["text"]


def test_the_journal_holds_the_exact_prompt(engine):
    reply(engine, [image_part(449, 100), audio_part(1)], system="S", max_slice_nums=1, limit=0)
    entry = engine.decodes()[-1]
    assert entry["pid"] == engine.process.pid
    assert entry["prompt"] == (
        "<|im_start|>system\nS<|im_end|>\n<|im_start|>user\n<image>[image]</image>"
        "<slice>[slice]</slice>\n<|audio_start|>[audio]<|audio_end|><|im_end|>\n"
        "<|im_start|>assistant\n<think>\n\n</think>\n\n"
    )
    assert [part for part in entry["context"] if part["kind"] != "text"] == [
        {"kind": "image", "width": 449, "height": 100, "positions": 64},
        {"kind": "slice", "width": 449, "height": 100, "positions": 64},
        {"kind": "audio", "seconds": 1, "hertz": 440, "positions": 10},
    ]
    assert sum(part["positions"] for part in entry["context"]) == entry["positions"]


def test_the_first_turn_of_a_process_loses_its_input(start):
    engine = start()
    assert [reply(engine, "hi") for _ in range(2)] == [
        "[simulated] I received nothing.",
        '[simulated] I received text "hi".',
    ]


def test_the_guides_legacy_calls_lose_the_audio(start):
    engine = start()
    engine.post("/v1/stream/omni_init", {"media_type": 1, "use_tts": False})
    engine.prefill(audio="tools/omni/assets/test_case/audio_test_case/audio_test_case_0001.wav")
    assert "I received nothing" in engine.post("/v1/stream/decode").text


def test_an_echo_of_chinese_does_not_abort_the_legacy_stream(start):
    engine = start()
    engine.post("/v1/stream/omni_init", {"media_type": 1, "use_tts": False})
    engine.prefill(cnt=0)
    engine.prefill(text="用一句话介绍你自己")
    stream = engine.post("/v1/stream/decode").content.decode()
    assert stream.endswith("data: [DONE]\n\n")
    assert all(character in stream for character in "用一句话介绍你自己")


def test_duplex_listens_until_a_chunk_ends_quiet(start):
    fading = np.concatenate([tone(0.5), tone(0.5, 0)])
    with start().session("full_duplex", config={"force_listen_count": 0}) as wire:
        wire.append(audio=encode(fading[::-1]), video_frames=[encode(picture(64, 48))])
        assert [event["kind"] for event in wire.barrier()] == ["listen"]
        wire.append(audio=encode(fading))
        done = wire.until("response.done")[-1]
    assert done["text"] == "[simulated] I received image 64x48, audio 2.0 s at 440 Hz."
