"""One `/backend` session and its events, with the engine's fields and metrics."""

import base64
import codecs
import json
import os
import threading
import time
from typing import Any

from omni_ascend.simulator.api.websocket import WebSocket
from omni_ascend.simulator.model import images
from omni_ascend.simulator.model.state import Model


class Session:
    def __init__(self, socket: WebSocket) -> None:
        self.socket = socket
        self.id = os.urandom(16).hex()
        self.active = False  # the close route knows it only once it is

    def send(self, event_type: str, **fields: Any) -> None:
        event = {"type": event_type, "session_id": self.id, **fields}
        event["server_send_ts"] = time.time()
        self.socket.send(json.dumps(event, ensure_ascii=False, separators=(",", ":")))


def metrics(model: Model, **figures: float) -> dict[str, Any]:
    """The engine leaves out every figure that is zero."""
    figures = {"kv_cache_length": len(model.context), **figures}
    return {"backend": "llama.cpp-omni"} | {key: n for key, n in figures.items() if n > 0}


class Response:
    """The answer to one input. Speech goes to the newest response, whichever text it is for."""

    def __init__(self, session: Session, model: Model, response_id: str) -> None:
        self._session, self._model, self._id = session, model, response_id
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._started = self._prefilled = time.monotonic()
        self._generated: float | None = None
        self._has_image = False
        self._streaming = True
        self._held_audio: list[bytes] | None = None
        self._audio_lock = threading.Lock()
        self.text = ""
        self.sent_audio = False

    def start_generating(self, *, has_image: bool, streaming: bool = True) -> None:
        self._prefilled, self._has_image, self._streaming = time.monotonic(), has_image, streaming
        self._held_audio = None if streaming else []

    def add_text(self, fragment: bytes, *, final: bool = False) -> None:
        text = self._decoder.decode(fragment, final)
        self.text += text
        if text and self._streaming:
            self._delta("text", text=text, metrics=self._metrics())

    def end_text(self) -> None:
        self.add_text(b"", final=True)
        self._generated = time.monotonic()

    def add_audio(self, samples: bytes) -> None:
        with self._audio_lock:
            if self._held_audio is not None:
                self._held_audio.append(samples)
                return
        self.sent_audio = True
        figures = metrics(self._model, wall_clock_ms=(time.monotonic() - self._started) * 1000)
        self._delta("audio", audio=base64.b64encode(samples).decode(), metrics=figures)

    def listen(self, *, decoded: bool) -> None:
        if not decoded:
            self._generated = self._prefilled
        self._delta("listen", metrics=self._metrics())

    def finish(self, *, tokens: int = 0, speech: bool = False) -> None:
        with self._audio_lock:
            audio, self._held_audio = b"".join(self._held_audio or []), None
        waited = time.monotonic() - (self._generated or self._prefilled)
        self._session.send(
            "response.done",
            response_id=self._id,
            text=self.text,
            reason="turn_end",
            audio=base64.b64encode(audio).decode() or None,
            metrics=self._metrics(n_tokens=tokens, cost_tts_ms=waited * 1000 if speech else 0),
        )

    def _delta(self, kind: str, **fields: Any) -> None:
        self._session.send("response.output.delta", kind=kind, response_id=self._id, **fields)

    def _metrics(self, **figures: float) -> dict[str, Any]:
        now = time.monotonic()
        generate_ms = ((self._generated or now) - self._prefilled) * 1000
        return metrics(
            self._model,
            prefill_ms=(self._prefilled - self._started) * 1000,
            generate_ms=generate_ms,
            wall_clock_ms=(now - self._started) * 1000,
            cost_llm_ms=generate_ms,
            vision_slices=int(self._has_image),
            vision_tokens=images.POSITIONS if self._has_image and self._model.has_vision else 0,
            **figures,
        )
