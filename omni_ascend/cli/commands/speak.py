import os
import sys
from contextlib import ExitStack, closing
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from omni_ascend.cli.options import output_device_option, server_options, typed_text, voice_option
from omni_ascend.cli.output import clock, note, print_json, warn
from omni_ascend.errors import MediaError, UsageError
from omni_ascend.phrases import phrase
from omni_ascend.reasons import Reason

if TYPE_CHECKING:
    from omni_ascend.speech.reading import Passage

_TEXT_EXTENSIONS = (".txt", ".md")
# Speech is made this far ahead of the loudspeaker, and no further.
_AHEAD_SECONDS = 60
_DIFFERENCES_SHOWN = 5


@click.command("speak")
@click.argument("text", required=False)
@click.option("-f", "--file", metavar="FILE", help="Read this text file; - is stdin.")
@click.option(
    "-o", "--output", metavar="FILE", type=Path, help="Save as .wav, .flac, .mp3 or .ogg."
)
@click.option("--play", is_flag=True, help="Play it as it arrives. [default without --output]")
@voice_option
@click.option(
    "--style", default="", callback=typed_text, help='How to read it, such as "slowly and calmly".'
)
@output_device_option
@click.option("--json", "as_json", is_flag=True, help="Print what was said, and how it differs.")
@server_options
def command(
    text: str | None,
    file: str | None,
    output: Path | None,
    play: bool,
    voice: str | None,
    style: str,
    output_device: str | None,
    as_json: bool,
    **connection: Any,
) -> None:
    """Read TEXT, a text file or stdin aloud.

    The model cannot be forced to read word for word. A passage that differs is read once more,
    and what still differs is reported.
    """
    from omni_ascend.cli.destinations import check_destination
    from omni_ascend.cli.progress import job_display
    from omni_ascend.client.api import Client
    from omni_ascend.client.talk.sound_devices import Player
    from omni_ascend.media.encode import audio_file
    from omni_ascend.speech.reading import Passage, pieces_to_read

    if text is not None and file is None and _names_a_file(text):
        text, file = None, text
    words = _words(text, file)
    if output:
        check_destination(output, [file, voice])
    play = play or not output
    passages: list[Passage] = []
    total = len(pieces_to_read(words)) or 1
    with ExitStack() as stack:
        display = stack.enter_context(job_display(resumable=False))
        client = Client(on_wait=display.note_once, **connection)
        speech = client.stream_speech(words, voice=voice, style=style, live=play)
        player = stack.enter_context(closing(Player(output_device))) if play else None
        recording = stack.enter_context(audio_file(output)) if output else None
        display.start("Reading", total)
        for event in stack.enter_context(closing(speech)):
            if not isinstance(event, Passage):
                if recording:
                    recording.write(event.pcm)
                if player:
                    player.write(event.pcm)
                continue
            passages.append(event)
            display.advance_to(
                len(passages),
                phrase("{count} of {total} passages", count=len(passages), total=total),
            )
            with display.paused():
                _report(event, clock(event.start))
            if player:
                player.wait_until_within(_AHEAD_SECONDS if len(passages) < total else 0)
    if output:
        note(
            phrase(
                "Saved {end:.1f} s of speech to {output}.",
                end=passages[-1].end,
                output=click.format_filename(output),
            )
        )
    if as_json:
        exact = not any(passage.differences or passage.cut for passage in passages)
        listed = [asdict(passage) for passage in passages]
        print_json({"verbatim": exact, "seconds": passages[-1].end, "passages": listed})


def _names_a_file(text: str) -> bool:
    """Nobody wants to hear "notes dot txt"."""
    if text == "-":
        return True
    named_so = text.lower().endswith(_TEXT_EXTENSIONS) and text.isascii() and " " not in text
    return named_so or ("." in text and os.path.isfile(text))  # noqa: PTH113 - may be too long


def _words(text: str | None, file: str | None) -> str:
    from omni_ascend.speech.sentences import pronounceable
    from omni_ascend.support.text_files import decode_text, read_text

    if text is not None and file:
        raise UsageError("There is both a TEXT and a --file.", "Give one of them.")
    if text is not None:
        return decode_text(os.fsencode(text), "The TEXT")
    if not file and sys.stdin.isatty():
        raise UsageError("There is nothing to read.", "Give a TEXT or a --file, or pipe text in.")
    if file and file != "-":
        name, words = file, read_text(Path(file))
    else:
        name, words = "stdin", decode_text(sys.stdin.buffer.read(), "stdin")
    if not pronounceable(words):
        problem = "has no words" if words else "is empty"
        raise MediaError(
            phrase("{name} {problem}.", name=name, problem=problem),
            "Give a TEXT or a --file with something to read.",
        )
    return words


def _report(passage: "Passage", time: str) -> None:
    faults = [notice for notice in passage.warnings if notice.reason != Reason.TEXT_NOT_READ]
    for notice in passage.warnings:
        if notice not in faults:
            warn(notice.message)
    for notice in faults:
        warn(phrase("The passage at {time}: {message}", time=time, message=notice.message))
    if passage.cut and not faults:
        warn(phrase("The passage at {time} was cut by the token limit.", time=time))
    if not passage.differences:
        return
    retried = " after a retry" if passage.attempts > 1 else ""
    warn(
        phrase("The passage at {time} differs from the text{retried}:", time=time, retried=retried)
    )
    for change in passage.differences[:_DIFFERENCES_SHOWN]:
        if change.expected and change.said:
            note(
                phrase(
                    '  said "{said}" for "{expected}"', said=change.said, expected=change.expected
                )
            )
        else:
            note(
                phrase('  added "{said}"', said=change.said)
                if change.said
                else phrase('  left out "{expected}"', expected=change.expected)
            )
    if more := passage.differences[_DIFFERENCES_SHOWN:]:
        note(phrase("  and {count} more, which --json lists", count=len(more)))
