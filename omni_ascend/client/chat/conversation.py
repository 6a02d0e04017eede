"""A conversation that lives in the client, so that no engine is held between its turns."""

import os
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cache
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Unpack
from weakref import WeakSet

from omni_ascend.client.cancellation import Cancelled, check
from omni_ascend.client.chat.inputs import Decoded, Input, decode_inputs, describe, storable
from omni_ascend.client.chat.record import Record
from omni_ascend.client.chat.replies import Reply, ReplyStream
from omni_ascend.client.chat.sampling import SamplingOptions, sampling_of, with_ignored_named
from omni_ascend.client.transports.base import Prompt
from omni_ascend.client.transports.choice import answer_question, transport_of
from omni_ascend.client.transports.server import Server
from omni_ascend.errors import RefusedError, UsageError
from omni_ascend.phrases import phrase
from omni_ascend.protocol.events import AudioDelta, Done, Event, TextDelta, Trimmed
from omni_ascend.protocol.turn import (
    OUTPUT_RATE,
    SAMPLE_BYTES,
    Message,
    Text,
    Turn,
)
from omni_ascend.reasons import Reason

if TYPE_CHECKING:
    from omni_ascend.client.chat.saved_copies import SavedCopies

MAX_TOKENS = 2048
# No server has a smaller context, so a file that fits this is read without asking.
_LEAST_CONTEXT = 2048
# A question, of one input or several, and its answer.
Exchange = tuple[Input | Sequence[Input], str]


@dataclass
class _Answer:
    """As far as it has come."""

    text: str = ""
    spoken: bool = False
    seconds: float = 0
    whole: bool = False

    def add(self, event: Event) -> None:
        if isinstance(event, TextDelta):
            self.text += event.text
        elif isinstance(event, AudioDelta):
            self.seconds += len(event.pcm) / SAMPLE_BYTES / OUTPUT_RATE

    def heard_in(self, seconds: float) -> str:
        from omni_ascend.speech.playback import SpokenReply

        if not self.spoken:
            raise UsageError("The last answer has no speech to time.", "Give the text to keep.")
        return SpokenReply(self.text, 1000 * self.seconds, self.whole).heard(1000 * seconds)


