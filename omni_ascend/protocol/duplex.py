"""A full-duplex conversation: how it starts, and one step of it."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from omni_ascend.protocol.prompt import AUDIO_END, END
from omni_ascend.protocol.tokens import Vocabulary
from omni_ascend.protocol.turn import Clip, Picture, Voice

# The engine keeps each of these for later sessions, so every session states them all.
DEFAULT_CONFIG: Mapping[str, float] = {
    "force_listen_count": 0,
    "length_penalty": 1.0,
    "listen_prob_scale": 1.0,
    "max_new_speak_tokens_per_chunk": 26,
    "tts_temperature": 0.8,
}
# The model only listens to this many chunks at first, so that a microphone's click cannot make it
# speak. The engine and the official Demo use the same number.
OPENING_LISTENS = 3
OPENING_CONFIG: Mapping[str, float] = {"force_listen_count": OPENING_LISTENS}


@dataclass(frozen=True)
class Call:
    system: str = ""
    voice: Voice | None = None
    config: Mapping[str, float] = field(default_factory=dict)

    @property
    def whole_config(self) -> Mapping[str, float]:
        return {**DEFAULT_CONFIG, **self.config}

    def system_prompt(self, vocabulary: Vocabulary) -> str:
        """Without these markers the engine drops the voice sample and breaks the template."""
        return AUDIO_END + vocabulary.escape(self.system) + END


@dataclass(frozen=True)
class Chunk:
    """About a second of the caller's sound, and perhaps one picture."""

    audio: Clip
    frame: Picture | None = None
    force_listen: bool = False
    max_slices: int = 0
    # Settings that change from this chunk on. The engine cannot change `length_penalty` so.
    config: Mapping[str, float] = field(default_factory=dict)
