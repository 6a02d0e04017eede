"""The one request that every API is parsed into."""

from dataclasses import dataclass, field
from typing import Literal

INPUT_RATE = 16_000
OUTPUT_RATE = 24_000
SAMPLE_BYTES = 4
# One sample more aborts the engine: its audio encoder has positions for 30 s.
MAX_CLIP_SAMPLES = 30 * INPUT_RATE
DEFAULT_MAX_TOKENS = 512
MAX_SLICES = 9

Mode = Literal["turn_based", "full_duplex"]
Role = Literal["user", "assistant"]


@dataclass(frozen=True)
class Text:
    text: str


@dataclass(frozen=True)
class Audio:
    """At most 30 s of 16 kHz mono, as little-endian float32."""

    pcm: bytes = field(repr=False)

    @property
    def samples(self) -> int:
        return len(self.pcm) // SAMPLE_BYTES

    @property
    def seconds(self) -> float:
        return self.samples / INPUT_RATE


SILENT_SECOND = Audio(bytes(SAMPLE_BYTES * INPUT_RATE))


@dataclass(frozen=True)
class Image:
    """An upright RGB JPEG that we encoded ourselves."""

    jpeg: bytes = field(repr=False)
    width: int
    height: int


Part = Text | Audio | Image


@dataclass(frozen=True)
class Message:
    role: Role
    parts: tuple[Part, ...]


@dataclass(frozen=True)
class Turn:
    """A whole conversation up to the message that wants an answer."""

    messages: tuple[Message, ...]
    system: str = ""
    # None means as many as the context has room for.
    max_tokens: int | None = DEFAULT_MAX_TOKENS
    speak: bool = False
    voice: Audio | None = None
    # Above 0, each picture is also cut into up to this many tiles, for small print.
    max_slices: int = 0
    length_penalty: float | None = None

    @property
    def parts(self) -> list[Part]:
        return [part for message in self.messages for part in message.parts]
