"""How much of a spoken reply a listener has heard. The engine gives no times for its words."""

from bisect import bisect_right
from dataclasses import dataclass
from itertools import accumulate

from omni_ascend.speech.sentences import reading_length

# 15 letters or 5 Chinese characters a second.
_USUAL_MS_PER_LETTER = 1000 / 15
# Clients round the length of what they played.
_ROUNDING_MS = 20


@dataclass(frozen=True)
class SpokenReply:
    text: str
    audio_ms: float
    # False if it was cut off: the text runs ahead of the sound, so some of it was never spoken.
    whole: bool = True
    speed: float = 1

    def heard(self, played_ms: float) -> str:
        """The whole words in the first `played_ms`, with the text spread evenly over the sound."""
        if self.whole and played_ms > 0 and played_ms >= self.audio_ms - _ROUNDING_MS:
            return self.text
        if not self.text or not self.audio_ms:
            return ""
        ends = list(accumulate(map(reading_length, self.text)))
        letters_per_ms = ends[-1] / self.audio_ms
        if not self.whole:
            letters_per_ms = min(letters_per_ms, self.speed / _USUAL_MS_PER_LETTER)
        end = bisect_right(ends, min(played_ms, self.audio_ms) * letters_per_ms)
        while 0 < end < len(self.text) and all(map(_is_in_word, self.text[end - 1 : end + 1])):
            end -= 1
        return self.text[:end].rstrip()


def _is_in_word(character: str) -> bool:
    """A Chinese character is heard on its own."""
    return character.isdigit() or (character.isalpha() and character.lower() != character.upper())
