"""One connection to `/backend`, from `session.init` to the end of its handler."""

import os
import time
from contextlib import suppress
from pathlib import Path

from omni_ascend.simulator.api.events import Response, Session, metrics
from omni_ascend.simulator.api.fields import decode_base64, parse_json
from omni_ascend.simulator.api.messages import (
    ChatMessage,
    InitMessage,
    InputMessage,
    RefusalError,
    system_text,
    user_text,
)
from omni_ascend.simulator.api.websocket import WebSocket
from omni_ascend.simulator.control.knobs import InjectedFault
from omni_ascend.simulator.model import prompts
from omni_ascend.simulator.model.audio import float_wav
from omni_ascend.simulator.model.decoding import Decode, DecodeOutcome
from omni_ascend.simulator.model.speech import leave_file
from omni_ascend.simulator.model.state import AUDIO_ONLY, OMNI, Model, PrefillRequest, Setup
from omni_ascend.simulator.process import log
from omni_ascend.simulator.process.crashes import NativeError, abort, segfault
from omni_ascend.simulator.process.engine import SimulatedEngine


def serve_backend(engine: SimulatedEngine, socket: WebSocket) -> None:
    try:
        if (first := socket.read()) is None:
            log.warning("WS /backend: failed to read init message")
            return
        try:
            init = InitMessage(parse_json(first))
        except ValueError as error:
            log.error(f"WS /backend: session.init parse failed: {error}")
            return
        BackendHandler(engine, Session(socket), init).run()
    except NativeError as error:
        abort(error)
    finally:
        socket.close()


