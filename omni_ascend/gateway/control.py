"""The routes that never queue: health, status, close, and a look at a prompt."""

from dataclasses import asdict

from aiohttp import web

from omni_ascend.errors import RefusedError
from omni_ascend.gateway.backend.requests import prepare_input
from omni_ascend.gateway.state import GATEWAY, visit_of
from omni_ascend.gateway.transport.access import DEMO_PREFIX, HEALTH_PATHS
from omni_ascend.gateway.transport.request_body import read_json
from omni_ascend.protocol.prompt import NO_THOUGHT, labelled, render
from omni_ascend.protocol.turn import Turn
from omni_ascend.reasons import Reason
from omni_ascend.version import VERSION


def routes() -> list[web.RouteDef]:
    return [
        *(web.get(path, _health) for path in HEALTH_PATHS),
        web.get("/status", _status),
        web.post("/sessions/{id}/close", _close),
        web.post(DEMO_PREFIX + "/sessions/{id}/close", _close),
        web.post("/v1/prompt", _prompt),
    ]


async def _health(request: web.Request) -> web.Response:
    gateway = request.app[GATEWAY]
    if gateway.pool.healthy and not gateway.draining:
        return web.json_response({"engine": "comni", "status": "ok"})
    status = "draining" if gateway.draining else gateway.pool.reason_to_wait
    return web.json_response({"engine": "comni", "status": status}, status=503)


async def _status(request: web.Request) -> web.Response:
    gateway = request.app[GATEWAY]
    capabilities = gateway.pool.capabilities
    return web.json_response(
        {
            "node": gateway.node,
            "key": visit_of(request).caller.key_name,
            "queue": gateway.pool.waiting,
            "waiting": gateway.pool.describe_waiting(),
            "calls": not gateway.settings.no_calls,
            "engines": gateway.pool.describe(),
            "version": VERSION,
            "simulated": gateway.simulated,
            "draining": gateway.draining,
            "context": capabilities.context,
            "max_message_mb": gateway.settings.max_message_mb,
            "speech": capabilities.speech,
            "speech_problem": capabilities.speech_problem or None,
            "voices": [voice.name for voice in gateway.voices.listing()],
            "default_voice": gateway.voices.default and gateway.voices.default.name,
            "transcription_language": gateway.settings.transcription_language,
            "vision": capabilities.vision,
            "media_root": str(gateway.media_folder),
            "warnings": (*gateway.warnings, *gateway.keys.warnings, *gateway.ledger.warnings),
            "environment": gateway.environment,
        }
    )


async def _close(request: web.Request) -> web.Response:
    session_id = request.match_info["id"]
    session = request.app[GATEWAY].sessions.get(session_id)
    if not session:
        raise RefusedError("session not found", reason=Reason.NOT_FOUND)
    session.end(None)
    return web.json_response({"ok": True, "closed": True, "session_id": session_id})


async def _prompt(request: web.Request) -> web.Response:
    """Takes the `input` of a turn, and tells what the model would be given."""
    visit = visit_of(request)
    capabilities = visit.gateway.pool.capabilities
    prepared = await prepare_input(visit, await read_json(request), Turn(()))
    if plan := prepared.text_plan:
        text, tokens = labelled([*plan.pieces, NO_THOUGHT]), plan.prompt_tokens
    else:
        text, tokens = render(prepared.turn, capabilities.vocabulary), prepared.prompt_tokens
    trimmed = prepared.trimmed
    found = {"prompt": text, "tokens": tokens, "context": capabilities.context}
    return web.json_response(found | {"trimmed": asdict(trimmed)} if trimmed.exchanges else found)
