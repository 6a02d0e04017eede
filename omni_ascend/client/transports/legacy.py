"""A turn over the legacy HTTP API, in which media travel as files on the server's disk."""

import json
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import replace
from pathlib import Path

import requests

from omni_ascend.client.transports.bare import BareTransport, EngineSession, bare_tracker
from omni_ascend.client.transports.base import Events, engines_of
from omni_ascend.client.transports.gateway import GatewayTransport
from omni_ascend.client.transports.server import Server
from omni_ascend.client.transports.speech_folder import SpeechFolder
from omni_ascend.errors import OmniError, RefusedError
from omni_ascend.phrases import phrase
from omni_ascend.protocol import prompt, wire
from omni_ascend.protocol.engine_files import PREFILL_ROUTE, WAKE_SECONDS, prefill_request
from omni_ascend.protocol.events import Done, Event, TextDelta, Trimmed
from omni_ascend.protocol.history import without_oldest
from omni_ascend.protocol.plan import plan_turn
from omni_ascend.protocol.prompt import PromptPiece
from omni_ascend.protocol.reply import ReplyTracker
from omni_ascend.protocol.tiling import sender_for
from omni_ascend.protocol.turn import NamedVoice, Text, Turn, sample_of
from omni_ascend.protocol.wire import Json
from omni_ascend.reasons import Reason
from omni_ascend.support.disk import writing_in


class LegacyGateway(GatewayTransport):
    def _fit(self, turn: Turn) -> tuple[Turn, Trimmed]:
        """These routes cannot leave history out, so the gateway is asked beforehand."""
        sendable, trimmed = super()._fit(turn)
        if len(sendable.messages) > 1:
            trimmed = trimmed.then(Trimmed(**self._ask_for_prompt(sendable).get("trimmed", {})))
        return without_oldest(turn, trimmed.exchanges), trimmed

    def _answer(
        self, turn: Turn, on_open: Callable[[], object], warm: bool, fit_history: bool
    ) -> Events:
        server, status = self.server, self.status()
        if json.loads(server.probe("/health")[2])["status"] == "loading":
            raise server.loading()
        with _shared_folder(server, turn, status["media_root"]) as folder:
            able = engines_of(status, "omni") if turn.needs_omni_engine else status["engines"]
            if not any(engine["state"] == "ready" for engine in able):
                server.on_wait("The server is busy. Waiting for an engine.")
            calls = _Calls(server, turn, folder)
            voice, fields = turn.voice if turn.speak else None, {"system_prompt": turn.system}
            if isinstance(voice, NamedVoice):
                fields["voice"] = voice.name
            session_id = calls.init(**fields, session_id="new")["session_id"]
            calls.session = {"session_id": session_id}
            try:
                on_open()
                calls.prefill(sample_of(voice), header=True)
                for message in turn.messages:
                    for index, part in enumerate(message.parts):
                        role = message.role if index == 0 or message.role == "assistant" else ""
                        calls.prefill(part.text if isinstance(part, Text) else part, role=role)
                yield from calls.decode()
            finally:
                with suppress(OmniError):
                    server.request(f"/sessions/{session_id}/close", {})


class LegacyBare(BareTransport):
    recipe = "A"

    def _answer(
        self, turn: Turn, on_open: Callable[[], object], warm: bool, fit_history: bool
    ) -> Events:
        server, plan = self.server, plan_turn(turn, self.capabilities)
        with _shared_folder(server, turn) as folder:
            if self._is_loaded():
                # `omni_init` during another client's session crashes the engine.
                with EngineSession(server) as engine:
                    engine.open(wire.session_init("turn_based", use_tts=turn.speak))
            server.on_wait("The engine is loading the model.")
            calls, header = _Calls(server, turn, folder), plan.header
            calls.init(voice_clone_prompt=prompt.SYSTEM + header.lead, assistant_prompt=header.rest)
            on_open()
            calls.prefill(header.voice, header=True)
            vocabulary = self.capabilities.vocabulary
            body = prompt.body_of(turn.messages, vocabulary, speak=turn.speak)
            for piece in map(sender_for(turn), prompt.without_engine_breaks(body)):
                calls.prefill(piece)
            time.sleep(WAKE_SECONDS)  # or a new engine answers before it has read the prompt
            yield from calls.decode(bare_tracker(plan))


