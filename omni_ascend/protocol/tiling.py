"""Give pictures fewer tiles, and keep the engine from slicing those that are to have one."""

import io
from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import dropwhile

from omni_ascend.protocol.prompt import PromptPiece
from omni_ascend.protocol.turn import TILE_SIDE, Message, Part, Picture, Turn


def with_most_slices(parts: Iterable[Part], most: int, *, numbered: bool = True) -> list[Part]:
    """The same parts, in which no picture has more slices. It never gives one a number."""

    def limit(picture: Picture) -> Picture:
        if picture.slices > most:
            picture = replace(picture, max_slices=most)
        return picture if numbered else replace(picture, numbered=False)

    return [limit(part) if isinstance(part, Picture) else part for part in parts]


def limited(
    messages: Iterable[Message], most: int, *, numbered: bool = True
) -> tuple[Message, ...]:
    return tuple(
        replace(each, parts=tuple(with_most_slices(each.parts, most, numbered=numbered)))
        for each in messages
    )


def leanest(turn: Turn) -> Turn:
    """With its pictures at their cheapest. Only what does not fit even so is refused."""
    if not turn.pictures:
        return turn
    return replace(turn, messages=limited(turn.messages, 0, numbered=False))


def sender_for(turn: Turn) -> Callable[[PromptPiece], PromptPiece]:
    """Each piece as the omni engine must get it. Once it has sliced, it slices all that it can."""
    later = dropwhile(lambda picture: not picture.slices, turn.pictures)
    at_risk = {picture for picture in later if not picture.slices}
    return lambda piece: (
        within_one_tile(piece) if isinstance(piece, Picture) and piece in at_risk else piece
    )


def within_one_tile(picture: Picture) -> Picture:
    """So small that no engine slices it."""
    if max(picture.width, picture.height) <= TILE_SIDE:
        return picture
    import PIL.Image

    jpeg = io.BytesIO()
    with PIL.Image.open(io.BytesIO(picture.jpeg)) as image:
        image.thumbnail((TILE_SIDE, TILE_SIDE), reducing_gap=1.5)
        image.save(jpeg, "JPEG", quality=92, subsampling=0)
        return replace(picture, jpeg=jpeg.getvalue(), width=image.width, height=image.height)
