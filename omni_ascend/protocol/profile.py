"""What is fixed when an engine loads its models, so that only a reload can change it."""

from dataclasses import dataclass

from omni_ascend.protocol.turn import Clip, Mode, Turn


@dataclass(frozen=True)
class NamedVoice(Clip):
    """A stored voice on its server: the sample for the prompt, and the timbre that goes with it."""

    name: str
    # Changes when the voice is replaced. Empty for the server's default.
    edition: str = ""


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

    def changed_for(self, wanted: "Profile") -> "Profile":
        return Profile(wanted.mode, self.voice if wanted.voice is None else wanted.voice)


def profile_of(turn: Turn) -> Profile:
    return speaking_profile("turn_based", turn.voice) if turn.speak else Profile("turn_based")


def speaking_profile(mode: Mode, voice: Clip | None) -> Profile:
    """A sample that is not a stored voice reaches only the prompt, and leaves the timbre alone."""
    return Profile(mode, voice.edition if isinstance(voice, NamedVoice) else "")
