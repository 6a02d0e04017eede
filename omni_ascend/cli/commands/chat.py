import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from omni_ascend.cli.options import server_options, together, typed_text
from omni_ascend.cli.output import note, warn
from omni_ascend.errors import RefusedError, UsageError
from omni_ascend.phrases import joined, phrase

if TYPE_CHECKING:
    from omni_ascend.cli.chatting.answering import Answerer
    from omni_ascend.cli.chatting.named_files import FileOptions
    from omni_ascend.client.api import Client

_MEDIA_FLAGS = ("audio", "image", "video", "file")
# For the shell to complete. The readers judge the files, with better messages.
_NAME, _PATH = click.Path(readable=False), click.Path(readable=False, path_type=Path)
_VOICE_EFFECT = "can change the style of speaking; this engine keeps its own timbre."


_TIME = re.compile(r"(?:(?:(\d{1,9}):)?(\d{1,9}):)?(\d{1,9}(?:\.\d*)?)s?")


class _Argument(str):
    """Can be told from an equal one after click has sorted them into words and values."""

    __slots__ = ()


class _MediaInOrder(click.Command):
    """Hands the files over as one list, since click groups values by flag."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if not ctx.resilient_parsing:
            args = self._with_flags_for_files(ctx, args)
        _, _, order = self.make_parser(ctx).parse_args(list(args))
        rest = super().parse_args(ctx, args)
        files = {kind: iter(ctx.params.pop(kind) or ()) for kind in _MEDIA_FLAGS}
        ctx.params["media"] = [(f.name, next(files[f.name])) for f in order if f.name in files]
        return rest

    def _with_flags_for_files(self, ctx: click.Context, given: list[str]) -> list[str]:
        """`--image a.jpg b.jpg` becomes `--image a.jpg --image b.jpg`. After `--`, words stay."""
        args: list[str] = list(map(_Argument, given))
        values, _, order = self.make_parser(ctx).parse_args(list(args))
        if not isinstance(words := values.get("words"), tuple) or not words:
            return given
        from omni_ascend.cli.chatting.named_files import kind_of_word

        word_ids, flags = set(map(id, words)), {each.name or "" for each in order}
        end = args.index("--") if "--" in args else len(args)
        flagged: list[str] = []
        flag = None
        for argument in args[:end]:
            if id(argument) not in word_ids:
                if argument.startswith("-"):
                    name = argument.partition("=")[0].removeprefix("--")
                    flag = name if name in _MEDIA_FLAGS else None
                flagged.append(str(argument))
            elif kind := kind_of_word(argument, flag, flags):
                flagged += [f"--{kind}", str(argument)]
            else:
                flagged.append(str(argument))
                flag = None
        return flagged + given[end:]


def _seconds(_: click.Context, __: click.Parameter, text: str | None) -> float | None:
    if text is None:
        return None
    if not (found := _TIME.fullmatch(text.strip().replace("\uff1a", ":"))):
        raise click.BadParameter("Write a time as 90, 1:30 or 0:01:30.")
    hours, minutes, seconds = map(float, found.groups("0"))
    return 3600 * hours + 60 * minutes + seconds


_sampling_options = together(
    click.option("--think", is_flag=True, help="Let the model think first. Thoughts go to stderr."),
    click.option("--temperature", type=float, help="0 to 2; 0 always takes the likeliest token."),
    click.option("--top-p", type=float, help="Choose among tokens of this total probability."),
    click.option("--top-k", type=int, help="Choose among this many tokens."),
    click.option("--seed", type=int, help="Make the random choices repeatable."),
    click.option("--presence-penalty", type=float, help="-2 to 2, for any token used before."),
    click.option("--frequency-penalty", type=float, help="-2 to 2, for each earlier use."),
    click.option("--repeat-penalty", type=float, help="Above 1 works against repeats."),
    click.option(
        "--logprobs",
        metavar="N",
        type=int,
        help="With --json, each token's probability and its N likeliest rivals.",
    ),
)


@click.command("chat", cls=_MediaInOrder)
@click.argument("words", nargs=-1, metavar="[TEXT]")
@click.option("--audio", multiple=True, metavar="FILE", type=_NAME, help="A recording to send.")
@click.option("--image", multiple=True, metavar="FILE", type=_NAME, help="A picture to send.")
@click.option(
    "--video",
    multiple=True,
    metavar="FILE",
    type=_NAME,
    help="A video: a frame a second, and sound.",
)
@click.option("--file", multiple=True, metavar="FILE", type=_NAME, help="A text file or a PDF.")
@click.option("--pages", metavar="LIST", help="Only these pages of a PDF, as in 1-3,7,10-.")
@click.option("--start", metavar="TIME", callback=_seconds, help="Read a video from here: 1:30.")
@click.option("--end", metavar="TIME", callback=_seconds, help="Read a video up to here.")
@click.option(
    "--fps",
    type=click.FloatRange(0.01, 1),
    help="Fewer frames a second, so that a longer video fits: 0.2 is one in 5 s.",
)
@click.option(
    "--detail", is_flag=True, help="Slice a video's frames as pictures are. Costs more context."
)
@click.option("--system", callback=typed_text, help="The system prompt.")
@click.option("--speak", metavar="OUT.wav", type=_PATH, help="Also save the reply as speech.")
@click.option(
    "--voice",
    metavar="NAME|FILE",
    type=_NAME,
    help=f"A stored voice for --speak, or a sample, which {_VOICE_EFFECT}",
)
@click.option(
    "--max-tokens", type=click.IntRange(1), default=2048, show_default=True, help="Longest reply."
)
@click.option("--save", metavar="FILE", type=_PATH, help="Keep the conversation in a new file.")
@click.option("--resume", metavar="FILE", type=_PATH, help="Continue a saved one, and add to it.")
@click.option(
    "--in-parts",
    is_flag=True,
    help="For input that does not fit: ask about each part, and then about the answers.",
)
@click.option(
    "--show-prompt",
    is_flag=True,
    help="Show what the model would see and its share of the context, instead of asking. "
    "In a conversation, show it before each answer.",
)
@click.option("--json", "as_json", is_flag=True, help="Print one object with text and metrics.")
@_sampling_options
@server_options
@click.option(
    "--protocol",
    type=click.Choice(["ws", "legacy"], case_sensitive=False),
    default="ws",
    show_default=True,
    help="The WebSocket /backend, or the legacy HTTP API.",
)
@click.option(
    "--bare-context",
    type=click.IntRange(2048),
    default=4096,
    show_default=True,
    help="The -c of a bare engine, which cannot be asked. A gateway knows its own.",
)
def command(
    words: tuple[str, ...],
    media: list[tuple[str, str]],
    detail: bool,
    system: str | None,
    speak: Path | None,
    voice: str | None,
    max_tokens: int,
    save: Path | None,
    resume: Path | None,
    in_parts: bool,
    show_prompt: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """Ask the model, with text, recordings, pictures, video or documents.

    Without TEXT or files it opens a conversation. Files keep their order, and a word that names a
    media file or a PDF is attached. Piped text follows TEXT; add - to wait for a slow pipe.
    --think and the sampling flags need the server's text engine.
    """
    from omni_ascend.cli.chatting import text_input
    from omni_ascend.cli.chatting.answering import Answerer
    from omni_ascend.cli.chatting.named_files import FileOptions, unsent_files
    from omni_ascend.client.api import Client
    from omni_ascend.client.chat.inputs import names_a_voice
    from omni_ascend.client.chat.sampling import SamplingOptions, sampling_of

    if voice and not speak:
        raise UsageError("--voice has no effect on a written reply.", "Add --speak OUT.wav.")
    if in_parts:
        _check_in_parts(
            words,
            {"--speak": speak, "--save": save, "--resume": resume, "--show-prompt": show_prompt},
        )
    sampling: Any = {name: options.pop(name) for name in SamplingOptions.__annotations__}
    if sampling_of(sampling).logprobs is not None and not as_json:
        raise UsageError("--logprobs has no effect on a plain reply.", "Add --json.")
    wanted = FileOptions(*(options.pop(name) for name in ("pages", "start", "end", "fps")))
    client = Client(on_wait=note, **options)
    conversation = client.conversation(
        resume=resume,
        system=system,
        voice=voice or None,
        detail=detail or None,
        on_trim=warn,
    )
    if voice and not names_a_voice(voice):
        note(
            phrase(
                "The voice sample {voice_effect} For another, run `omni-ascend voices add`.",
                voice_effect=_VOICE_EFFECT,
            )
        )
    answerer = Answerer(
        conversation, max_tokens, as_json, speak, _destination(save, resume), sampling
    )
    if not words and not media:
        _without_question(client, answerer, wanted, show_prompt)
        return
    typed = text_input.as_typed(" ".join(word for word in words if word != "-"), "TEXT")
    files = [file for _, file in media] + [voice or "", str(resume or "")]
    piped = text_input.all_piped() if "-" in words else text_input.offered_by_pipe(files)
    text = "\n\n".join(filter(str.strip, (typed, piped)))
    inputs: list[Any] = [text, *(wanted.input_for(kind, file) for kind, file in media)]
    if not text and not media:
        raise _nothing_to_ask()
    wanted.check_used(inputs)
    for warning in unsent_files(typed, files):
        warn(warning)
    if not in_parts:
        _ask_once(answerer, inputs, show_prompt)
    elif piped or media:
        answerer.answer_in_parts(options, typed, [piped, *inputs[1:]], system or "")
    else:
        raise UsageError("--in-parts has no input to cut.", "Add a file, or pipe text in.")


def _check_in_parts(words: tuple[str, ...], others: dict[str, object]) -> None:
    if not any(word.strip() for word in words if word != "-"):
        raise UsageError(
            "--in-parts needs a question.", 'Give it as TEXT, such as "Summarise this."'
        )
    if flag := next((flag for flag, value in others.items() if value), None):
        raise UsageError(
            phrase("--in-parts cannot go with {flag}.", flag=flag),
            "It gives one written answer, and resumes by itself.",
        )


def _ask_once(answerer: "Answerer", inputs: list[Any], show_prompt: bool) -> None:
    try:
        (answerer.show_prompt if show_prompt else answerer.answer)(inputs)
    except RefusedError as error:
        from omni_ascend.protocol.history import LIMITS

        if error.reason in LIMITS:
            error.fix = joined(
                " ", [error.fix, "To ask about it a part at a time, add --in-parts."]
            )
        raise


def _destination(save: Path | None, resume: Path | None) -> Path | None:
    if not (path := save or resume):
        return None
    from omni_ascend.client.chat.conversation_file import check_destination

    check_destination(path)
    if save and save.exists() and save.stat().st_size and not (resume and save.samefile(resume)):
        raise UsageError(
            phrase("{save} already holds a conversation.", save=save),
            "Continue it with --resume, or remove it.",
        )
    return path


def _without_question(
    client: "Client", answerer: "Answerer", wanted: "FileOptions", show_prompt: bool
) -> None:
    from omni_ascend.cli.chatting import text_input
    from omni_ascend.cli.chatting.dialogue import ChatLoop, is_script

    dialogue = ChatLoop(answerer, wanted, show_prompt=show_prompt)
    if text_input.on_terminal():
        from omni_ascend.cli.chatting.terminal import converse

        # A dead server or a wrong key shows now, not after the first message is typed.
        client.conversation().preview("Hello")
        converse(dialogue, client.url, answerer.conversation.history)
    elif not (piped := text_input.all_piped()):
        raise _nothing_to_ask()
    elif is_script(piped):
        dialogue.run_script(piped)
    else:
        wanted.check_used([])
        _ask_once(answerer, [piped], show_prompt)


def _nothing_to_ask() -> UsageError:
    return UsageError(
        "There is nothing to ask.",
        "Give text or media, or run `omni-ascend chat` on a terminal for a conversation.",
    )
