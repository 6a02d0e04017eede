"""What the client needs of a server, whichever kind it is."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator
from contextlib import AbstractContextManager, closing
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

from omni_ascend.client import cancellation
from omni_ascend.client.transports.connection import BackendSocket
from omni_ascend.client.transports.server import Server
from omni_ascend.errors import RefusedError
from omni_ascend.phrases import phrase
from omni_ascend.protocol import wire
from omni_ascend.protocol.events import Done, Event, Trimmed
from omni_ascend.protocol.turn import EngineKind, NamedVoice, Picture, Turn, Voice
from omni_ascend.reasons import Reason

if TYPE_CHECKING:
    from omni_ascend.protocol.duplex import Call, Chunk

Events = Generator[Event, None, None]


@dataclass(frozen=True)
class Prompt:
    """What the model is given, with a label in the place of each clip and picture."""

    text: str
    tokens: int
    context: int
    # A bare engine cannot be asked, so its figures are reckoned here.
    estimated: bool


class OpenCall:
    """A full-duplex session. One thread may send while another receives."""

    # How many answers may be missing without the server being at fault.
    losable_answers = 0
    # The opening chunks whose answer is `listen` whether or not it arrives.
    assumed_listens = 0
    # Goes with the silence that is sent when the input was too short to be answered.
    padding_frame: Picture | None = None

    def __init__(self, connection: BackendSocket) -> None:
        self._connection = connection
        self.server = connection.server

    def send(self, chunk: "Chunk") -> None:
        self._connection.send(wire.chunk_input(chunk))

    def receive(self, seconds: float) -> tuple[Event | None, int | None]:
        """An event, if one comes in time, and the number of the chunk that it belongs to."""
        message = self._connection.poll(seconds) or {}
        number = re.search(r"_resp_(\d+)$", str(message.get("response_id")))
        return wire.read_event(message), int(number[1]) if number else None


class Transport(ABC):
    def __init__(self, server: Server) -> None:
        self.server = server

    def with_on_wait(self, on_wait: Callable[[str], None]) -> Self:
        return type(self)(replace(self.server, on_wait=on_wait))

    def answer(
        self,
        turn: Turn,
        *,
        on_open: Callable[[], object] = lambda: None,
        warm: bool = False,
        fit_history: bool = False,
    ) -> Events:
        """The deltas and then `Done`. The engine is held only while this runs; closing it cancels.

        `on_open` is called when the wait for an engine is over. `warm` promises that the engine
        has answered before, which spares a bare one its warm-up. `fit_history` is for the turns of
        a conversation: its oldest exchanges give way rather than the whole being refused.
        """
        self.check_voice(turn.voice)
        if fit_history:
            turn, trimmed = self._fit(turn)
            yield trimmed
        turn = self._fit_tiles(replace(turn, notices=()))

        def opened() -> None:
            cancellation.check()
            on_open()

        with closing(self._answer(turn, opened, warm, fit_history)) as events:
            for event in events:
                cancellation.check()
                yield _completed(event, turn) if isinstance(event, Done) else event

    @abstractmethod
    def open_call(self, call: "Call") -> AbstractContextManager[OpenCall]: ...

    def preview(self, turn: Turn) -> Prompt:
        """Of a conversation's turn. It takes no engine, so it never waits in the queue."""
        self.check_voice(turn.voice)
        return self._preview(self._fit_tiles(self._fit(turn)[0]))

    def status(self) -> wire.Json | None:
        """The server's `/status`, if it has one."""
        return None

    def check_voice(self, voice: Voice | None) -> None:
        """A bare engine or an older gateway would pass over a name and speak in its own voice."""
        if isinstance(voice, NamedVoice) and "voices" not in (self.status() or {}):
            raise RefusedError(
                phrase(
                    "There is no file {name}, and this server has no stored voices.",
                    name=voice.name,
                ),
                "Give a sound file, or use a current `omni-ascend serve`.",
                reason=Reason.UNKNOWN_VOICE,
            )

    def count_engines(self, *, with_slots: bool = False) -> int:
        """The text engine's slots are of use only to written turns."""
        status = self.status() or {}
        engines = engines_of(status, "omni") + (engines_of(status, "text") if with_slots else [])
        return max(1, sum(engine["state"] != "failed" for engine in engines))

    def _fit_tiles(self, turn: Turn) -> Turn:
        """A gateway does this itself."""
        return turn

    @abstractmethod
    def _fit(self, turn: Turn) -> tuple[Turn, Trimmed]:
        """Leave out the history that the server will not leave out by itself."""

    @abstractmethod
    def _answer(
        self, turn: Turn, on_open: Callable[[], object], warm: bool, fit_history: bool
    ) -> Events: ...

    @abstractmethod
    def _preview(self, turn: Turn) -> Prompt: ...


def _completed(done: Done, turn: Turn) -> Done:
    """Whatever does not name its kind of engine knows nothing of sampling either."""
    done = done.with_warnings_of(turn)
    return done if done.engine else replace(done, ignored=turn.sampling.asked_as)


def engines_of(status: wire.Json, kind: EngineKind) -> list[wire.Json]:
    """The text engine is listed once for each slot. An older gateway names no kind."""
    return [each for each in status.get("engines", ()) if each.get("kind", "omni") == kind]
