"""The `/v1/stream/*` routes. They act on the loaded model, whichever session it belongs to."""

import codecs
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from omni_ascend.simulator import layout
from omni_ascend.simulator.api.fields import lenient, strict
from omni_ascend.simulator.control import journal
from omni_ascend.simulator.control.knobs import InjectedFault
from omni_ascend.simulator.model.decoding import Decode, DecodeOutcome
from omni_ascend.simulator.model.state import OMNI, Model, PrefillRequest, Setup
from omni_ascend.simulator.process import log
from omni_ascend.simulator.process.crashes import NativeError, abort
from omni_ascend.simulator.process.engine import SimulatedEngine

Body = dict[str, Any]
# Given a way to send an event, it sends them all.
EventStream = Callable[[Callable[[str], None]], None]
_NOT_LOADED = "omni context not initialized"
_CALL_INIT = f"{_NOT_LOADED}. call /v1/stream/omni_init first"


class RequestError(Exception):
    """Answered with status 500 and the message."""


def omni_init(engine: SimulatedEngine, body: Body) -> Body:
    if "msg_type" not in body and "media_type" not in body:
        raise RequestError('"msg_type" or "media_type" must be provided')
    setup = Setup(
        duplex=strict(body, "duplex_mode", False),
        use_tts=strict(body, "use_tts", True),
        output_folder=Path(strict(body, "output_dir", "./tools/omni/output")),
        media_type=strict(body, "msg_type", strict(body, "media_type", OMNI)),
    )
    options = engine.options
    _check_files(engine, setup)
    with engine.model_lock:
        options.temperature = lenient(body, "temperature", options.temperature)
        options.seed = lenient(body, "seed", options.seed) % 2**32
        if (model := engine.load(setup)) is None:
            raise RequestError("omni_init failed")
    template = model.templates[OMNI]
    template.opening = strict(body, "voice_clone_prompt", template.opening)
    template.closing = strict(body, "assistant_prompt", template.closing)
    model.configure(body)
    log.info(f"omni_init: {_listening(model)} temp={options.temperature:.3f} seed={options.seed}")
    return _configuration(model) | {"seed": options.seed}


def _check_files(engine: SimulatedEngine, setup: Setup) -> None:
    if not engine.options.model:
        raise RequestError("LLM model path (-m) is required to derive omni model paths")
    needed = {"vision": layout.VISION, "audio": layout.AUDIO}
    needed |= {"tts": layout.TTS} if setup.use_tts else {}
    paths = {role: engine.beside_llm(name) for role, name in needed.items()}
    for role, path in {"LLM": Path(engine.options.model), **paths}.items():
        if not path.exists():
            raise RequestError(f"omni_init missing required model file ({role}): {path}")


def prefill(engine: SimulatedEngine, body: Body) -> Body:
    audio_path, index = body.get("audio_path_prefix"), body.get("cnt")
    if not isinstance(audio_path, str):
        raise RequestError('"audio_path_prefix" must be provided as string')
    if type(index) is not int:
        raise RequestError('"cnt" must be provided as integer')
    model = _loaded(engine, _CALL_INIT)
    request = PrefillRequest(
        audio_path=audio_path,
        image_path=strict(body, "img_path_prefix", ""),
        text=strict(body, "text", "").encode(),
        index=index,
        slice_limit=strict(body, "max_slice_nums", -1),
    )
    journal.record(engine.knobs.journal, "prefill", audio=bool(audio_path), index=index)
    with engine.model_lock:
        is_part = model.has_system_prompt
        ignored = (
            is_part and engine.session and InjectedFault.PREFILL_IGNORED in engine.knobs.faults
        )
        if not ignored and not model.prefill(request):
            raise RequestError("stream_prefill failed")
        if is_part and model.reading and not model.duplex:
            engine.skips_first_wait = False
    return {"success": True, "audio_path_prefix": audio_path, "cnt": index}


def decode(engine: SimulatedEngine, body: Body) -> Body | EventStream:
    model = _loaded(engine, _CALL_INIT)
    if (speech_round := strict(body, "round_idx", -1)) >= 0:
        model.speech_round = speech_round
    if strict(body, "stream", True):
        return lambda send: _stream(engine, model, send)
    with engine.model_lock:
        Decode(engine, model, speech=model.use_tts, on_text=lambda _: None).run()
    return {"success": True}


def _stream(engine: SimulatedEngine, model: Model, send: Callable[[str], None]) -> None:
    decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")

    def send_event(content: str = "", *, stop: bool = False, listen: bool = False) -> None:
        event = {"content": content, "end_of_turn": stop or listen, "is_listen": listen}
        send(compact_json(event | {"stop": stop}))

    def send_text(fragment: bytes) -> None:
        text = decoder.decode(fragment)
        # An echo of the user's text is spared: the real vocabulary seldom splits a character.
        if decoder.getstate()[0] and step.reply.scripted:
            what = "[json.exception.type_error.316] incomplete UTF-8 string"
            abort(NativeError("nlohmann::json_abi_v3_12_0::detail::type_error", what))
        if text:
            send_event(text)

    with engine.model_lock:
        step = Decode(engine, model, speech=model.use_tts, on_text=send_text)
        listened = step.run() in (DecodeOutcome.LISTENED, DecodeOutcome.MADE_TO_LISTEN)
    send_event(stop=not listened, listen=listened)
    send(compact_json({"event": "metrics"}))
    send("[DONE]")


def update_session_config(engine: SimulatedEngine, body: Body) -> Body:
    media_type = strict(body, "media_type", -1)
    model = _loaded(engine, _NOT_LOADED)
    if media_type > 0:
        model.media_type = media_type
    model.configure(body)
    log.info(f"update_session_config: {_listening(model)} (no KV reset)")
    return _configuration(model)


def compact_json(body: Body) -> str:
    return json.dumps(body, ensure_ascii=False, separators=(",", ":"), sort_keys=True)


def _loaded(engine: SimulatedEngine, message: str) -> Model:
    with engine.model_lock:
        if engine.model is None:
            raise RequestError(message)
        return engine.model


def _listening(model: Model) -> str:
    scale, count = model.listen_prob_scale, model.force_listen_count
    return f"listen_prob_scale={scale:.3f} force_listen_count={count}"


def _configuration(model: Model) -> Body:
    return {
        "success": True,
        "listen_prob_scale": model.listen_prob_scale,
        "force_listen_count": model.force_listen_count,
    }


ROUTES: dict[str, Callable[[SimulatedEngine, Body], Body | EventStream]] = {
    f"/v1/stream/{route.__name__}": route
    for route in (omni_init, prefill, decode, update_session_config)
}
