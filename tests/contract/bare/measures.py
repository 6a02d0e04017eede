"""Reading from the position counts what reached the model. One byte of text is one position."""

from tests.support.wire import positions

DEFAULT_SYSTEM = 88  # the stock system turn and the opening of the user's
SYSTEM_FRAME = 16  # the same without the stock text
SPEECH_SYSTEM = 281
TURN_FRAME = 40  # the assistant's opening, and the opening of the next user turn
IMAGE = 66
SPEECH_FLAG = "round_000/tts_wav/generation_done.flag"


def silent_turn(wire, content, **options):
    """The positions in use after a turn that generates nothing."""
    done = wire.turn(content, limit=0, **options)[-1]
    assert done["type"] == "response.done", done
    return positions(done)


def cost(engine, content, **options):
    """The positions that the first turn of a session adds to the stock prompt."""
    with engine.session() as wire:
        return silent_turn(wire, content, **options) - DEFAULT_SYSTEM - TURN_FRAME
