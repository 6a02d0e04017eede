"""What `session.start` asks for. The engine takes text only once, as the call's system prompt."""

from bisect import bisect_left
from dataclasses import dataclass

from omni_ascend.errors import RefusedError
from omni_ascend.gateway.openai.parameters import Unsupported, refuse_unsupported
from omni_ascend.gateway.openai.voices import read_voice
from omni_ascend.gateway.parsing.fields import Fields
from omni_ascend.gateway.state import Gateway
from omni_ascend.gateway.voice_sessions.audio_formats import AudioFormat, read_format
from omni_ascend.protocol.duplex import OPENING_CONFIG, Call
from omni_ascend.protocol.plan import check_system, require
from omni_ascend.support.validation import naming

_UNSUPPORTED = {
    "store": Unsupported("no call is stored", (False,)),
    "triggers": Unsupported("a call has no transcript of its input", ([],)),
}
_PCM_RATES = (16_000, 24_000)
# OpenAI's limit.
_MOST_MESSAGES = 128
_ROLES = ("developer", "system", "user", "assistant")
_TEXT_TYPES = ("input_text", "output_text", "text")
_HISTORY_HEADING = "The conversation so far:"


@dataclass(frozen=True)
class LiveOptions:
    call: Call
    format: AudioFormat
    # The fields that have no effect.
    ignored: list[str]
    # How many of the oldest messages did not fit the context.
    trimmed: int


def read_options(gateway: Gateway, session: Fields) -> LiveOptions:
    capabilities = gateway.pool.capabilities
    require(capabilities, speech=True, vision=False)
    audio = session.child("audio")
    voice = read_voice(gateway, audio.child("output"))
    refuse_unsupported(session, _UNSUPPORTED)
    session.text("model")
    format = read_format(audio.child("format"), _PCM_RATES)
    rules, history = _read_texts(session)
    with naming(session.name("instructions")):
        check_system(_system(rules, []), "full_duplex", capabilities)

    def fits(first: int) -> bool:
        try:
            check_system(_system(rules, history[first:]), "full_duplex", capabilities)
        except RefusedError:
            return False
        return True

    trimmed = bisect_left(range(len(history)), True, key=fits)
    call = Call(_system(rules, history[trimmed:]), voice, OPENING_CONFIG)
    return LiveOptions(call, format, session.unread(), trimmed)


def _read_texts(session: Fields) -> tuple[list[str], list[str]]:
    """The instructions with the developer's messages, and a line for each of the others."""
    rules, history = [session.text("instructions")], []
    for message in session.children("input", most=_MOST_MESSAGES):
        message.choice("type", ("message",), "message")
        message.accept("id", "status")
        role = message.choice("role", _ROLES, "user")
        text = "\n".join(map(_text_of, message.children("content")))
        if role in ("user", "assistant"):
            # On one line, so that a user's words cannot pass for the assistant's.
            history.append(f"{role.title()}: {' '.join(text.splitlines())}")
        else:
            rules.append(text)
    return rules, history


def _text_of(part: Fields) -> str:
    part.choice("type", _TEXT_TYPES, "text")
    return part.text("text")


def _system(rules: list[str], history: list[str]) -> str:
    told = "\n".join([_HISTORY_HEADING, *history]) if history else ""
    return "\n\n".join(text for text in [*rules, told] if text.strip())
