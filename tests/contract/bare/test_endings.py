"""When a turn, its speech and its session really end on a bare engine."""

from concurrent.futures import ThreadPoolExecutor

import soundfile

from tests.contract.bare.measures import SPEECH_FLAG
from tests.support.environment import wait_until
from tests.support.wire import CLOSE, EOF, PONG, Wire, audio_of, audio_part, text_of


def test_speech_ends_with_a_flag_file_and_leaves_its_files_behind(engine):
    with engine.session() as wire:
        events = wire.turn([audio_part(1)], speech=True)
        assert events[-1]["metrics"]["cost_tts_ms"] >= 2800
        folder = engine.scratch / wire.session_id
        flag = folder / SPEECH_FLAG
        last = int(wait_until(lambda: flag.exists() and flag.read_text(), "the flag", 200))
        events += wire.barrier()
        assert len(list(engine.scratch.glob("audio_*.wav"))) == 1
    assert not list(engine.scratch.glob("audio_*.wav"))
    pieces = [soundfile.info(flag.with_name(f"wav_{n}.wav")) for n in range(last + 1)]
    assert {(piece.samplerate, piece.subtype) for piece in pieces} == {(24000, "PCM_16")}
    assert sum(piece.frames for piece in pieces) == len(audio_of(events))
    debug = folder / "round_000/llm_debug/chunk_0/llm_text.txt"
    assert events[0]["text"] in debug.read_text()


def test_speech_cut_by_the_token_limit_gets_no_flag(engine):
    with engine.session() as wire:
        events = wire.turn("Hello", speech=True, limit=10)
        while not len(audio_of(events)):
            events.append(wire.receive())
    assert (engine.scratch / wire.session_id / SPEECH_FLAG).parent.exists()
    assert not (engine.scratch / wire.session_id / SPEECH_FLAG).exists()


def test_a_ping_is_answered_only_after_the_turn(start):
    with start(reply="endless").warm_up(use_tts=False).session(use_tts=False) as wire:
        wire.ask("Hello", limit=100)
        first = wire.receive()
        wire.socket.ping()
        events = [first, *wire.until(PONG)]
    assert [event["type"] for event in events[-2:]] == ["response.done", PONG]
    assert text_of(events) == events[-2]["text"]


def test_a_caller_who_leaves_keeps_the_engine_until_the_answer_ends(start):
    engine = start(reply="endless").warm_up(use_tts=False)
    gone = engine.session(use_tts=False)
    gone.ask("Hello", limit=10**6)
    assert gone.receive()["kind"] == "text"
    gone.send_close()
    gone.drop()
    with Wire(engine.url) as wire:
        assert wire.init(use_tts=False) == {"type": CLOSE, "code": 1000, "reason": ""}


def test_after_a_close_request_the_end_of_the_connection_shows_a_clean_engine(start):
    engine = start(reply="endless").warm_up()
    with engine.session() as wire, ThreadPoolExecutor() as pool:
        wire.ask("Hello", limit=10**6)
        opening = wire.receive()["text"]
        closing = pool.submit(engine.post, f"/sessions/{wire.session_id}/close")
        assert wire.until("session.closed")[-1]["reason"] == "client_closed"
        # Text that was being sent may still slip in before the close frame.
        rest = [event["type"] for event in wire.until(EOF) if event.get("kind") != "text"]
        assert rest == [CLOSE, EOF]
        assert closing.result().json()["closed"]
    with engine.session() as wire:
        assert wire.turn("Hello", limit=10)[-1]["text"] == opening
