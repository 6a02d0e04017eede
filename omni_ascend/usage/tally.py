"""What the engines did for a caller."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Tally:
    turns: int = 0
    prompt_tokens: int = 0
    completion_tokens: int = 0
    audio_in_seconds: float = 0
    audio_out_seconds: float = 0
    engine_seconds: float = 0

    @property
    def tokens(self) -> int:
        """What a daily limit counts."""
        return self.prompt_tokens + self.completion_tokens

    def __add__(self, other: "Tally") -> "Tally":
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return Tally(*(ours + theirs for ours, theirs in pairs))
