"""The files of a question: those behind a flag, and those that were given as words."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from omni_ascend.client.chat.file_kinds import is_file, kind_by_ending, medium_in
from omni_ascend.client.chat.inputs import Audio, Document, Image, Input, Video
from omni_ascend.errors import UsageError
from omni_ascend.phrases import phrase

# The names of the flags, and of the commands in a conversation.
KINDS = ("image", "audio", "video", "file")
_MOST_WORDS = 200


@dataclass(frozen=True)
class FileOptions:
    """What the flags say of every PDF and every video."""

    pages: str | None = None
    start: float | None = None
    end: float | None = None
    fps: float | None = None

    def input_for(self, kind: str, path: str) -> Input:
        if kind == "file":
            kind = medium_in(path) or kind
        if kind == "video":
            return Video(path, start=self.start or 0, end=self.end, fps=self.fps or 1)
        if kind == "file":
            return Document(path, pages=self.pages if self.pages and _may_be_pdf(path) else "")
        return Image(path) if kind == "image" else Audio(path)

    def check_used(self, inputs: Sequence[Input]) -> None:
        if self.pages and not any(isinstance(each, Document) and each.pages for each in inputs):
            raise UsageError("--pages has no effect without a PDF.", "Add --file FILE.pdf.")
        is_timed = (self.start, self.end, self.fps) != (None, None, None)
        if is_timed and not any(isinstance(each, Video) for each in inputs):
            raise UsageError(
                "--start, --end and --fps have no effect without a video.", "Add --video FILE."
            )


def kind_of_word(word: str, flag_before: str | None, flags: Collection[str]) -> str | None:
    """How to attach what `word` names, or None if it stays a word.

    `flag_before` attached the argument just before it, as in `--image *.jpg`.
    """
    by_ending = kind_by_ending(word)
    if not is_file(word):
        # A slip in the second name after a flag, which is then refused as the first would be.
        return flag_before if by_ending and not _is_sentence(word) else None
    kind = medium_in(word) or by_ending
    is_animation = flag_before == "video" and word.lower().endswith(".gif")
    if is_animation or (flag_before, kind) == ("audio", "video"):
        return flag_before
    # A text may be private, or a word such as LICENSE, so it goes only where --file asks for some.
    return kind or ("file" if "file" in flags and Path(word).suffix else None)


def unsent_files(text: str, attached: Collection[str], flag: str = "--file") -> Iterator[str]:
    """A warning for each name in a question that the model will get without its file."""
    names = {Path(path).name for path in attached if path}
    for word in dict.fromkeys(text.split()[:_MOST_WORDS]):
        word = word.strip("\"'“”‘’,;:?!，。；：？！").rstrip(".")
        if Path(word).name in names or not Path(word).suffix:
            continue
        if is_file(word):
            yield phrase(
                "The model gets only the name {word}. To send the file, use {flag} {word}.",
                word=word,
                flag=flag,
            )
        elif kind_by_ending(word) and word == text.split()[-1] and not names:
            yield phrase("There is no file {word}, so the model gets only that name.", word=word)


def _is_sentence(word: str) -> bool:
    return len(word.split()) > 1 or not word.isascii()


def _may_be_pdf(path: str) -> bool:
    return not is_file(path) or medium_in(path) == "file"
