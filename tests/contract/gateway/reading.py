"""Evidence that works on both kinds of engine: how many positions it read."""

from tests.support.wire import positions

# `<|im_end|>`, `<|im_start|>` and "\nuser\n", with which the engine ends every turn.
CLOSING = 8
# The empty think block before an earlier reply, and the model's own end token after it.
REPLY_FRAME = 20
SECOND_OF_AUDIO = 10
CLIP_MARKERS = 2
PICTURE = 66


def prompt_length(served, content, **options):
    """The engine's own count for a prompt, checked against what the gateway reports."""
    done = served.turn(content, limit=0, **options)[-1]
    assert done["type"] == "response.done", done
    assert positions(done) - CLOSING == done["usage"]["prompt_tokens"]
    return positions(done) - CLOSING
