from functools import partial

from aiohttp import web

from omni_ascend.gateway.live.session import LiveSession
from omni_ascend.gateway.openai import models, voices
from omni_ascend.gateway.openai.chat import complete
from omni_ascend.gateway.openai.speech import speak
from omni_ascend.gateway.openai.transcription import transcribe
from omni_ascend.gateway.realtime.session import RealtimeSession


def routes() -> list[web.RouteDef]:
    return [
        web.get("/v1/models", models.list_all),
        web.get("/v1/models/{name:.+}", models.retrieve),
        web.post("/v1/chat/completions", complete),
        web.get("/v1/realtime", RealtimeSession.serve),
        web.get("/v1/live/sessions", LiveSession.serve),
        web.get("/v1/audio/voices", voices.list_all),
        web.post("/v1/audio/speech", speak),
        web.post("/v1/audio/transcriptions", partial(transcribe, translate=False)),
        web.post("/v1/audio/translations", partial(transcribe, translate=True)),
    ]
