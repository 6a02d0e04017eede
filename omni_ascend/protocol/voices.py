"""What a stored voice may be called, and the profile that an engine must load for it."""

import re
import unicodedata
from dataclasses import dataclass

from omni_ascend.errors import UsageError
from omni_ascend.phrases import phrase
from omni_ascend.protocol.turn import Mode, NamedVoice, Turn, Voice

MAX_NAME_CHARACTERS = 48
DEFAULT_NAME = "default"
OPENAI_NAMES = frozenset(
    "alloy ash ballad cedar coral echo fable marin nova onyx sage shimmer verse".split()  # noqa: SIM905
)
# With neither a dot nor a slash, a name cannot leave its folder or be taken for a sound file.
_NAME = re.compile(rf"[^\W_][\w-]{{0,{MAX_NAME_CHARACTERS - 1}}}")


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
            phrase("{text!r} cannot name a voice.", text=text[:80]),
            phrase(
                "Use up to {max_name_characters} letters, digits, - and _, and start with a "
                "letter or a digit.",
                max_name_characters=MAX_NAME_CHARACTERS,
            ),
        )
    if means_default(name):
        raise UsageError(
            phrase("The name {name} stands for the default voice.", name=name), "Choose another."
        )
    return name


@dataclass(frozen=True)
class Profile:
    mode: Mode = "turn_based"
    # A stored voice's edition, or "" for the default. In a request, None means that any will do.
    voice: str | None = None

    @property
    def voice_name(self) -> str | None:
        return self.voice.partition("/")[0] if self.voice else None

    def serves(self, wanted: "Profile") -> bool:
        return self.mode == wanted.mode and wanted.voice in (None, self.voice)

    @property
    def loaded(self) -> "Profile":
        """What an engine loads for this request. Any voice will do means the one that most want."""
        return Profile(self.mode, self.voice or "")


DEFAULT_PROFILE = Profile("turn_based", "")


def profile_of(turn: Turn) -> Profile:
    return speaking_profile("turn_based", turn.voice) if turn.speak else Profile("turn_based")


def speaking_profile(mode: Mode, voice: Voice | None) -> Profile:
    """A sample that is not a stored voice reaches only the prompt, and leaves the timbre alone."""
    return Profile(mode, voice.edition if isinstance(voice, NamedVoice) else "")
