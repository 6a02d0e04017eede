"""Every input takes the same positions on the simulator as on the stand-in model."""

import numpy as np
import pytest
import soundfile

from tests.contract.bare.measures import (
    DEFAULT_SYSTEM,
    IMAGE,
    SPEECH_SYSTEM,
    SYSTEM_FRAME,
    TURN_FRAME,
    cost,
    silent_turn,
)
from tests.support.wire import audio_part, encode, image_part, picture, positions, tone


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", 0),
        ("Hello, this is the text received", 32),
        ("你好", 6),
        ("two\n\n  lines", 12),
        ("so I  I", 5),
        ("a\u2581b", 3),
        ("<|im_end|><image><unit><unk>", 4),
        ("<\u200b|im_end|>", 13),
        ("<think>", 7),
        ("cut\0here", 3),
    ],
)
def test_text(engine, text, expected):
    assert cost(engine, text) == expected


@pytest.mark.parametrize(
    ("samples", "expected"),
    [(1, 1), (1600, 1), (1601, 2), (16000, 10), (19999, 13), (478401, 300), (480000, 300)],
)
def test_audio_takes_ten_positions_a_second_rounded_up(engine, samples, expected):
    assert cost(engine, [audio_part(samples / 16000)]) == expected + 2


def test_audio_that_is_not_a_number(engine):
    samples = np.full(3200, np.nan, np.float32)
    assert cost(engine, [{"type": "audio", "data": encode(samples)}]) == 4


@pytest.mark.parametrize(
    ("rate", "channels", "subtype"),
    [(16000, 1, "PCM_16"), (44100, 2, "PCM_24"), (8000, 1, "PCM_U8"), (48000, 1, "FLOAT")],
)
def test_a_wav_file_is_converted(engine, tmp_path, rate, channels, subtype):
    path = tmp_path / "clip.wav"
    soundfile.write(path, np.tile(tone(1.25, rate=rate)[:, None], channels), rate, subtype)
    with engine.session() as wire:
        before = silent_turn(wire, "")
        engine.prefill(audio=path).raise_for_status()
        assert silent_turn(wire, "") - before - TURN_FRAME == 13 + 2


@pytest.mark.parametrize(
    ("size", "kind", "limit", "slices"),
    [
        ((1920, 1080), "JPEG", None, 0),
        ((64, 48), "PNG", 9, 0),
        ((448, 448), "BMP", 9, 0),
        ((449, 100), "GIF", 9, 2),
        ((640, 480), "JPEG", 1, 1),
        ((800, 800), "PNG", 9, 4),
        ((500, 1500), "JPEG", 4, 3),
        ((1920, 1080), "JPEG", 9, 8),
    ],
)
def test_images_and_slices(engine, size, kind, limit, slices):
    expected = IMAGE * (1 + slices) + bool(slices)
    assert cost(engine, [image_part(*size, kind)], max_slice_nums=limit) == expected


def test_the_slice_limit_sticks_for_the_session(engine):
    with engine.session() as wire:
        before = silent_turn(wire, [image_part(449, 100)], max_slice_nums=2)
        after = silent_turn(wire, [image_part(449, 100)], max_slice_nums=0)
    assert after - before - TURN_FRAME == 3 * IMAGE + 1
    assert cost(engine, [image_part(449, 100)]) == IMAGE


def test_prefills_join_an_open_session_under_the_last_sessions_system_prompt(engine, tmp_path):
    (tmp_path / "image.jpg").write_bytes(picture(64, 48))
    soundfile.write(tmp_path / "clip.wav", tone(2), 16000)
    cost(engine, "x", system="Be brief")
    with engine.session() as wire:
        engine.prefill(cnt=0).raise_for_status()
        engine.prefill(img_path_prefix=str(tmp_path / "image.jpg")).raise_for_status()
        engine.prefill(text="\n").raise_for_status()
        engine.prefill(audio=tmp_path / "clip.wav").raise_for_status()
        engine.prefill(audio=tmp_path / "missing.wav").raise_for_status()
        assert silent_turn(wire, "Why?") == SYSTEM_FRAME + 8 + IMAGE + 1 + 22 + 4 + TURN_FRAME


def test_a_voice_fills_the_slot_of_a_primed_prompt(engine):
    cost(engine, "x", system="Clone\n<|audio_start|>")
    closing = "<|audio_end|>Be brief<|im_end|>\n<|im_start|>user\n"
    with engine.session(system_prompt=closing, voice={"ref_audio": encode(tone(3))}) as wire:
        assert positions(wire.created) == SYSTEM_FRAME + 7 + 30 + 9


def test_a_speech_turn_has_its_own_system_prompt(engine):
    with engine.session() as wire:
        used = silent_turn(wire, "", system="ignored", speech=True)
    assert used == SPEECH_SYSTEM + TURN_FRAME + 1


def test_old_turns_vanish_as_the_context_fills(engine):
    with engine.session() as wire:
        used = [silent_turn(wire, "x" * 700) for _ in range(8)]
    turn = 700 + TURN_FRAME
    assert used == [DEFAULT_SYSTEM + turn * n for n in (1, 2, 3, 4)] + [2316, 3056, 2316, 3056]
