"""What the simulator says: a description of its context, and of nothing else."""

import re
from dataclasses import dataclass, field, replace
from itertools import groupby

from omni_ascend.simulator.model import prompts, vocabulary
from omni_ascend.simulator.model.audio import HeardClip
from omni_ascend.simulator.model.context import Cell, Embedding
from omni_ascend.simulator.model.images import SeenPicture

PREFIX = "[simulated] "
_QUOTE_BYTES, _QUOTE_HEAD, _QUOTE_TAIL = 80, 44, 28
_MOST_PARTS = 8
_REPEATS = re.compile(r"(.{1,16}?)\1{3,}")
_TOOL_TAG = re.compile(r"<(/?tool_(?:call|response))>")
_START, _END = vocabulary.START.encode(), vocabulary.END.encode()
_FRAMING = re.compile(rb"<(\|audio_(start|end)\||/?(image|slice))>")
_NUMBER = re.compile(rb"<image_id>\d+</image_id>$")


@dataclass
class SeenImage:
    picture: SeenPicture
    slices: int = 0


@dataclass
class Control:
    name: str


SeenPart = str | HeardClip | SeenImage | Control


@dataclass
class SeenTurn:
    role: str
    parts: list[SeenPart] = field(default_factory=list)


@dataclass(frozen=True)
class Description:
    heard: str  # the last user turn, with nothing shortened
    reply: str
    longest_clip_seconds: float  # of the last user turn


def describe_turn(cells: list[Cell], default_voice: HeardClip | None) -> Description:
    turns = _turns(cells)
    asked = [turn for turn in turns if turn.role == "user"]
    return _describe(asked[-1].parts if asked else [], turns, len(asked) - 1, default_voice)


def describe_duplex(cells: list[Cell], default_voice: HeardClip | None) -> Description:
    """Describe the chunks since the model last spoke: their sound as one, and the last frame."""
    spoke = [index for index, cell in enumerate(cells) if cell == b"<|speak|>"]
    first = cells.index(b"<unit>") if b"<unit>" in cells else len(cells)
    parts = _parts(cells[spoke[-1] if spoke else first :])
    clips = [part for part in parts if isinstance(part, HeardClip)]
    clips = [clip for clip in clips if clip.hertz is not None] or clips
    frames = [part for part in parts if isinstance(part, SeenImage)]
    summary: list[SeenPart] = [*frames[-1:]]
    summary += [replace(clip, samples=sum(each.samples for each in clips)) for clip in clips[-1:]]
    return _describe(summary, _turns(cells[:first]), len(spoke), default_voice)


def _describe(
    parts: list[SeenPart], turns: list[SeenTurn], earlier: int, default_voice: HeardClip | None
) -> Description:
    brief = [_name(part, brief=True) for part in parts]
    if len(brief) > _MOST_PARTS:
        brief[4:-2] = [f"{len(brief) - 6} more parts"]
    sentences = [f"I received {', '.join(brief) or 'nothing'}"]
    setting = [part for turn in turns if turn.role == "system" for part in turn.parts]
    chosen = [part for part in setting if isinstance(part, str) and part not in prompts.STOCK_TEXTS]
    if chosen:
        sentences.append(f'System prompt "{_shorten(" ".join(chosen))}"')
    voices = [part for part in setting if isinstance(part, HeardClip) and part != default_voice]
    sentences += [f"Voice {_name(voice, brief=True)}" for voice in voices]
    if earlier > 0:
        sentences.append(f"{earlier} earlier turn{'s' if earlier > 1 else ''}")
    heard = ", ".join(_name(part, brief=False) for part in parts) or "nothing"
    longest = max((part.seconds for part in parts if isinstance(part, HeardClip)), default=0)
    return Description(heard, ". ".join(sentences) + ".", longest)


def _name(part: SeenPart, *, brief: bool) -> str:
    match part:
        case HeardClip(hertz=None):
            return f"audio {part.seconds:.1f} s of silence"
        case HeardClip():
            return f"audio {part.seconds:.1f} s at {part.hertz} Hz"
        case SeenImage(picture, slices):
            name = f"image {picture.width}x{picture.height}"
            return f"{name} in {slices} slices" if slices else name
        case Control(name):
            return f"control {name}"
        case _:
            return f'text "{_shorten(part) if brief else part}"'


def _shorten(text: str) -> str:
    """One short line without long repeats, so that an echo never looks like a broken model.

    Nor like a call: the brackets of tool tags become square.
    """
    data = _TOOL_TAG.sub(r"[\1]", " ".join(text.split())).encode()
    if len(data) > _QUOTE_BYTES:
        data = data[:_QUOTE_HEAD] + b" ... " + data[-_QUOTE_TAIL:]
    return _REPEATS.sub(
        lambda run: run[0] if len(run[0]) < 12 else run[1] * 2 + "…", data.decode(errors="ignore")
    )


def _turns(cells: list[Cell]) -> list[SeenTurn]:
    """Read the cells as ChatML. What lies outside any turn counts as the user's."""
    pieces: list[list[Cell]] = [[]]
    for cell in cells:
        if cell == _END:
            pieces.append([])
        elif cell == _START:
            pieces.append([cell])
        else:
            pieces[-1].append(cell)
    turns = []
    for piece in pieces:
        if piece[:1] == [_START]:
            header = piece.index(b"\n") if b"\n" in piece else len(piece)
            role = b"".join(cell for cell in piece[1:header] if isinstance(cell, bytes))
            turns.append(SeenTurn(role.decode(errors="replace"), _parts(piece[header:])))
        elif parts := _parts(piece):
            turns.append(SeenTurn("user", parts))
    return turns


def _parts(cells: list[Cell]) -> list[SeenPart]:
    parts: list[SeenPart] = []
    for marked, run in groupby(cells, _marked):
        if isinstance(marked, Embedding):
            source = marked.source
            if marked.is_slice and parts and isinstance(parts[-1], SeenImage):
                parts[-1].slices += 1
            else:
                parts.append(source if isinstance(source, HeardClip) else SeenImage(source))
        elif marked is None:
            text = b"".join(cell for cell in run if isinstance(cell, bytes))
            parts += filter(None, [_NUMBER.sub(b"", text).decode(errors="replace").strip()])
        elif not _FRAMING.fullmatch(marked):
            parts.append(Control(marked.decode().strip("<|>")))
    return parts


def _marked(cell: Cell) -> Cell | None:
    return cell if isinstance(cell, Embedding) or cell in vocabulary.SPECIAL else None
