"""One turn, with the time at which each thing arrived."""

import time
from dataclasses import dataclass, field, replace

from omni_ascend.client.transports.choice import transport_of
from omni_ascend.errors import EngineError
from omni_ascend.evaluation.target import Target
from omni_ascend.protocol.events import AudioDelta, Done, TextDelta
from omni_ascend.protocol.plan import TOKENS_PER_BATCH
from omni_ascend.protocol.tokens import Vocabulary
from omni_ascend.protocol.turn import OUTPUT_RATE, SAMPLE_BYTES, Notice, Turn
from omni_ascend.reasons import Reason

_SIMULATOR_MARK = "[simulated]"
_FAULTS = (Reason.DEGENERATE_OUTPUT, Reason.SPEECH_INCOMPLETE)


class PassedOnError(EngineError):
    def __init__(self) -> None:
        super().__init__("The omni engine answered in place of the text engine.")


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
        if self.done.engine == "text":  # it sends each token as it comes
            seconds = self.text_times[-1] - self.text_times[0] if self.text_times else 0
            return (self.tokens - 1) / seconds if seconds else None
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


def ask(target: Target, turn: Turn, *, warm: bool = False) -> Timed:
    """With `warm`, the engine must have been asked something before."""
    turn = replace(turn, sampling=replace(turn.sampling, engine=target.kind))
    timed, began = Timed(), time.perf_counter()

    def opened() -> None:
        timed.queue_wait = time.perf_counter() - began

    for event in transport_of(target.server).answer(turn, on_open=opened, warm=warm):
        timed.total = time.perf_counter() - began - timed.queue_wait
        if isinstance(event, TextDelta):
            timed.text_times.append(timed.total)
            timed.last_delta = event.text
        elif isinstance(event, AudioDelta):
            timed.audio_times.append(timed.total)
            timed.pcm += event.pcm
        elif isinstance(event, Done):
            timed.done = event
    if target.kind == "text" and timed.done.engine != "text":
        raise PassedOnError
    target.simulated |= timed.done.text.startswith(_SIMULATOR_MARK)
    return timed


def measure_reply(target: Target, turn: Turn) -> Timed:
    """As `ask`, for figures that an empty or damaged reply would flatter."""
    timed = ask(target, turn, warm=True)
    if not timed.text:
        raise EngineError("The answer was empty.", reason=Reason.EMPTY_ANSWER)
    if turn.speak and not timed.pcm:
        raise EngineError("The answer came without speech.", reason=Reason.NO_SPEECH)
    if timed.fault:
        raise EngineError(timed.fault.message, reason=timed.fault.reason)
    return timed
