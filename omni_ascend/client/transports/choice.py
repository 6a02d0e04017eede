"""The transport for a server: gateway or bare engine, by WebSocket or the legacy API."""

from contextlib import suppress

from omni_ascend.client.transports.base import Events, Transport
from omni_ascend.client.transports.connection import NoGatewayError
from omni_ascend.client.transports.gateway import GatewayTransport
from omni_ascend.client.transports.server import Server
from omni_ascend.protocol.turn import Turn


def transport_of(server: Server) -> Transport:
    # A question to a gateway starts quicker without the planner and requests.
    if server.protocol == "legacy":
        from omni_ascend.client.transports.legacy import LegacyBare, LegacyGateway

        return LegacyGateway(server) if server.is_gateway else LegacyBare(server)
    if server.is_gateway:
        return GatewayTransport(server)
    from omni_ascend.client.transports.bare import BareTransport

    return BareTransport(server)


def answer_question(server: Server, turn: Turn) -> Events:
    """A gateway names itself in its handshake, so a first question needs no request before it."""
    needs_status = len(turn.messages) > 1 or turn.voice
    if server.protocol == "ws" and not server.has_been_asked and not needs_status:
        with suppress(NoGatewayError):
            yield from GatewayTransport(server).answer(turn, fit_history=True)
            return
    yield from transport_of(server).answer(turn, fit_history=True)
