"""`/v1/audio/voices`, and the `voice` of every OpenAI route."""

from aiohttp import web

from omni_ascend.gateway.parsing.fields import Fields
from omni_ascend.gateway.state import GATEWAY, Gateway
from omni_ascend.protocol.turn import NamedVoice
from omni_ascend.protocol.voices import DEFAULT_NAME


async def list_all(request: web.Request) -> web.Response:
    voices = request.app[GATEWAY].voices
    names = [DEFAULT_NAME, *(voice.name for voice in voices.listing())]
    return web.json_response(
        {
            "voices": [{"id": name, "name": name} for name in names],
            "default": voices.default.name if voices.default else DEFAULT_NAME,
        }
    )


def read_voice(gateway: Gateway, fields: Fields) -> NamedVoice | None:
    """The stored voice in `fields.voice`, which is a name or `{"id": name}`."""
    voice = None
    if gateway.voices.offered:
        by_id = isinstance(fields.values.get("voice"), dict)
        name = fields.child("voice").text("id") if by_id else fields.text("voice")
        voice = gateway.voices.find(name)
    if not voice:
        fields.ignore("voice")
    return voice


def find_voice(gateway: Gateway, name: str) -> NamedVoice | None:
    """Programs send other servers' names. Where there is no choice, any means the default."""
    return gateway.voices.find(name) if gateway.voices.offered else None
