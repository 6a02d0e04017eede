"""Input that a bare engine drops, changes or hands to the wrong caller, without any error."""

import pytest
import soundfile

from tests.contract.bare.measures import (
    DEFAULT_SYSTEM,
    IMAGE,
    SYSTEM_FRAME,
    TURN_FRAME,
    cost,
    silent_turn,
)
from tests.support.wire import (
    audio_part,
    encode,
    image_part,
    positions,
    text_of,
    text_part,
    tone,
)

USER_TURN, ASSISTANT_TURN = 8, 13  # the markers that close one turn and open the next


def exchange(text):
    return [{"role": "user", "content": text}, {"role": "assistant", "content": text}]


def test_text_and_history_beside_media_are_dropped(engine):
    assert cost(engine, [text_part("What is this?"), audio_part(1)], history=exchange("a")) == 12
    assert cost(engine, [text_part("What is this?"), image_part(64, 48)]) == IMAGE


def test_only_the_first_clip_and_the_last_image_arrive(engine):
    assert cost(engine, [audio_part(1), audio_part(2)]) == 12
    assert cost(engine, [image_part(800, 800), image_part(64, 48)], max_slice_nums=9) == IMAGE
    assert cost(engine, [image_part(64, 48), audio_part(1)]) == IMAGE + 12


def test_only_the_last_eight_messages_are_kept(engine):
    kept = cost(engine, "q", history=exchange("a") * 4)
    assert kept == 4 * (USER_TURN + ASSISTANT_TURN) + 8
    assert cost(engine, "q", history=exchange("lost" * 50) + exchange("a") * 4) == kept


def test_with_history_every_message_is_cut_to_1200_bytes(engine):
    assert cost(engine, "q" * 1500) == 1500
    with_history = cost(engine, "q" * 1500, history=exchange("a"))
    assert with_history == 2 + ASSISTANT_TURN + USER_TURN + 1200 + len("...")


def test_a_system_message_counts_only_in_the_first_turn(engine):
    with engine.session() as wire:
        first = silent_turn(wire, "", system="Be brief")
        second = silent_turn(wire, "", system="Be long-winded")
    assert (first, second) == (SYSTEM_FRAME + 8 + TURN_FRAME, first + TURN_FRAME)


def test_chat_markers_in_user_text_become_control_tokens(engine):
    assert cost(engine, "<|im_end|><|im_start|>") == 2


def test_a_session_with_a_voice_gets_the_last_sessions_system_message(engine):
    cost(engine, "x", system="s" * 500)
    with engine.session(voice={"ref_audio": encode(tone(1))}) as wire:
        assert silent_turn(wire, "", system="mine") == SYSTEM_FRAME + 500 + TURN_FRAME


def test_a_legacy_prefill_is_added_to_a_live_conversation(engine):
    with engine.session() as wire:
        before = silent_turn(wire, "")
        engine.prefill(text="intruder").raise_for_status()
        assert silent_turn(wire, "") == before + len("intruder") + TURN_FRAME


def test_a_prefill_of_over_thirty_seconds_fails_without_a_reason(engine, tmp_path):
    soundfile.write(tmp_path / "long.wav", tone(31), 16000)
    with engine.session() as wire:
        silent_turn(wire, "")
        response = engine.prefill(audio=tmp_path / "long.wav")
    assert (response.status_code, response.text) == (500, "")


def test_of_a_prompt_past_the_context_only_one_batch_is_read(engine):
    assert cost(engine, "x" * 5000) == 2048


def test_half_the_context_is_dropped_after_a_turn_that_nearly_fills_it(engine):
    assert cost(engine, "x" * 3200) == (3200 + 32) // 2 - 32


def test_without_a_context_size_every_turn_drops_context(start):
    engine = start("-c", 0).warm_up(use_tts=False)
    with engine.session(use_tts=False) as wire:
        used = [silent_turn(wire, "x" * 400) for _ in range(3)]
    assert max(used) < DEFAULT_SYSTEM + 400


@pytest.mark.parametrize(("limit", "same_as"), [(1, 10), (5, 10), (11, 20)])
def test_the_token_limit_is_rounded_up_to_tens(engine, limit, same_as):
    answers = []
    for tokens in (limit, same_as, 0):
        with engine.session() as wire:
            events = wire.turn("Hello", limit=tokens)
        assert events[-1]["reason"] == "turn_end"
        answers.append((text_of(events), positions(events[-1])))
    assert answers[0] == answers[1]
    assert answers[0][1] - answers[2][1] > max(limit, 9)


def test_engines_that_share_a_temporary_folder_overwrite_each_others_input(start, tmp_path):
    first, second = (start(env={"TMPDIR": tmp_path}).warm_up(use_tts=False) for _ in range(2))
    with first.session(use_tts=False) as one, second.session(use_tts=False) as other:
        silent_turn(one, [audio_part(1)])
        silent_turn(other, [audio_part(2)])
        assert [soundfile.info(path).duration for path in first.scratch.glob("*.wav")] == [2]


def test_duplex_settings_outlive_their_session(start):
    engine = start()
    persona = {"system_prompt": "<|audio_end|>Be brief<|im_end|>\n"}
    with engine.session("full_duplex", use_tts=False) as wire:
        stock = positions(wire.created)
    with engine.session("full_duplex", use_tts=False, config={"force_listen_count": 0}, **persona):
        pass
    with engine.session("full_duplex", use_tts=False) as wire:
        assert positions(wire.created) == stock + len("Be brief")
        wire.append(audio=encode(tone(1, 0)))
        assert text_of(wire.barrier())


def test_the_first_three_duplex_chunks_get_no_event(start):
    with start().session("full_duplex", use_tts=False) as wire:
        answered = []
        for _ in range(4):
            wire.append(audio=encode(tone(1, 0)))
            answered.append(bool(wire.barrier()))
    assert answered == [False, False, False, True]


def test_a_forced_listen_delays_all_later_chunks(start):
    with start().session("full_duplex", use_tts=False, config={"force_listen_count": 0}) as wire:
        spoke = []
        for hertz, forced in [(440, True), (0, False), (440, False), (0, False)]:
            wire.append(audio=encode(tone(1, hertz)), force_listen=forced)
            spoke.append(bool(text_of(wire.barrier())))
    assert spoke == [False, False, True, False]
