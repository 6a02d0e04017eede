"""Timed text as prose, SubRip and WebVTT."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from omni_ascend.protocol.tokens import ZERO_WIDTH_SPACE
from omni_ascend.speech.subtitle_lines import in_lines, on_one_line

# Scripts that put no space between words, with their punctuation. Korean does.
_UNSPACED = re.compile(r"[\u3000-\u30ff\u3400-\u9fff\uff00-\uffef\U00020000-\U0003ffff]")
# What players of SubRip, which has no escapes, would take for a tag.
_SRT_TAG = re.compile(r"<(?=/?[A-Za-z])|\{(?=\\)")


@dataclass(frozen=True)
class Segment:
    """What was said between two times, in seconds."""

    start: float
    end: float
    text: str


def join_text(segments: Iterable[Segment]) -> str:
    """With a space between segments, except in Chinese and Japanese."""
    parts: list[str] = []
    for segment in segments:
        if text := segment.text.strip():
            spaced = parts and not _UNSPACED.match(parts[-1][-1])
            parts.append(" " + text if spaced else text)
    return "".join(parts)


def to_srt(segments: Iterable[Segment]) -> str:
    cues = []
    for number, (segment, lines) in enumerate(_lines(segments), 1):
        plain = _SRT_TAG.sub(rf"\g<0>{ZERO_WIDTH_SPACE}", re.sub("-{2,}>", "→", lines))
        cues.append(f"{number}\n{_span(segment, ',')}\n{plain}\n\n")
    return "".join(cues)


def to_vtt(segments: Iterable[Segment]) -> str:
    cues = ["WEBVTT\n\n"]
    for segment, lines in _lines(segments):
        plain = lines.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
        cues.append(f"{_span(segment, '.')}\n{plain}\n\n")
    return "".join(cues)


def _lines(segments: Iterable[Segment]) -> Iterator[tuple[Segment, str]]:
    for segment in segments:
        if text := on_one_line(segment.text):
            yield segment, "\n".join(in_lines(text) or [text])


def _span(segment: Segment, decimal_mark: str) -> str:
    return " --> ".join(_clock(time, decimal_mark) for time in (segment.start, segment.end))


def _clock(time: float, decimal_mark: str) -> str:
    seconds, milliseconds = divmod(round(time * 1000), 1000)
    minutes, seconds = divmod(seconds, 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours:02}:{minutes:02}:{seconds:02}{decimal_mark}{milliseconds:03}"
