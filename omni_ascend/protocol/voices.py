"""A stored voice in a turn or a call, and what it may be called."""

import re
import unicodedata
from dataclasses import dataclass, replace

from omni_ascend.errors import UsageError
from omni_ascend.protocol.turn import Clip, Turn

MAX_NAME_CHARACTERS = 48
DEFAULT_NAME = "default"
OPENAI_NAMES = frozenset(
    "alloy ash ballad cedar coral echo fable marin nova onyx sage shimmer verse".split()  # noqa: SIM905
)
# With neither a dot nor a slash, a name cannot leave its folder or be taken for a sound file.
_NAME = re.compile(rf"[^\W_][\w-]{{0,{MAX_NAME_CHARACTERS - 1}}}")


@dataclass(frozen=True)
class VoiceName(Clip):
    """A stored voice in a client. It takes a sample's place, but the server has the samples."""

    name: str

    @classmethod
    def of(cls, name: str) -> "VoiceName":
        return cls(b"", name)


def with_default_voice(turn: Turn, default: Clip | None) -> Turn:
    return replace(turn, voice=default) if turn.speak and not turn.voice else turn


def as_name(text: str) -> str | None:
    """The one spelling of a name, whatever its case or width. None if no voice can have it."""
    if len(text) > 4 * MAX_NAME_CHARACTERS:
        return None
    name = unicodedata.normalize("NFKC", text).strip().lower()
    return name if _NAME.fullmatch(name) else None


def means_default(text: str) -> bool:
    return not text.strip() or as_name(text) in (DEFAULT_NAME, *OPENAI_NAMES)


def new_name(text: str) -> str:
    if not (name := as_name(text)):
        raise UsageError(
            f"{text[:80]!r} cannot name a voice.",
            f"Use up to {MAX_NAME_CHARACTERS} letters, digits, - and _, "
            "and start with a letter or a digit.",
        )
    if means_default(name):
        raise UsageError(f"The name {name} stands for the default voice.", "Choose another.")
    return name