class Conversation:
    """Made by `Client.conversation`. Each question is sent with as much history as fits."""

    def __init__(
        self,
        server: Server,
        record: Record,
        on_trim: Callable[[str], None],
        on_stream: Callable[[ReplyStream], object],
        copies: "SavedCopies | None",
        history: Iterable[Exchange],
    ) -> None:
        self._server = server
        self._record = record
        self._copies = copies
        self._on_trim = on_trim
        self._on_stream = on_stream
        # The oldest exchanges that the model no longer sees. They are still saved.
        self._forgotten = 0
        # Weak, so that a stream that its caller drops frees the engine at once.
        self._streams: WeakSet[ReplyStream] = WeakSet()
        seeded = (message for exchange in history for message in self._messages_of(exchange))
        self._record = record._replace(messages=(*record.messages, *seeded))
        # What `truncate` cuts. None if the latest question left no answer in the history.
        self._last = _Answer(self.history[-1][1]) if self._record.messages else None

    @property
    def history(self) -> list[tuple[str, str]]:
        """Each question and its answer, with media described in brackets."""
        texts = [describe(message.parts) for message in self._record.messages]
        return list(zip(texts[::2], texts[1::2], strict=True))

    @property
    def detail(self) -> bool:
        return self._record.detail

    def stream(
        self,
        *inputs: Input,
        speak: bool = False,
        max_tokens: int | None = MAX_TOKENS,
        **sampling: Unpack[SamplingOptions],
    ) -> ReplyStream:
        """Ask with text and media, in the order given. This stops an answer still under way."""
        check_max_tokens(max_tokens)
        chosen = sampling_of(sampling)
        self._stop()
        turn = replace(self._next_turn(inputs, speak, max_tokens), sampling=chosen)
        stream = ReplyStream(self._answer(turn))
        check()  # cancelled while decoding: by now a later question may have been answered
        self._last = None
        self._streams.add(stream)
        self._on_stream(stream)
        return stream

    def chat(
        self,
        *inputs: Input,
        speak: bool = False,
        max_tokens: int | None = MAX_TOKENS,
        **sampling: Unpack[SamplingOptions],
    ) -> Reply:
        """As `stream`, but wait for the whole reply."""
        with self.stream(*inputs, speak=speak, max_tokens=max_tokens, **sampling) as stream:
            return stream.reply

    def preview(self, *inputs: Input, speak: bool = False) -> Prompt:
        """What the model would be given for this question. It is not asked."""
        return transport_of(self._server).preview(self._next_turn(inputs, speak, MAX_TOKENS))

    def decode(self, *inputs: Input) -> Decoded:
        """Read files now, so that a bad one is refused at once. The result is an input itself."""
        context = cache(self._context)

        def short_context(tokens: int) -> int | None:
            return context() if tokens > _LEAST_CONTEXT and tokens > context() else None

        decoded = decode_inputs(inputs, detail=self.detail, short_context=short_context)
        return replace(decoded, parts=tuple(map(storable, decoded.parts)))

    def truncate(self, heard: float | str) -> str:
        """Stop the last answer, and keep only the seconds or the text that were `heard` of it."""
        if not isinstance(heard, str) and not (isinstance(heard, Real) and heard >= 0):
            raise UsageError(
                phrase("heard is {heard!r}.", heard=heard), "Give the seconds played, or the text."
            )
        self._stop()
        if not self._last:
            return ""
        *earlier, last = self._record.messages
        kept = describe(last.parts)
        if not isinstance(heard, str):
            heard = min(kept, self._last.heard_in(heard), key=len)
        elif not kept.startswith(heard):
            raise UsageError("The last answer does not begin with this text.", "Give its start.")
        self._record = self._record._replace(messages=(*earlier, _assistant(heard)))
        return heard

    def reset(self) -> None:
        """Forget the history. The system prompt and the voice stay."""
        self._stop()
        self._record = self._record._replace(messages=())
        self._copies = None
        self._forgotten = 0
        self._last = None

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one file that `Client.conversation(resume=path)` continues from."""
        from omni_ascend.client.chat.saved_copies import SavedCopies

        self._copies = self._copies or SavedCopies()
        self._copies.save(Path(path), self._record)

    def _stop(self) -> None:
        for stream in list(self._streams):
            stream.close()

    def _context(self) -> int:
        status = transport_of(self._server).status() or {}
        return int(status.get("context", self._server.bare_context))

    def _messages_of(self, exchange: Exchange) -> tuple[Message, Message]:
        match exchange:
            case [[*inputs], str(answer)]:
                return self._question(inputs), _assistant(answer)
            case [question, str(answer)]:
                return self._question([question]), _assistant(answer)
        raise UsageError(
            "An entry of the history is not a question and its answer.",
            'Write history=[("Hello", "Hi!"), ...].',
        )

    def _question(self, inputs: Iterable[Input]) -> Message:
        if not (parts := self.decode(*inputs).parts):
            raise RefusedError("There is nothing to send.", reason=Reason.EMPTY_MESSAGES)
        return Message("user", parts)

    def _next_turn(self, inputs: tuple[Input, ...], speak: bool, max_tokens: int | None) -> Turn:
        record, asked = self._record, self.decode(*inputs)
        return Turn(
            (*record.messages[2 * self._forgotten :], self._question([asked])),
            system=record.system,
            max_tokens=max_tokens,
            speak=speak,
            voice=record.voice if speak else None,
            asks_for_slices=record.detail,
            notices=asked.notices,
        )

    def _answer(self, turn: Turn) -> Generator[Event, None, None]:
        """An answer that the caller stops is kept as far as it came; a failed one is not."""
        said, forgotten, trimmed = _Answer(spoken=turn.speak), self._forgotten, Trimmed()
        try:
            with closing(answer_question(self._server, turn)) as events:
                for event in events:
                    if isinstance(event, Trimmed):
                        trimmed = trimmed.then(event)
                        continue
                    # Told only once the answer begins, since a refused question costs no history.
                    if trimmed.exchanges:
                        forgotten += trimmed.exchanges
                        self._on_trim(_trim_notice(forgotten, trimmed.reason))
                        trimmed = Trimmed()
                    if isinstance(event, Done):
                        done = event
                    else:
                        said.add(event)
                        yield event
        except (GeneratorExit, KeyboardInterrupt, Cancelled):
            if said.text:
                self._keep(turn, said, forgotten)
            raise
        self._keep(
            turn, replace(said, text=done.text, whole=done.finish_reason == "stop"), forgotten
        )
        yield with_ignored_named(done.with_warnings_of(turn), turn.sampling)

    def _keep(self, turn: Turn, answer: _Answer, forgotten: int) -> None:
        exchange = (turn.messages[-1], _assistant(answer.text))
        self._record = self._record._replace(messages=self._record.messages + exchange)
        self._forgotten, self._last = forgotten, answer


def check_max_tokens(max_tokens: int | None) -> None:
    if max_tokens is not None and (not isinstance(max_tokens, int) or max_tokens < 1):
        raise UsageError(
            phrase("max_tokens is {max_tokens!r}.", max_tokens=max_tokens),
            "It must be at least 1, or None.",
        )


def _assistant(text: str) -> Message:
    return Message("assistant", (Text(text),))


def _trim_notice(forgotten: int, reason: str) -> str:
    from omni_ascend.protocol.history import LIMITS

    which = (
        "the first exchange"
        if forgotten == 1
        else phrase("the first {forgotten} exchanges", forgotten=forgotten)
    )
    limit = LIMITS.get(reason, reason)
    return phrase(
        "History was trimmed to fit {limit}: the model no longer sees {which}.",
        limit=limit,
        which=which,
    )
