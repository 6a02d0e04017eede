"""One turn, with the time at which each thing arrived."""

import time
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field

from omni_ascend.client.transports import bare, turns
from omni_ascend.client.transports.connection import Connection
from omni_ascend.errors import EngineError
from omni_ascend.evaluation.target import Target
from omni_ascend.protocol import wire
from omni_ascend.protocol.events import AudioDelta, Done, Event, Notice, TextDelta
from omni_ascend.protocol.plan import TOKENS_PER_BATCH, Opening, plan_turn
from omni_ascend.protocol.tokens import Vocabulary
from omni_ascend.protocol.turn import OUTPUT_RATE, SAMPLE_BYTES, Turn
from omni_ascend.reasons import Reason

_SIMULATOR_MARK = "[simulated]"
_FAULTS = (Reason.DEGENERATE_OUTPUT, Reason.SPEECH_INCOMPLETE)


@dataclass
class Timed:
    """Times are seconds since the question was sent, which is after the `queue_wait`."""

    queue_wait: float = 0
    total: float = 0
    done: Done = field(default_factory=lambda: Done(""))
    text_times: list[float] = field(default_factory=list)
    audio_times: list[float] = field(default_factory=list)
    pcm: bytearray = field(default_factory=bytearray, repr=False)
    last_delta: str = ""

    @property
    def text(self) -> str:
        return self.done.text.removeprefix(_SIMULATOR_MARK).strip()

    @property
    def fault(self) -> Notice | None:
        """The server's own warning that the reply it delivered is damaged."""
        return next((notice for notice in self.done.warnings if notice.reason in _FAULTS), None)

    @property
    def tokens(self) -> int:
        """A bare engine has no true count, so its last, partial batch is estimated."""
        whole = TOKENS_PER_BATCH * max(0, len(self.text_times) - 1)
        rest = min(TOKENS_PER_BATCH, Vocabulary().count_plain(self.last_delta))
        return self.done.completion_tokens or whole + rest

    @property
    def tokens_per_second(self) -> float | None:
        """Over whole batches only: the first also holds the prompt, and the last may be short."""
        times = self.text_times[:-1]
        if len(times) < 2 or times[-1] <= times[0]:
            return None
        return TOKENS_PER_BATCH * (len(times) - 1) / (times[-1] - times[0])

    @property
    def audio_seconds(self) -> float:
        return len(self.pcm) / SAMPLE_BYTES / OUTPUT_RATE

    @property
    def real_time_factor(self) -> float:
        return self.audio_times[-1] / self.audio_seconds


def ask(target: Target, turn: Turn) -> Timed:
    """Any turn. On a bare engine the times include whatever it takes to open the session."""
    if not target.bare:
        return measure(target, turn)
    return _follow(target, turns.answer(target.server, turn), queue_wait=0)


def measure(target: Target, turn: Turn) -> Timed:
    """A bare engine must have been asked something before, and takes only plain text here."""
    began = time.perf_counter()
    with ExitStack() as stack:
        connection = stack.enter_context(Connection(target.server))
        if connection.is_gateway:
            connection.open(wire.session_init("turn_based"))
            events = _from_gateway(connection, turn)
        else:
            init = wire.opening_init(Opening(), use_tts=True)
            connection = bare.open_session(connection, init, stack)
            plan = plan_turn(turn, bare.bare_capabilities(target.server), "B")
            reply = bare.BareReply(connection, plan, turn)
            stack.callback(lambda: connection.end_engine_session(interrupt=reply.generating))
            events = reply.events()
        return _follow(target, events, queue_wait=time.perf_counter() - began)


def measure_reply(target: Target, turn: Turn) -> Timed:
    """As `measure`, for figures that an empty or damaged reply would flatter."""
    timed = measure(target, turn)
    if not timed.text:
        raise EngineError("The answer was empty.", reason=Reason.EMPTY_ANSWER)
    if turn.speak and not timed.pcm:
        raise EngineError("The answer came without speech.", reason=Reason.NO_SPEECH)
    if timed.fault:
        raise EngineError(timed.fault.message, reason=timed.fault.reason)
    return timed


def _from_gateway(connection: Connection, turn: Turn) -> Iterator[Event]:
    done = yield from turns.deltas_from_gateway(connection, turn)
    yield done


def _follow(target: Target, events: Iterator[Event], queue_wait: float) -> Timed:
    timed, began = Timed(queue_wait), time.perf_counter()
    for event in events:
        timed.total = time.perf_counter() - began
        if isinstance(event, TextDelta):
            timed.text_times.append(timed.total)
            timed.last_delta = event.text
        elif isinstance(event, AudioDelta):
            timed.audio_times.append(timed.total)
            timed.pcm += event.pcm
        elif isinstance(event, Done):
            timed.done = event
    target.simulated |= timed.done.text.startswith(_SIMULATOR_MARK)
    return timed
