"""The server under test, and what it says about itself."""

import time
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import urlsplit

from omni_ascend.client.transports.base import engines_of
from omni_ascend.client.transports.choice import transport_of
from omni_ascend.client.transports.server import Server
from omni_ascend.errors import EngineError, OmniError
from omni_ascend.phrases import phrase
from omni_ascend.protocol.turn import EngineKind, Message, Picture, Sampling, Text, Turn
from omni_ascend.protocol.wire import Json

_POLL_SECONDS = 0.2
_UP = ("ready", "busy")
_WAKE_UP = Turn(
    (Message("user", (Text("Hello"),)),), max_tokens=1, sampling=Sampling(engine="text")
)


@dataclass
class Target:
    server: Server
    # None for a bare engine, which has no /status.
    status: Json | None
    # A bare simulator shows what it is only by its replies.
    simulated: bool
    # Which kind of engine is asked. None if the server has only the omni engine.
    kind: EngineKind | None = None

    @classmethod
    def reach(cls, server: Server) -> "Target":
        status = transport_of(server).status()
        if not status:
            return cls(server, None, False)
        if all(engine["state"] == "starting" for engine in engines_of(status, "omni")):
            raise server.loading()
        kind: EngineKind | None = "omni" if engines_of(status, "text") else None
        return cls(server, status, status["simulated"], kind)

    def text_engine(self) -> "Target":
        """The same server's text engine, once it has loaded. Raises if it is down."""
        deadline = time.monotonic() + self.server.timeout
        while time.monotonic() < deadline:
            slot = self._first_slot()
            if slot["state"] in _UP:
                return replace(self, kind="text")
            if slot["state"] in ("restarting", "failed") and (error := slot["last_error"]):
                cause = phrase("The text engine is down. {cause}", cause=error["message"])
                raise EngineError(cause)
            if slot["state"] == "asleep":
                list(transport_of(self.server).answer(_WAKE_UP))
            time.sleep(_POLL_SECONDS)
        raise self.server.loading()

    def text_engine_is_up(self) -> bool:
        return self._first_slot()["state"] in _UP

    def _first_slot(self) -> Json:
        return engines_of(transport_of(self.server).status() or {}, "text")[0]

    @property
    def has_text_engine(self) -> bool:
        return self.kind is not None

    @property
    def bare(self) -> bool:
        return self.status is None

    @property
    def url(self) -> str:
        """Without any password, since reports get passed around."""
        parts = urlsplit(self.server.url)
        return parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()

    @property
    def environment(self) -> dict[str, Any]:
        return dict(self.status["environment"]) if self.status else {}

    @property
    def engines(self) -> int:
        return len(engines_of(self.status, "omni")) if self.status else 1

    def lacks(self, turn: Turn) -> str | None:
        """Why the server cannot be asked this. A bare engine can only be tried."""
        if not self.status:
            return None
        # Speech that the server has found broken is not lacking: asking for it shows the fault.
        if turn.speak and not (self.status["speech"] or self.status.get("speech_problem")):
            return "The server has no speech files."
        if any(isinstance(part, Picture) for part in turn.parts) and not self.status["vision"]:
            return "The server has no vision file."
        return None

    def refuses_calls(self) -> str | None:
        takes_calls = (self.status or {}).get("calls", True)
        return None if takes_calls else "The server runs with --no-calls."

    def failures(self) -> tuple[int, str] | None:
        """Restarts after a failure so far, and the last cause: the gateway's retries hide them."""
        with suppress(OmniError):
            if status := transport_of(self.server).status():
                engines = engines_of(status, "omni")
                if self.kind == "text":  # each slot tells of the same process
                    engines = engines_of(status, "text")[:1]
                if any(engine["mode"] != "turn_based" for engine in engines):
                    return None  # the next turn may restart it, which is no failure
                failed = [engine for engine in engines if engine["last_error"]]
                causes = [engine["last_error"]["message"] for engine in failed]
                return sum(map(_restarts_after_failures, failed)), " ".join(causes[-1:])
        return None

    def describe(self) -> Json:
        environment = self.environment
        if self.status:
            environment |= {
                "engines": self.engines,
                "placement": self.status["engines"][0]["placement"],
                "omni_ascend": self.status["version"],
            }
            if slots := engines_of(self.status, "text"):
                environment |= {"text_slots": len(slots), "text_device": slots[0]["device"]}
        return {
            "url": self.url,
            "kind": "bare engine" if self.bare else "gateway",
            "simulated": self.simulated,
            "environment": environment,
        }


def _restarts_after_failures(engine: Json) -> int:
    """A change of voice restarts an engine too."""
    return max(0, int(engine["restarts"] - engine.get("reloads", 0)))
