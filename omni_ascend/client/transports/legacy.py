"""A turn over the legacy HTTP API, in which media travel as files on the server's disk."""

import json
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path

import requests

from omni_ascend.client.transports.bare import bare_capabilities, bare_tracker, open_session
from omni_ascend.client.transports.connection import Connection
from omni_ascend.client.transports.server import Server
from omni_ascend.client.transports.speech_folder import SpeechFolder
from omni_ascend.errors import OmniError, RefusedError
from omni_ascend.protocol import prompt, wire
from omni_ascend.protocol.events import Done, Event, TextDelta
from omni_ascend.protocol.plan import plan_turn
from omni_ascend.protocol.prefill import CONFIG_ROUTE, PREFILL_ROUTE, WAKE_SECONDS, prefill_request
from omni_ascend.protocol.prompt import PromptPiece
from omni_ascend.protocol.reply import ReplyTracker
from omni_ascend.protocol.turn import Text, Turn
from omni_ascend.protocol.wire import Json
from omni_ascend.reasons import Reason

_INIT_ROUTE = "/v1/stream/omni_init"


def answer(server: Server, turn: Turn) -> Iterator[Event]:
    health = server.request("/health")
    is_gateway = wire.GATEWAY_HEADER in health.headers
    if not health.ok and not (is_gateway and health.json()["status"] != "loading"):
        raise server.refusal(health.status_code, health.content)
    with ExitStack() as stack:
        call = _Calls(server, turn, _shared_folder(server, turn, is_gateway, stack))
        if is_gateway:
            call.prepare_gateway(stack)
        else:
            call.prepare_engine()
        yield from call.decode()


def _shared_folder(server: Server, turn: Turn, is_gateway: bool, stack: ExitStack) -> Path:
    """A folder that both sides see, if the turn needs one."""
    if not turn.speak and all(isinstance(part, Text) for part in turn.parts):
        return Path()
    root = server.call("/status")["media_root"] if is_gateway else None
    with suppress(OSError):
        if is_gateway or server.local:
            return Path(stack.enter_context(tempfile.TemporaryDirectory(dir=root)))
    raise RefusedError(
        f"The legacy protocol passes media as files, and {server.url} does not share this disk.",
        "Use --protocol ws.",
        reason=Reason.NO_SHARED_DISK,
    )


class _Calls:
    def __init__(self, server: Server, turn: Turn, folder: Path) -> None:
        self._server = server
        self._turn = turn
        self._folder = folder
        self._session: Json = {}
        # A gateway judges the reply itself.
        self._tracker: ReplyTracker | None = None
        self._init = {"media_type": 2, "use_tts": turn.speak, "output_dir": str(folder)}

    def prepare_gateway(self, stack: ExitStack) -> None:
        turn, server = self._turn, self._server
        if not any(engine["state"] == "ready" for engine in server.call("/status")["engines"]):
            server.on_wait("The server is busy. Waiting for an engine.")
        init = self._init | {"system_prompt": turn.system, "session_id": "new"}
        self._session = {"session_id": server.call(_INIT_ROUTE, init)["session_id"]}
        stack.callback(self._close)
        self._prefill(turn.voice if turn.speak else None, header=True)
        for message in turn.messages:
            for index, part in enumerate(message.parts):
                role = message.role if index == 0 or message.role == "assistant" else ""
                self._prefill(part.text if isinstance(part, Text) else part, role=role)

    def prepare_engine(self) -> None:
        turn, capabilities = self._turn, bare_capabilities(self._server)
        plan = plan_turn(turn, capabilities)
        header, self._tracker = plan.header, bare_tracker(plan)
        self._make_sure_idle()
        prompts = {
            "voice_clone_prompt": prompt.SYSTEM + header.lead,
            "assistant_prompt": header.rest,
        }
        self._server.on_wait("The engine is loading the model.")
        self._server.call(_INIT_ROUTE, self._init | prompts)
        self._prefill(header.voice, header=True)
        for segment in prompt.body_of(turn.messages, capabilities.vocabulary):
            self._prefill(segment)
        time.sleep(WAKE_SECONDS)  # or a new engine answers before it has read the prompt

    def decode(self) -> Iterator[Event]:
        turn, server = self._turn, self._server
        limit = -1 if turn.max_tokens is None else turn.max_tokens
        body = {"stream": True, "round_idx": 0, "n_predict": limit, **self._session}
        speech = SpeechFolder(self._folder) if turn.speak else None
        done, tracker = Done(""), self._tracker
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

    def _prefill(
        self, segment: PromptPiece | None, *, header: bool = False, role: str = ""
    ) -> None:
        path = self._folder / "input"
        body, content = prefill_request(
            segment, str(path), header=header, max_slices=self._turn.max_slices
        )
        if content:
            path.write_bytes(content)
        self._server.call(PREFILL_ROUTE, body | self._session | ({"role": role} if role else {}))

    def _make_sure_idle(self) -> None:
        """`omni_init` during another client's session crashes the engine."""
        if self._server.post_quickly(CONFIG_ROUTE, {}):
            with ExitStack() as stack:
                init = wire.session_init("turn_based", use_tts=self._turn.speak)
                probe = open_session(stack.enter_context(Connection(self._server)), init, stack)
                probe.end_engine_session()

    def _close(self) -> None:
        with suppress(OmniError):
            self._server.request(f"/sessions/{self._session['session_id']}/close", {})
