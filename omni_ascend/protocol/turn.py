"""The one request that every API is parsed into."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

from omni_ascend.protocol.tokens import TOOL_TAG

INPUT_RATE = 16_000
OUTPUT_RATE = 24_000
SAMPLE_BYTES = 4
# One sample more aborts the engine: its audio encoder has positions for 30 s.
MAX_CLIP_SAMPLES = 30 * INPUT_RATE
# The engine is sent no longer clip. In a public run on a 910C the model answered clips of up to
# 24 s, and gave only question marks from 27 s.
SAFE_CLIP_SAMPLES = 24 * INPUT_RATE
DEFAULT_MAX_TOKENS = 512
MAX_SLICES = 9
# A picture is at least one tile.
POSITIONS_PER_TILE = 66
TILE_SIDE = 448
MOST_LOGPROBS = 20
# Whole bounds are for whole numbers.
SAMPLING_RANGES: dict[str, tuple[float, float]] = {
    "temperature": (0.0, 2.0),
    "top_p": (0.0, 1.0),
    "top_k": (0, 1_000_000),
    "seed": (-(2**63), 2**63),
    "presence_penalty": (-2.0, 2.0),
    "frequency_penalty": (-2.0, 2.0),
    "repeat_penalty": (0.1, 10.0),
}

EngineKind = Literal["omni", "text"]
Mode = Literal["turn_based", "full_duplex"]
Role = Literal["user", "assistant"]


@dataclass(frozen=True)
class Text:
    """Words that stay words: control strings in them are escaped."""

    text: str


class Markup(Text):
    """Text whose tool tags are real, as we or the model wrote them. See `protocol.tools.offers`."""


@dataclass(frozen=True)
class Clip:
    """At most 30 s of 16 kHz mono, as little-endian float32."""

    pcm: bytes = field(repr=False)

    @classmethod
    def joined(cls, clips: Iterable["Clip"]) -> "Clip":
        return cls(b"".join(clip.pcm for clip in clips))

    @property
    def samples(self) -> int:
        return len(self.pcm) // SAMPLE_BYTES

    @property
    def seconds(self) -> float:
        return self.samples / INPUT_RATE

    def safe_clips(self) -> tuple["Clip", ...]:
        """All of it, in two halves if it is too long for the engine."""
        if self.samples <= SAFE_CLIP_SAMPLES:
            return (self,)
        middle = self.samples // 2 * SAMPLE_BYTES
        return Clip(self.pcm[:middle]), Clip(self.pcm[middle:])

    def as_voice(self) -> "Clip":
        """The system turn has room for one clip, so a longer voice sample loses its end."""
        return Clip(self.pcm[: SAFE_CLIP_SAMPLES * SAMPLE_BYTES])


SILENT_SECOND = Clip(bytes(SAMPLE_BYTES * INPUT_RATE))


@dataclass(frozen=True)
class NamedVoice:
    """A stored voice. A client knows only its name; its server adds the rest."""

    name: str
    # For the prompt. The timbre comes with the edition.
    sample: Clip | None = None
    # Changes when the voice is replaced. Empty for the server's default.
    edition: str = ""


Voice = Clip | NamedVoice


def sample_of(voice: Voice | None) -> Clip | None:
    return voice.sample if isinstance(voice, NamedVoice) else voice


@dataclass(frozen=True)
class Picture:
    """An upright RGB JPEG that we encoded ourselves."""

    jpeg: bytes = field(repr=False)
    width: int
    height: int
    # The model sees the whole in one tile and then, for small print, up to this many slices of it.
    max_slices: int = MAX_SLICES
    # The model was trained with a number before each still picture, but before no video frame.
    numbered: bool = True

    @property
    def slices(self) -> int:
        """The size of the grid, near the picture's area, whose shape is closest to its own."""
        near = min(math.ceil(self.width * self.height / TILE_SIDE**2), self.max_slices)
        if near <= 1:
            return 0
        shape = math.log(self.width / self.height)
        grids = [
            (abs(shape - math.log(columns * columns / count)), count)
            for count in range(max(2, near - 1), min(near + 1, self.max_slices) + 1)
            for columns in range(1, count + 1)
            if count % columns == 0
        ]
        return min(grids)[1]


Part = Text | Clip | Picture


@dataclass(frozen=True)
class Message:
    """What one side says before the other answers."""

    role: Role
    parts: tuple[Part, ...]


def reply_message(text: str) -> Message:
    """A reply as the session that wrote it holds it."""
    return Message("assistant", (Markup(text) if TOOL_TAG.search(text) else Text(text),))


@dataclass(frozen=True)
class Notice:
    """A warning about a reply that was delivered all the same."""

    reason: str
    message: str


@dataclass(frozen=True)
class Sampling:
    """What only the text engine can do for one turn. None leaves the server's own value."""

    temperature: float | None = None
    top_p: float | None = None
    top_k: int | None = None
    seed: int | None = None
    presence_penalty: float | None = None
    frequency_penalty: float | None = None
    repeat_penalty: float | None = None
    # With each token's probability, this many of the likeliest others.
    logprobs: int | None = None
    think: bool = False
    # "omni" keeps the turn off the text engine. "text" is only what happens anyway.
    engine: EngineKind | None = None
    # The client's own names for what it set, to tell it if they are ignored.
    asked_as: tuple[str, ...] = field(default=(), compare=False)

    @property
    def numbers(self) -> dict[str, float]:
        """Those that are set, by the names that OpenAI, llama.cpp and `/backend` share."""
        found = {name: getattr(self, name) for name in SAMPLING_RANGES}
        return {name: value for name, value in found.items() if value is not None}


@dataclass(frozen=True)
class Turn:
    """A whole conversation up to the message that wants an answer."""

    messages: tuple[Message, ...]
    system: str = ""
    # None means as many as the context has room for.
    max_tokens: int | None = DEFAULT_MAX_TOKENS
    speak: bool = False
    voice: Voice | None = None
    # For a client's turn: a gateway slices video frames, and an older one anything, only if asked.
    asks_for_slices: bool = False
    length_penalty: float | None = None
    # A written reply ends just before the first of these.
    stops: tuple[str, ...] = ()
    # Follows the system prompt, as `Markup`: the tools, and the form that the reply must have.
    guide: str = ""
    # What the unanswered input lost on its way here. They come back as the reply's warnings.
    notices: tuple[Notice, ...] = ()
    sampling: Sampling = field(default_factory=Sampling)
    # For a client's turn: a JSON Schema, as text, to which a gateway holds the reply.
    reply_schema: str = ""

    @property
    def parts(self) -> list[Part]:
        return [part for message in self.messages for part in message.parts]

    @property
    def pictures(self) -> list[Picture]:
        return [part for part in self.parts if isinstance(part, Picture)]

    @property
    def needs_omni_engine(self) -> bool:
        hears = any(isinstance(part, Clip) for part in self.parts)
        return hears or self.speak or self.sampling.engine == "omni"


def size_of(parts: Iterable[Part]) -> int:
    """Roughly the bytes that they hold."""
    return sum(len(_content(part)) for part in parts)


def _content(part: Part) -> bytes | str:
    if isinstance(part, Clip):
        return part.pcm
    return part.jpeg if isinstance(part, Picture) else part.text