def _shared_folder(
    server: Server, turn: Turn, root: str | None = None
) -> AbstractContextManager[str]:
    """A folder that both sides see, if the turn needs one."""
    if not turn.speak and all(isinstance(part, Text) for part in turn.parts):
        return nullcontext(".")
    with suppress(OSError):
        if root or server.local:
            return tempfile.TemporaryDirectory(dir=root)
    raise RefusedError(
        phrase(
            "The legacy protocol passes media as files, and {url} does not share this disk.",
            url=server.url,
        ),
        "Use --protocol ws.",
        reason=Reason.NO_SHARED_DISK,
    )


class _Calls:
    def __init__(self, server: Server, turn: Turn, folder: str) -> None:
        self._server = server
        self._turn = turn
        self._folder = Path(folder)
        self.session: Json = {}

    def init(self, **fields: str) -> Json:
        body = {"media_type": 2, "use_tts": self._turn.speak, "output_dir": str(self._folder)}
        return self._server.call("/v1/stream/omni_init", body | fields)

    def decode(self, tracker: ReplyTracker | None = None) -> Iterator[Event]:
        """`tracker` judges the reply, which a gateway does itself."""
        turn, server = self._turn, self._server
        limit = -1 if turn.max_tokens is None else turn.max_tokens
        body = {"stream": True, "round_idx": 0, "n_predict": limit, **self.session}
        if turn.length_penalty is not None:
            body["length_penalty"] = turn.length_penalty
        speech = SpeechFolder(self._folder) if turn.speak else None
        done = Done("")
        with server.request("/v1/stream/decode", body, stream=True) as response:
            if not response.ok:
                raise server.refusal(response.status_code, response.content)
            for event in self._events(response):
                text = event.get("content") or ""
                if text := tracker.take(text) if tracker and text else text:
                    done = replace(done, text=done.text + text)
                    yield TextDelta(text)
                if tracker and tracker.degenerate:
                    # A bare engine heeds no limit on this route, so the loop may never end.
                    if speech:
                        tracker.note_unspoken("the reply was ended early")
                    speech = None
                    break
                if event.get("stop"):
                    done = replace(
                        done,
                        finish_reason=event.get("finish_reason", "stop"),
                        warnings=wire.read_notices(event),
                    )
                if event.pop("event", None) == "metrics":
                    done = replace(done, metrics=event)
                if speech:
                    yield from speech.new_pieces()
        if speech:
            yield from speech.remaining_pieces(expected=bool(done.text.strip()))
        if tracker:
            judged = tracker.done()
            done = replace(done, finish_reason=judged.finish_reason, warnings=judged.warnings)
        yield done

    def _events(self, response: requests.Response) -> Iterator[Json]:
        with suppress(requests.RequestException):
            for line in response.iter_lines(chunk_size=None):
                data = line.removeprefix(b"data:").strip()
                if data == b"[DONE]":
                    return
                event = json.loads(data) if data.startswith(b"{") else {}
                if "error" in event:
                    raise self._server.refusal(500, data)
                yield event
        raise self._server.lost()

    def prefill(self, segment: PromptPiece | None, *, header: bool = False, role: str = "") -> None:
        path = self._folder / "input"
        body, content = prefill_request(segment, str(path), header=header)
        body |= wire.frame_mark(segment)
        if content:
            with writing_in(self._folder.parent):
                path.write_bytes(content)
        self._server.call(PREFILL_ROUTE, body | self.session | ({"role": role} if role else {}))
