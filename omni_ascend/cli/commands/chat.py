from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from omni_ascend.cli.options import server_options, typed_text
from omni_ascend.cli.output import note, warn
from omni_ascend.errors import UsageError
from omni_ascend.phrases import phrase

if TYPE_CHECKING:
    from omni_ascend.cli.chatting.answering import Answerer
    from omni_ascend.client.api import Client

_MEDIA_FLAGS = ("audio", "image", "video")
# For the shell to complete. The readers judge the files, with better messages.
_NAME, _PATH = click.Path(readable=False), click.Path(readable=False, path_type=Path)
_VOICE_EFFECT = "can change the style of speaking; this engine keeps its own timbre."


class _MediaInOrder(click.Command):
    """Hands the three media flags over as one list, since click groups values by flag."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        _, _, order = self.make_parser(ctx).parse_args(list(args))
        rest = super().parse_args(ctx, args)
        files = {kind: iter(ctx.params.pop(kind) or ()) for kind in _MEDIA_FLAGS}
        ctx.params["media"] = [(f.name, next(files[f.name])) for f in order if f.name in files]
        return rest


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
@click.option("--detail", is_flag=True, help="Slice pictures, for small print. Costs more context.")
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
    "--show-prompt",
    is_flag=True,
    help="Show what the model would see and its share of the context, instead of asking. "
    "In a conversation, show it before each answer.",
)
@click.option("--json", "as_json", is_flag=True, help="Print one object with text and metrics.")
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
    show_prompt: bool,
    as_json: bool,
    **connection: Any,
) -> None:
    """Ask the model, with text, recordings, pictures or video.

    Without TEXT or media it opens a conversation. Media flags repeat and keep their order. Piped
    text follows TEXT; add - to wait for a slow pipe.
    """
    from omni_ascend.cli.chatting import text_input
    from omni_ascend.cli.chatting.answering import MEDIA, Answerer
    from omni_ascend.client.api import Client
    from omni_ascend.client.chat.inputs import names_a_voice

    if voice and not speak:
        raise UsageError("--voice has no effect on a written reply.", "Add --speak OUT.wav.")
    client = Client(on_wait=note, **connection)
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
    answerer = Answerer(conversation, max_tokens, as_json, speak, _destination(save, resume))
    if not words and not media:
        _without_question(client, answerer, show_prompt)
        return
    typed = text_input.as_typed(" ".join(word for word in words if word != "-"), "TEXT")
    files = [file for _, file in media] + [voice or "", str(resume or "")]
    piped = text_input.all_piped() if "-" in words else text_input.offered_by_pipe(files)
    text = "\n\n".join(filter(str.strip, (typed, piped)))
    inputs: list[Any] = [text, *(MEDIA[kind](file) for kind, file in media)]
    if not text and not media:
        raise _nothing_to_ask()
    (answerer.show_prompt if show_prompt else answerer.answer)(inputs)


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


def _without_question(client: "Client", answerer: "Answerer", show_prompt: bool) -> None:
    from omni_ascend.cli.chatting import text_input
    from omni_ascend.cli.chatting.dialogue import ChatLoop, is_script

    dialogue = ChatLoop(answerer, show_prompt=show_prompt)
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
        (answerer.show_prompt if show_prompt else answerer.answer)([piped])


def _nothing_to_ask() -> UsageError:
    return UsageError(
        "There is nothing to ask.",
        "Give text or media, or run `omni-ascend chat` on a terminal for a conversation.",
    )
