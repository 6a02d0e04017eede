"""What is known of the request being served. It holds no content and no key."""

from contextvars import ContextVar
from dataclasses import dataclass

from omni_ascend.pool.observer import Observer
from omni_ascend.protocol.events import Done


@dataclass
class RequestRecord:
    """The fields of a line in the request log, in their order."""

    id: str = ""
    time: str = ""
    caller: str = ""
    address: str = ""
    key: str | None = None  # its name
    method: str = ""
    route: str = ""
    status: int | None = None
    outcome: str = "ok"
    reason: str | None = None
    engine: str | None = None
    wait_ms: float | None = None
    first_output_ms: float | None = None
    duration_ms: float = 0
    turns: int = 0
    prompt_tokens: int = 0
    completion_tokens: int = 0


# Set once for each request, and inherited by the tasks that it starts.
REQUEST: ContextVar[RequestRecord] = ContextVar("request")


def milliseconds(seconds: float) -> float:
    return round(1000 * seconds, 1)


class LeaseRecorder(Observer):
    """Tells whichever request is being served: a legacy caller's lease outlasts several."""

    def __init__(self) -> None:
        self._engine: str | None = None

    def granted(self, engine: str, waited: float) -> None:
        self._engine = engine
        record = self._record()
        record.wait_ms = milliseconds((record.wait_ms or 0) / 1000 + waited)

    def first_output(self, seconds: float) -> None:
        record = self._record()
        if record.first_output_ms is None:
            record.first_output_ms = milliseconds(seconds)

    def answered(self, done: Done) -> None:
        record = self._record()
        record.turns += 1
        record.prompt_tokens += done.prompt_tokens
        record.completion_tokens += done.completion_tokens

    def _record(self) -> RequestRecord:
        record = REQUEST.get(RequestRecord())
        record.engine = self._engine
        return record
