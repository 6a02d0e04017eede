"""Ask one question, and show the answer."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import click

from omni_ascend.cli.model_text import GrowingLine, harmless, print_line_of_json
from omni_ascend.cli.output import note, say, warn
from omni_ascend.client.api import Client
from omni_ascend.client.chat.conversation import Conversation
from omni_ascend.client.chat.inputs import Input
from omni_ascend.client.chat.replies import Reply, ReplyInParts
from omni_ascend.client.chat.sampling import SamplingOptions
from omni_ascend.phrases import phrase
from omni_ascend.protocol.events import AudioDelta, TextDelta
from omni_ascend.protocol.wire import write_logprobs
from omni_ascend.reasons import Reason
from omni_ascend.settings import load_settings


@dataclass
class Answerer:
    """A conversation, with the flags that say how its answers are shown and kept."""

    conversation: Conversation
    max_tokens: int
    as_json: bool
    speech_file: Path | None
    # Written again after each answer.
    conversation_file: Path | None
    sampling: SamplingOptions

    def answer(self, inputs: Sequence[Input], *, numbered: bool = False) -> None:
        path = self._speech_path(numbered)
        before = len(self.conversation.history)
        try:
            reply = self._show(inputs, path)
            self._conclude(reply, path)
        finally:
            if self.conversation_file and len(self.conversation.history) > before:
                self.conversation.save(self.conversation_file)

    def answer_in_parts(
        self, connection: Mapping[str, Any], question: str, inputs: Sequence[Input], system: str
    ) -> None:
        from omni_ascend.cli.progress import job_display

        counts: Counter[int] = Counter()
        with job_display(resumable=True) as display:

            def show_progress(round: int, place: str, _: str) -> None:
                if round > 1 and not counts[round]:
                    display.start(phrase("Combining, round {round}", round=round), None)
                counts[round] += 1
                done = phrase("part {count}: {place}", count=counts[round], place=harmless(place))
                display.advance_to(counts[round], done)

            display.start("Asking", None)
            reply = Client(on_wait=display.note_once, **connection).chat_in_parts(
                question,
                *inputs,
                system=system,
                detail=self.conversation.detail,
                max_tokens=self.max_tokens,
                resume_folder=load_settings().home / "jobs",
                on_part=show_progress,
                **self.sampling,
            )
        if not self.as_json:
            click.echo(harmless(reply.text))
        self._conclude(reply, None)
        note(
            phrase(
                "Answered from {parts} parts, in {rounds} rounds.",
                parts=reply.parts,
                rounds=reply.rounds,
            )
            if reply.parts > 1
            else "Answered from 1 part: the input fitted whole."
        )

    def show_prompt(self, inputs: Sequence[Input], *, aside: bool = False) -> None:
        prompt = self.conversation.preview(*inputs, speak=bool(self.speech_file))
        if self.as_json and not aside:
            print_line_of_json(asdict(prompt))
            return
        share = phrase(
            "{tokens} of {context} tokens ({share:.0%})",
            tokens=prompt.tokens,
            context=prompt.context,
            share=prompt.tokens / prompt.context,
        )
        if prompt.estimated:
            share = phrase(
                "about {share}, estimated for a bare engine with this --bare-context", share=share
            )
        click.echo(harmless(prompt.text), err=aside)
        (note if aside else say)(phrase("Context: {share}.", share=share))

    def _speech_path(self, numbered: bool) -> Path | None:
        """In a conversation, the first number that no file has yet."""
        if not (path := self.speech_file) or not numbered:
            return path
        number = 1
        while (free := path.with_stem(f"{path.stem}-{number}")).exists():
            number += 1
        return free

    def _show(self, inputs: Sequence[Input], speech_path: Path | None) -> Reply:
        with ExitStack() as stack:
            if speech_path:
                from omni_ascend.media.encode import audio_file

                speech = stack.enter_context(audio_file(speech_path))
            stream = stack.enter_context(
                self.conversation.stream(
                    *inputs, speak=bool(speech_path), max_tokens=self.max_tokens, **self.sampling
                )
            )
            line = stack.enter_context(closing(GrowingLine()))
            thought = stack.enter_context(closing(GrowingLine(aside=True)))
            for delta in stream:
                if isinstance(delta, AudioDelta):
                    speech.write(delta.pcm)
                elif self.as_json:
                    continue
                elif isinstance(delta, TextDelta):
                    thought.close()
                    line.write(delta.text)
                else:
                    thought.write(delta.text)
            return stream.reply

    def _conclude(self, reply: Reply, speech_path: Path | None) -> None:
        if self.as_json:
            print_line_of_json(_as_json(reply))
        looped = any(notice.reason == Reason.DEGENERATE_OUTPUT for notice in reply.warnings)
        if reply.finish_reason == "length" and not looped:
            what = "The reply and its speech were" if speech_path else "The reply was"
            warn(
                phrase(
                    "{what} cut by --max-tokens {max_tokens} or by the end of the context.",
                    what=what,
                    max_tokens=self.max_tokens,
                )
            )
        elif not reply.text.strip() and not reply.warnings:
            warn("The model's reply is empty.")
        for notice in reply.warnings:
            warn(harmless(notice.message))
        if speech_path:
            note(phrase("Saved the speech to {speech_path}.", speech_path=speech_path))


def _as_json(reply: Reply) -> dict[str, object]:
    fields = {name: getattr(reply, name) for name in ("text", "finish_reason", "metrics", "engine")}
    fields["warnings"] = list(map(asdict, reply.warnings))
    if isinstance(reply, ReplyInParts):
        fields |= {"parts": reply.parts, "rounds": reply.rounds}
    logprobs = write_logprobs(reply.logprobs)
    if_any = {"thought": reply.thought, "logprobs": logprobs, "ignored": reply.ignored}
    return fields | {name: value for name, value in if_any.items() if value}
