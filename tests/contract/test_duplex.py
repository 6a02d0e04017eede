"""Full duplex through the gateway. It restarts the engine, so it has a server of its own."""

import numpy as np
import pytest

from tests.support.live import is_audible, live_call
from tests.support.realtime import pcm16
from tests.support.serving import refusal, start_serve
from tests.support.wire import audio_of, encode, picture, positions, text_of, tone

LOUD, QUIET = encode(tone(1)), encode(tone(1, 0))


@pytest.fixture(scope="module")
def served(engine_kind, tmp_path_factory):
    with start_serve(tmp_path_factory.mktemp("duplex"), *engine_kind.serve_arguments) as served:
        served.real = engine_kind.real
        yield served


def step(wire, audio, **fields):
    """The events up to the one that answers this chunk."""
    wire.append(audio=audio, **fields)
    events = [wire.receive()]
    while events[-1].get("kind") in ("audio", "text"):
        events.append(wire.receive())
    return events


def test_a_change_of_mode_restarts_the_engine_once(served):
    served.turn("Hello")
    before = served.engines("pid")
    served.session("full_duplex").close()
    during = served.engines("pid")
    served.session("full_duplex").close()
    assert before != during == served.engines("pid")
    assert text_of(served.turn("Hello"))
    assert (served.engines("mode"), served.engines("last_error")) == (["turn_based"], [None])


def test_every_chunk_is_answered_and_speech_follows(served):
    with served.session("full_duplex", config={"force_listen_count": 2}) as wire:
        for number in range(1, 7):
            (event,) = step(wire, LOUD, video_frames=[encode(picture(64, 48))] * (number == 4))
            assert (event["kind"], event["response_id"][-2:]) == ("listen", f"_{number}")
        events = step(wire, QUIET)
        while not len(audio_of(events)):
            events.append(wire.receive())
    assert text_of(events)


def test_tiles_end_when_a_chunk_stops_asking_for_them(served):
    frames = [encode(picture(1280, 720))]
    with served.session("full_duplex", config={"force_listen_count": 0}) as wire:
        wishes = [{}, {"max_slice_nums": 1}, {"max_slice_nums": 2}, {}, {"max_slice_nums": 1}]
        ends = [positions(step(wire, LOUD, video_frames=frames, **wish)[-1]) for wish in wishes]
    one_tile, sliced, *after = np.diff(ends)
    assert (sliced, after) == (one_tile + 2 * 66 + 1, [one_tile, one_tile])


def test_a_forced_listen_does_not_delay_later_replies(served):
    with served.session("full_duplex") as wire:
        for _ in range(2):
            assert step(wire, LOUD, force_listen=True)[-1]["kind"] == "listen"
        assert step(wire, QUIET, force_listen=True)[-1]["kind"] == "listen"
        assert step(wire, LOUD)[-1]["kind"] == "listen"
        assert text_of(step(wire, QUIET))


def test_a_long_chunk_is_heard_whole_and_answered_once(served):
    with served.session("full_duplex") as wire:
        before = positions(step(wire, LOUD)[-1])
        (event,) = step(wire, encode(tone(28)))
        assert (event["kind"], event["response_id"][-2:]) == ("listen", "_2")
        assert positions(event) - before > 270
        assert step(wire, LOUD)[-1]["response_id"].endswith("_3")


def test_a_call_that_ends_in_mid_speech_leaves_no_speech_for_the_next(served):
    with served.session("full_duplex") as wire:
        assert text_of(step(wire, QUIET))
    with served.session("full_duplex") as wire:
        # Enough chunks for the vocoder to have sent what the first of them would have caused.
        events = [event for _ in range(300 if served.real else 3) for event in step(wire, LOUD)]
    assert {event["kind"] for event in events} == {"listen"}


def test_a_persona_and_settings_do_not_outlive_their_session(served):
    with served.session("full_duplex") as wire:
        clean = positions(wire.created)
    secret = {"system_prompt": "s" * 100, "config": {"force_listen_count": 50}}
    with served.session("full_duplex", **secret) as wire:
        assert positions(wire.created) == clean + 100
    with served.session("full_duplex") as wire:
        assert positions(wire.created) == clean
        assert text_of(step(wire, QUIET))


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"audio": encode(tone(31))}, "audio_too_long"),
        ({"audio": "@@"}, "invalid_base64"),
        ({"force_listen": True}, "missing_audio"),
        ({"audio": LOUD, "video_frames": ["AAAA"] * 5}, "invalid_input"),
        ({"messages": []}, "mode_mismatch"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_chunks_are_refused_without_a_restart(served, fields, reason):
    with served.session("full_duplex") as wire:
        before = served.engines("pid")
        wire.append(**fields)
        assert refusal(wire.receive())[0] == reason
    with served.session("full_duplex") as wire:
        assert step(wire, LOUD)[-1]["kind"] == "listen"
    assert served.engines("pid") == before


def test_a_call_without_speech_gets_only_text(served):
    with served.session("full_duplex", use_tts=False) as wire:
        events = step(wire, QUIET)
        # Enough chunks for the vocoder to have finished.
        events += [event for _ in range(300 if served.real else 3) for event in step(wire, LOUD)]
    assert text_of(events) and not len(audio_of(events))


def test_a_live_call_is_heard_answered_and_leaves_the_engine_sound(served):
    with live_call(served, audio={}, instructions="Be brief.") as call:
        before = served.engines("pid")
        assert call.error("session.commentary.append", content="Hi")["param"] == "type"
        call.append(pcm16(np.concatenate([tone(3), tone(1.1, 0)])))
        call.until("session.output_transcript.delta")
        call.until(is_audible)
        assert call.close()["usage"]["seconds"] >= 4
    with served.session("full_duplex") as wire:
        assert step(wire, LOUD)[-1]["kind"] == "listen"
    assert served.engines("pid") == before
