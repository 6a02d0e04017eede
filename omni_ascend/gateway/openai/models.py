"""The one model, which answers to any name, since existing programs send their own."""

import time

from aiohttp import web

from omni_ascend.gateway.state import GATEWAY, Gateway
from omni_ascend.protocol.wire import Json

_STARTED = int(time.time())


def model_id(gateway: Gateway) -> str:
    return "minicpm-o-4.5-simulated" if gateway.simulated else "minicpm-o-4.5"


async def list_all(request: web.Request) -> web.Response:
    return web.json_response({"object": "list", "data": [_card(request.app[GATEWAY])]})


async def retrieve(request: web.Request) -> web.Response:
    return web.json_response(_card(request.app[GATEWAY]))


def _card(gateway: Gateway) -> Json:
    owner = "omni-ascend simulator" if gateway.simulated else "openbmb"
    card = {"id": model_id(gateway), "object": "model", "created": _STARTED, "owned_by": owner}
    # OpenAI has no field for it, so clients look for vLLM's or OpenRouter's.
    return card | dict.fromkeys(("max_model_len", "context_length"), gateway.settings.context)
