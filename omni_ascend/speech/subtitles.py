"""Timed text as prose, SubRip and WebVTT."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from html import escape

from omni_ascend.protocol.tokens import ZERO_WIDTH_SPACE
from omni_ascend.speech.subtitle_lines import in_lines, on_one_line

# Scripts that put no space between words, with their punctuation. Korean does.
_UNSPACED = re.compile(r"[\u3000-\u30ff\u3400-\u9fff\uff00-\uffef\U00020000-\U0003ffff]")
# What players of SubRip, which has no escapes, would take for a tag.
_SRT_TAG = re.compile(r"<(?=/?[A-Za-z])|\{(?=\\)")


@dataclass(frozen=True)
class Segment:
    """What was said between two times, in seconds, and by whom if speakers were asked for."""

    start: float
    end: float
    text: str
    speaker: str | None = None

    @property
    def label(self) -> str:
        """What goes before the text, in prose and in SubRip."""
        return f"{on_one_line(self.speaker)}: " if self.speaker else ""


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
    for number, (segment, lines) in enumerate(_lines(segments, labelled=True), 1):
        plain = _SRT_TAG.sub(rf"\g<0>{ZERO_WIDTH_SPACE}", re.sub("-{2,}>", "→", lines))
        cues.append(f"{number}\n{_span(segment, ',')}\n{plain}\n\n")
    return "".join(cues)


def to_vtt(segments: Iterable[Segment]) -> str:
    cues = ["WEBVTT\n\n"]
    for segment, lines in _lines(segments, labelled=False):
        voice = f"<v {escape(on_one_line(segment.speaker), False)}>" if segment.speaker else ""
        cues.append(f"{_span(segment, '.')}\n{voice}{escape(lines, False)}\n\n")
    return "".join(cues)


def _lines(segments: Iterable[Segment], *, labelled: bool) -> Iterator[tuple[Segment, str]]:
    for segment in segments:
        if text := on_one_line(segment.text):
            label = segment.label if labelled else ""
            # A name that leaves no room gets a line of its own.
            lines = in_lines(label + text) or [label.strip(), *(in_lines(text) or [text])]
            yield segment, "\n".join(filter(None, lines))


def _span(segment: Segment, decimal_mark: str) -> str:
    return " --> ".join(_clock(time, decimal_mark) for time in (segment.start, segment.end))


def _clock(time: float, decimal_mark: str) -> str:
    seconds, milliseconds = divmod(round(time * 1000), 1000)
    minutes, seconds = divmod(seconds, 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours:02}:{minutes:02}:{seconds:02}{decimal_mark}{milliseconds:03}"
