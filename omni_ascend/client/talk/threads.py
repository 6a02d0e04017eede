"""The two threads of a live conversation: one sends on a clock, the other reads what comes."""

import threading
import time
from collections.abc import Callable, Iterator
from queue import SimpleQueue

from omni_ascend.client.talk.inputs import SILENCE, has_voice
from omni_ascend.client.talk.sound_devices import Player
from omni_ascend.client.transports.base import OpenCall
from omni_ascend.protocol.duplex import OPENING_LISTENS, Chunk
from omni_ascend.protocol.events import Listening
from omni_ascend.speech.turn_taking import Moment, TurnTaking

_POLL_SECONDS = 0.05
# More input than this waits here rather than on the server, which limits its backlog.
_MOST_UNANSWERED = 10
_LOST_ANSWER_SECONDS = 8
_LEAVE_SECONDS = 2


class Line:
    """Keeps real time however slowly `moments` is read. That ends with None or an exception."""

    def __init__(
        self, call: OpenCall, chunks: Iterator[Chunk], player: Player | None, max_reply: float
    ) -> None:
        self.moments: SimpleQueue[Moment | Exception | None] = SimpleQueue()
        self.input_ended = threading.Event()
        self._call = call
        self._chunks = chunks
        self._player = player
        self._max_reply = max_reply
        self._turns = TurnTaking()
        self._changed = threading.Condition()
        self._over = threading.Event()
        self._began = time.monotonic()
        self._threads = [
            threading.Thread(target=self._guarded, args=[work], daemon=True)
            for work in (self._send, self._receive)
        ]
        for thread in self._threads:
            thread.start()

    def hang_up(self) -> None:
        self._end(None)

    def close(self) -> None:
        self.hang_up()
        for thread in self._threads:
            thread.join(_LEAVE_SECONDS)

    def _now(self) -> float:
        return time.monotonic() - self._began

    def _guarded(self, work: Callable[[], None]) -> None:
        try:
            work()
        except Exception as error:
            self._end(error)

    def _end(self, error: Exception | None) -> None:
        with self._changed:
            if not self._over.is_set():
                self._over.set()
                self.moments.put(error)
                self._changed.notify_all()

    def _send(self) -> None:
        due, sent = 0.0, 0
        for chunk in self._chunks:
            due += 1
            if not self._wait_for_turn(due, _MOST_UNANSWERED) or self.input_ended.is_set():
                break
            self._transmit(chunk, self._now() - due)
            sent += 1
        # The opening chunks are heard but never spoken to, so a short input needs one after them.
        while 0 < sent <= OPENING_LISTENS and self._wait_for_turn(sent + 1, _MOST_UNANSWERED):
            self._transmit(Chunk(SILENCE.audio, self._call.padding_frame), 0)
            due = sent = sent + 1
        with self._changed:
            self._turns.end_input()
        # The model speaks only in answer to a chunk, so it needs silence to finish on.
        for _ in range(int(self._max_reply)):
            due = max(due + 1, self._now())
            if not self._wait_for_turn(due, 1) or self._turns.concluded:
                break
            self._transmit(SILENCE, 0)
        self._wait_for_turn(0, 0)
        while not self._turns.speech_is_over(self._now()) and not self._over.wait(_POLL_SECONDS):
            pass
        if self._player and not self._over.is_set():
            self._player.wait_until_within(0)
        with self._changed:
            self._publish(self._turns.finish(self._now()))
        self._end(None)

    def _wait_for_turn(self, due: float, most_unanswered: int) -> bool:
        """False if the conversation is over."""
        self._over.wait(max(0, due - self._now()))
        server = self._call.server
        with self._changed:
            while self._turns.unanswered > most_unanswered and not self._over.is_set():
                maybe_lost = self._turns.unanswered <= self._call.losable_answers
                if self._changed.wait(_LOST_ANSWER_SECONDS if maybe_lost else server.timeout):
                    continue
                if not maybe_lost:
                    raise server.silent()
                break
        return not self._over.is_set()

    def _transmit(self, chunk: Chunk, late_by: float) -> None:
        with self._changed:
            self._publish(self._turns.send(self._now(), voiced=has_voice(chunk), late_by=late_by))
            if self._turns.sent <= self._call.assumed_listens:
                self._publish(self._turns.receive(self._now(), Listening(), self._turns.sent))
        self._call.send(chunk)

    def _receive(self) -> None:
        while not self._over.is_set():
            event, chunk = self._call.receive(_POLL_SECONDS)
            assumed = isinstance(event, Listening) and chunk and chunk <= self._call.assumed_listens
            if event and not assumed:
                with self._changed:
                    self._publish(self._turns.receive(self._now(), event, chunk))
                    self._changed.notify_all()

    def _publish(self, moments: list[Moment]) -> None:
        if self._over.is_set():
            return
        # Speech that is dropped on arrival must not reach the device at all.
        dropped = any(moment.kind == "dropped" for moment in moments)
        for moment in moments:
            self.moments.put(moment)
            if self._player and moment.pcm and not dropped:
                self._player.write(moment.pcm)
        if self._player and dropped:
            self._player.drop(self._turns.kept_seconds)
