"""What is fixed when an engine loads its models, so that only a reload can change it."""

from dataclasses import dataclass

from omni_ascend.protocol.turn import Mode, Turn


@dataclass(frozen=True)
class Profile:
    mode: Mode = "turn_based"
    # A stored voice's name, or "" for the stock one. In a request, None means that any will do.
    voice: str | None = None

    def serves(self, wanted: "Profile") -> bool:
        return self.mode == wanted.mode and wanted.voice in (None, self.voice)

    def changed_for(self, wanted: "Profile") -> "Profile":
        return Profile(wanted.mode, self.voice if wanted.voice is None else wanted.voice)


def profile_of(turn: Turn) -> Profile:
    return Profile("turn_based", "" if turn.speak else None)
