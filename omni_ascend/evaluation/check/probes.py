"""Questions with known answers. None can be answered by quoting the question's start or end."""

import io
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import PIL.Image
from PIL import ImageDraw, ImageFont

from omni_ascend.client.chat.inputs import to_parts
from omni_ascend.client.jobs.cases import Cases, UserCase
from omni_ascend.media.audio import load_audio
from omni_ascend.media.parts import audio_parts, image_part
from omni_ascend.protocol.turn import (
    INPUT_RATE,
    SAMPLE_BYTES,
    Clip,
    Message,
    Part,
    Picture,
    Text,
    Turn,
)
from omni_ascend.speech.expectations import Expectation, MatchRule
from omni_ascend.speech.prompts import Question

SPOKEN_SENTENCE = "The yellow train leaves the station before breakfast."
_WORD_TOKENS, _SENTENCE_TOKENS = 32, 96
_TABLE = (("Metal", "Stock"), ("Iron", "905"), ("Copper", "4172"), ("Silver", "368"))
_CELL_WIDTH, _CELL_HEIGHT, _MARGIN = 200, 100, 24
# A line has seven digits, each a token of its own, and at least six other tokens.
_LEDGER_LINES = 82
_LONG_CLIP_SECONDS, _FIRST_CLIP_SECONDS = 24, 1
_ROOM_NOISE = 0.001
# About a minute of speech, which the speech model can hold even at the smallest --context.
_STORY_TOKENS = 192


@dataclass(frozen=True)
class Case:
    name: str
    turn: Turn
    expected: Expectation | None = None
    # What a miss is called.
    fault_name: str = "wrong"


def question(*parts: str | Part, max_tokens: int = _WORD_TOKENS) -> Turn:
    content = tuple(Text(part) if isinstance(part, str) else part for part in parts)
    return Turn((Message("user", content),), max_tokens=max_tokens)


WARM_UP = question("Say hello.", max_tokens=10)
FREE_TEXT = question(
    "Describe how bread is made, step by step, in one long paragraph.", max_tokens=_SENTENCE_TOKENS
)
SPEECH = replace(
    question("请朗读以下内容。 Good morning, friends.", max_tokens=_SENTENCE_TOKENS),
    speak=True,
)
LONG_SPEECH = replace(
    question("Tell a story of 150 words about a lighthouse keeper.", max_tokens=_STORY_TOKENS),
    speak=True,
)


def read_cases(
    path: Path, *, need_expected: bool, warn: Callable[[str], None], match: MatchRule | None = None
) -> list[Case]:
    """A user's own. Media is read now, so that a bad file is named before any question is asked."""
    found = []

    def keep(case: UserCase) -> None:
        turn = question(*to_parts(case.inputs()), max_tokens=case.max_tokens)
        if need_expected and not case.expected:
            raise ValueError("the case has no expected answer. Add one, or compare with --against.")
        found.append(Case(case.name, replace(turn, system=case.system), case.expected))

    Cases(path, {"match": match}).check(warn, keep)
    return found


def _holds(words: str) -> Expectation:
    return Expectation((words,))


def known_answers() -> list[Case]:
    english = question("What is the capital of France? Answer with one word.")
    read = "What is the stock of copper in this table? Answer with the number only."
    return [
        Case("english", english, _holds("Paris")),
        Case("chinese", question("中国的首都是哪里？请用一个词回答。"), _holds("北京")),
        Case("recall", _recall(), _holds("Walnut"), "forgetful"),
        Case("long-prompt", _long_prompt(), _holds("lantern"), "loses long prompts"),
        Case("spoken-clip", _transcribe(spoken_clip()), _holds(SPOKEN_SENTENCE), "deaf"),
        Case("table", question(read, drawn_table()), _holds("4172"), "blind"),
    ]


def hard_listening() -> list[Case]:
    """These can fail with any settings, so `tune` has no use for them."""
    return [
        Case("two-clips", _second_clip(), _holds(SPOKEN_SENTENCE), "deaf to a second clip"),
        Case("long-clip", _transcribe(_long_clip()), _holds(SPOKEN_SENTENCE), "deaf to long clips"),
    ]


def sums(count: int) -> list[Case]:
    """Many cheap questions, for faults that spoil only some answers."""
    pairs = [(11 + 3 * index, 7 + index) for index in range(count)]
    return [
        Case(
            f"{a}+{b}",
            question(f"What is {a} + {b}? Answer with the number only."),
            _holds(str(a + b)),
        )
        for a, b in pairs
    ]


def spoken_clip() -> Clip:
    (clip,) = audio_parts(load_audio(Path(__file__).with_name("assets") / "spoken-clip.flac"))
    return clip


def drawn_table() -> Picture:
    """It fills one tile of the vision encoder, so it is not scaled down."""
    size = (2 * _CELL_WIDTH + 2 * _MARGIN, len(_TABLE) * _CELL_HEIGHT + 2 * _MARGIN)
    canvas = PIL.Image.new("RGB", size, "white")
    draw, font = ImageDraw.Draw(canvas), ImageFont.load_default(44)
    for row, cells in enumerate(_TABLE):
        for column, cell in enumerate(cells):
            left, top = _MARGIN + column * _CELL_WIDTH, _MARGIN + row * _CELL_HEIGHT
            box = (left, top, left + _CELL_WIDTH, top + _CELL_HEIGHT)
            draw.rectangle(box, "white" if row else "gainsboro", "black", width=2)
            centre = (left + _CELL_WIDTH / 2, top + _CELL_HEIGHT / 2)
            draw.text(centre, cell, "black", font, anchor="mm")
    file = io.BytesIO()
    canvas.save(file, "PNG")
    return image_part(file.getvalue())


def _transcribe(clip: Clip) -> Turn:
    return replace(Question("en").about(clip), max_tokens=_SENTENCE_TOKENS)


def _second_clip() -> Turn:
    """The audio encoder's cache fits only clips of one length, so these two differ."""
    clip = spoken_clip()
    first_words = Clip(clip.pcm[: _FIRST_CLIP_SECONDS * INPUT_RATE * SAMPLE_BYTES])
    earlier = (Message("user", (first_words,)), Message("assistant", (Text("Please go on."),)))
    last = _transcribe(clip)
    return replace(last, messages=earlier + last.messages)


def _long_clip() -> Clip:
    """The sentence comes last, so only a model that hears the clip to its end can write it."""
    sentence = spoken_clip()
    samples = _LONG_CLIP_SECONDS * INPUT_RATE - sentence.samples
    noise = np.random.default_rng(0).normal(0, _ROOM_NOISE, samples)
    return Clip(noise.astype("<f4").tobytes() + sentence.pcm)


def _recall() -> Turn:
    earlier = (
        Message("user", (Text("My cat is called Walnut. Please remember that."),)),
        Message("assistant", (Text("I will remember it."),)),
        Message("user", (Text("How many legs does a cat have?"),)),
        Message("assistant", (Text("Four."),)),
    )
    last = question("What is my cat called? Answer with the name only.")
    return replace(last, messages=earlier + last.messages)


def _long_prompt() -> Turn:
    lines = [
        f"Box {101 + index}: {1000 + index * 7919 % 9000} kg." for index in range(_LEDGER_LINES)
    ]
    lines.insert(_LEDGER_LINES // 4, "The password is lantern.")
    return question("\n".join([*lines, "What is the password above? Answer with one word."]))
