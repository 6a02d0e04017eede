"""What is known of the request being served. It holds no content and no key."""

from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field

from omni_ascend.pool.observer import Timing
from omni_ascend.protocol.events import Done
from omni_ascend.usage.tally import Tally


@dataclass
class RequestRecord:
    """The fields of a line in the request log, in their order."""

    id: str = ""
    time: str = ""
    caller: str = ""
    address: str = ""
    key: str | None = None  # its name
    user: str | None = None
    method: str = ""
    route: str = ""
    status: int | None = None
    outcome: str = "ok"
    reason: str | None = None
    engine: str | None = None
    wait_ms: float | None = None
    # Of that, the wait for an engine that slept.
    waking_ms: float | None = None
    first_output_ms: float | None = None
    duration_ms: float = 0
    turns: int = 0
    # Of those, the ones that the text engine answered.
    text_turns: int = 0
    prompt_tokens: int = 0
    completion_tokens: int = 0
    # Why, by the path of each tool that the model was not shown.
    left_out: dict[str, str] = field(default_factory=dict)


# For the log alone. It is set once for each request, and inherited by the tasks that it starts.
REQUEST: ContextVar[RequestRecord] = ContextVar("request")


def note_user(user: str) -> None:
    if record := REQUEST.get(None):
        record.user = user


def note_left_out(path: str, why: str) -> None:
    if record := REQUEST.get(None):
        record.left_out[path] = why


def milliseconds(seconds: float) -> float:
    return round(1000 * seconds, 1)


@dataclass
class LeaseRecorder:
    """Tells whichever request is being served: a legacy caller's lease outlasts several."""

    _tell_metrics: Callable[[Timing, float], None]
    admit: Callable[[], None]
    used: Callable[[Tally], None]

    def timed(self, engine: str, timing: Timing, seconds: float) -> None:
        self._tell_metrics(timing, seconds)
        record = REQUEST.get()
        record.engine = engine
        if timing == "queue_wait":
            record.wait_ms = milliseconds((record.wait_ms or 0) / 1000 + seconds)
        elif timing == "waking":
            record.waking_ms = milliseconds(seconds)
        elif timing != "turn" and record.first_output_ms is None:
            record.first_output_ms = milliseconds(seconds)

    def answered(self, done: Done) -> None:
        record = REQUEST.get()
        record.turns += 1
        record.text_turns += done.engine == "text"
        record.prompt_tokens += done.prompt_tokens
        record.completion_tokens += done.completion_tokens