class BackendHandler:
    def __init__(self, engine: SimulatedEngine, session: Session, init: InitMessage) -> None:
        self._engine, self._session, self._init = engine, session, init
        self._scratch = Path(os.environ.get("TMPDIR") or "/tmp") / "omni_ws"
        self._input_files: list[Path] = []
        self._inputs = 0

    def run(self) -> None:
        engine, session = self._engine, self._session
        try:
            self._scratch.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            what = f"filesystem error: cannot create directories: {error.strerror}"
            kind = "std::filesystem::__cxx11::filesystem_error"
            raise NativeError(kind, f"{what} [{self._scratch}]") from None
        if not engine.admit(session):
            log.error("WS /backend: session.init rejected — active session exists")
            return
        try:
            self._converse(self._open())
        except RefusalError as refusal:
            session.send("session.closed", reason=str(refusal))
            engine.release(session)
        else:
            log.info(f"WS /backend: session {session.id} disconnected")
            session.send("session.closed", reason="client_disconnected")
            engine.end_session(session)
        for path in self._input_files:
            with suppress(OSError):
                path.unlink()

    def _open(self) -> Model:
        engine, init, session = self._engine, self._init, self._session
        setup = Setup(init.mode == "full_duplex", init.use_tts, self._scratch / session.id)
        with engine.model_lock:
            if InjectedFault.CRASH_IN_SPEECH_WAIT in engine.knobs.faults and engine.speech_waits:
                segfault()
            if (model := engine.model_for_session(setup)) is None:
                raise RefusalError("omni_init_failed")
            model.configure(init.config)
            if init.system_prompt:
                model.templates[OMNI].closing = init.system_prompt
            if init.voice or model.duplex:
                self._write_system_turn(model)
        session.active = True
        session.send("session.created", mode=init.mode, metrics=metrics(model))
        log.info(f"WS /backend: session {session.id} activated, mode={init.mode}")
        return model

    def _write_system_turn(self, model: Model) -> None:
        voice = self._save_audio(self._init.voice)
        if self._init.voice and not voice:
            raise RefusalError("voice_audio_decode_failed")
        model.prefill(PrefillRequest(audio_path=voice, index=0))
        if voice:
            self._input_files.pop().unlink(missing_ok=True)
            self._inputs += 1

    def _converse(self, model: Model) -> None:
        responses = 0
        while (raw := self._session.socket.read()) is not None:
            try:
                message = parse_json(raw)
            except ValueError:
                raise RefusalError("invalid_json") from None
            request = InputMessage(message)
            responses += 1
            self._inputs += 1
            response = Response(self._session, model, f"{self._session.id}_resp_{responses}")
            model.on_audio = response.add_audio
            if model.duplex:
                self._answer_chunk(model, request, response)
            else:
                self._answer_turn(model, request, response)

    def _answer_turn(self, model: Model, request: InputMessage, response: Response) -> None:
        if request.messages is None:
            raise RefusalError("mode_mismatch")
        if not request.messages:
            raise RefusalError("empty_messages")
        engine, part = self._engine, self._last_user_part(request.messages, request.slice_limit)
        with engine.model_lock:
            if engine.session is not self._session:
                return
            engine.options.max_tokens = request.max_new_tokens
            for kind in (AUDIO_ONLY, OMNI):
                model.templates[kind] = (
                    prompts.speech_template(audio_only=kind == AUDIO_ONLY)
                    if request.speech
                    else prompts.text_template(system_text(request.messages))
                )
            if not model.has_system_prompt:
                model.prefill(PrefillRequest(index=0))
            before = len(model.context)
            if not model.prefill(part):
                raise RefusalError("prefill_failed")
            if engine.skips_first_wait:
                del model.context.cells[before:]
                log.error("llama_decode: failed to decode, ret = -1")
            decode = Decode(engine, model, speech=request.speech, on_text=response.add_text)
        if request.speech and not model.use_tts:
            segfault()
        response.start_generating(has_image=bool(part.image_path), streaming=request.streaming)
        if decode.run() is DecodeOutcome.INTERRUPTED:
            return
        response.end_text()
        if request.speech:
            self._wait_after_speech(model)
        response.finish(tokens=len(model.context) - before, speech=request.speech)

    def _wait_after_speech(self, model: Model) -> None:
        """Even past the end of the session. Speech in a later one starts the wait again."""
        # The vocoder takes its whole queue at once, so the queues look idle while it works.
        left = idle = self._engine.knobs.speech_idle_seconds
        self._engine.speech_waits.add(self._session.id)
        while left > 0:
            time.sleep(left)
            left = model.last_spoken + idle - time.monotonic()
        self._engine.speech_waits.remove(self._session.id)
        model.speech_switched_on = True

    def _last_user_part(self, messages: list[ChatMessage], slice_limit: int) -> PrefillRequest:
        asked = [each for each in messages if each.role == "user"]
        question = asked[-1] if asked else ChatMessage({})
        image_paths = list(filter(None, map(self._save_image, question.images)))
        audio_path = self._save_audio(question.clips[0]) if question.clips else ""
        if question.has_video:
            raise RefusalError("video_decode_failed")  # as on a machine without ffmpeg
        image_path = image_paths[-1] if image_paths else ""
        return PrefillRequest(
            audio_path, image_path, user_text(messages, question), self._inputs, slice_limit
        )

    def _answer_chunk(self, model: Model, request: InputMessage, response: Response) -> None:
        if request.messages is not None:
            raise RefusalError("mode_mismatch")
        if not request.audio:
            raise RefusalError("missing_audio")
        audio_path = self._save_audio(request.audio)
        image_path = self._save_image(request.frames[0]) if request.frames else ""
        with self._engine.model_lock:
            model.prefill(
                PrefillRequest(audio_path, image_path, b"", self._inputs, request.slice_limit)
            )
        response.start_generating(has_image=bool(request.frames))
        if request.force_listen:
            response.listen(decoded=False)  # the chunk stays queued, and delays all later ones
            return
        decode = Decode(self._engine, model, speech=model.use_tts, on_text=response.add_text)
        if decode.run() is DecodeOutcome.LISTENED:
            response.listen(decoded=True)
        response.end_text()
        if response.text or response.sent_audio:
            response.finish()

    def _save_audio(self, encoded: str) -> str:
        data = decode_base64(encoded)
        data = data[: len(data) // 4 * 4]
        return self._save(f"audio_.{self._inputs}.wav", float_wav(data)) if data else ""

    def _save_image(self, encoded: str) -> str:
        data = decode_base64(encoded)
        return self._save(f"image_.{self._inputs}.jpg", data) if data else ""

    def _save(self, name: str, content: bytes) -> str:
        """Inputs pass through files whose names are the same in every session and process."""
        path = self._scratch / name
        if not leave_file(path, content):
            return ""  # as if the input had not been sent
        self._input_files.append(path)
        return str(path)
