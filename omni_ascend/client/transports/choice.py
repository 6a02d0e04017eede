"""The one place that asks whether a server is a gateway or a bare engine."""

from contextlib import suppress

from omni_ascend.client.transports.base import Events, Transport
from omni_ascend.client.transports.connection import NoGatewayError
from omni_ascend.client.transports.gateway import GatewayTransport
from omni_ascend.client.transports.server import Server
from omni_ascend.protocol.turn import Turn
from omni_ascend.protocol.wire import GATEWAY_HEADER


def choose_transport(server: Server) -> Transport:
    status, headers, body = server.probe("/health")
    is_gateway = GATEWAY_HEADER in headers
    if not is_gateway and status != 200:
        raise server.refusal(status, body)
    # A question to a gateway starts quicker without the planner and requests.
    if server.protocol == "legacy":
        from omni_ascend.client.transports.legacy import LegacyBare, LegacyGateway

        return LegacyGateway(server) if is_gateway else LegacyBare(server)
    if is_gateway:
        return GatewayTransport(server)
    from omni_ascend.client.transports.bare import BareTransport

    return BareTransport(server)


def answer_question(server: Server, turn: Turn) -> Events:
    """A gateway names itself in its handshake, so a first question needs no request before it."""
    needs_status = len(turn.messages) > 1 or turn.voice
    if server.protocol == "ws" and not server.has_transport and not needs_status:
        with suppress(NoGatewayError):
            yield from GatewayTransport(server).answer(turn)
            return
    yield from server.transport.answer(turn)
