"""Which responses of a session are running, and what waits for them to end."""

from collections.abc import Callable
from dataclasses import dataclass

from omni_ascend.errors import RefusedError
from omni_ascend.gateway.realtime.conversation import AnnouncedItems
from omni_ascend.gateway.realtime.response import Response, ResponseRequest
from omni_ascend.gateway.realtime.transcripts import Transcripts
from omni_ascend.gateway.voice_sessions.events import VoiceSession
from omni_ascend.reasons import Reason

# Beside the one that writes to the conversation.
_MOST_OUT_OF_BAND = 4


@dataclass
class Replies:
    _session: VoiceSession
    _conversation: AnnouncedItems
    # Is told how long the reply that has ended lasts, or None when one begins.
    _on_floor: Callable[[float | None], None]
    _on_end: Callable[[], None]
    transcripts: Transcripts
    _owed: ResponseRequest | None = None

    def __post_init__(self) -> None:
        self.running: dict[str, Response] = {}

    @property
    def current(self) -> Response | None:
        """The one that writes to the conversation."""
        return next((each for each in self.running.values() if each.request.is_kept), None)

    @property
    def size(self) -> int:
        return sum(each.request.size for each in self.running.values())

    def check_free(self, *, is_kept: bool) -> None:
        rivals = [each for each in self.running.values() if each.request.is_kept == is_kept]
        if len(rivals) >= (1 if is_kept else _MOST_OUT_OF_BAND):
            raise RefusedError(
                f"The conversation already has an active response in progress: {rivals[0].id}.",
                "Wait for its `response.done`, or cancel it.",
                reason=Reason.CONVERSATION_ALREADY_HAS_ACTIVE_RESPONSE,
            )

    def start(self, request: ResponseRequest) -> None:
        self.check_free(is_kept=request.is_kept)
        self.transcripts.pause()
        response = Response(self._session, request, self._conversation, self._ended)
        self.running[response.id] = response
        if request.is_kept:
            self._on_floor(None)

    def start_when_free(self, request: ResponseRequest) -> None:
        if self.current:
            self._owed = request
        else:
            self.start(request)

    def interrupt(self) -> None:
        self._owed = None
        if response := self.current:
            response.cancel("turn_detected")

    def cancel(self, response_id: str) -> None:
        """Without an id, the one that writes to the conversation."""
        if not (response := self.running.get(response_id) if response_id else self.current):
            # LiveKit knows this error by its first two words.
            raise RefusedError(
                "Cancellation failed: no such response is in progress.",
                reason=Reason.RESPONSE_CANCEL_NOT_ACTIVE,
            )
        response.cancel("client_cancelled")

    def close(self) -> None:
        self._owed = None
        for response in list(self.running.values()):
            response.cancel(None)
        self.transcripts.pause()

    def _ended(self, response: Response) -> None:
        del self.running[response.id]
        self._on_end()
        if response.request.is_kept:
            self._on_floor(response.audio_ms / 1000)
            if owed := self._owed:
                self._owed = None
                self.start(owed)
        if not self.running:
            self.transcripts.resume()
