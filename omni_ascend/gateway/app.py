"""All the routes, behind the same checks."""

from aiohttp import web

from omni_ascend.gateway import control
from omni_ascend.gateway.backend.session import BackendSession
from omni_ascend.gateway.legacy.routes import LegacyApi
from omni_ascend.gateway.observing.request_log import RequestLog
from omni_ascend.gateway.openai.routes import routes as openai_routes
from omni_ascend.gateway.page.routes import routes as page_routes
from omni_ascend.gateway.responses.routes import ResponsesApi
from omni_ascend.gateway.state import GATEWAY, Gateway
from omni_ascend.gateway.transport import access
from omni_ascend.gateway.transport.failures import answer_failures
from omni_ascend.gateway.transport.origins import origin_is_listed
from omni_ascend.gateway.transport.revocation import REVOCATION, Revocation
from omni_ascend.protocol.wire import GATEWAY_HEADER
from omni_ascend.version import VERSION


def build_app(gateway: Gateway) -> web.Application:
    guard = access.Guard(gateway.settings, gateway.keys)
    app = web.Application(middlewares=[answer_failures, guard.check])
    app[GATEWAY], app[REVOCATION] = gateway, Revocation(gateway.keys, gateway.sessions)
    app.cleanup_ctx.append(app[REVOCATION].watch)
    app.on_response_prepare.append(_label)
    RequestLog(gateway.settings.home, gateway.metrics.count).attach(app)
    app.add_routes(
        [
            *control.routes(),
            web.get("/backend", BackendSession.serve),
            web.get(f"{access.DEMO_PREFIX}/backend", BackendSession.serve),
            *LegacyApi(gateway).routes(),
            *openai_routes(),
            *ResponsesApi(gateway).routes(),
            *page_routes(),
            web.get("/metrics", gateway.metrics.serve),
        ]
    )
    return app


async def _label(request: web.Request, response: web.StreamResponse) -> None:
    gateway = request.app[GATEWAY]
    response.headers[GATEWAY_HEADER] = f"{VERSION}; simulated" if gateway.simulated else VERSION
    origin = request.headers.get("Origin", "")
    if origin_is_listed(origin, gateway.settings):
        response.headers.update({"Access-Control-Allow-Origin": origin, "Vary": "Origin"})
        response.headers["Access-Control-Expose-Headers"] = "*"
