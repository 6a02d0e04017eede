"""`/v1/responses`: make one, whole or as a stream of events, and get or delete it later."""

from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing

from aiohttp import web

from omni_ascend.errors import OmniError, RefusedError
from omni_ascend.gateway.answering.turns import answer, prepare
from omni_ascend.gateway.openai.models import model_id
from omni_ascend.gateway.openai.parameters import (
    cannot_honour,
    for_its_user,
    ignored_header,
    overflow_in_known_words,
)
from omni_ascend.gateway.parsing.fields import Fields
from omni_ascend.gateway.responses.draft import ResponseDraft
from omni_ascend.gateway.responses.input_items import NotKeptError
from omni_ascend.gateway.responses.request import ResponsesRequest, read_request
from omni_ascend.gateway.responses.store import WHY_NOT_KEPT, KeptResponse, ResponseStore, host_of
from omni_ascend.gateway.state import CALLER, Gateway, Visit, visit_of
from omni_ascend.gateway.transport.request_body import read_json
from omni_ascend.gateway.transport.streaming import Stream
from omni_ascend.phrases import phrase
from omni_ascend.protocol.preparing import Prepared
from omni_ascend.protocol.turn import Notice
from omni_ascend.protocol.wire import Json
from omni_ascend.reasons import Reason

# `deploy haproxy` routes by the ids in this much of a body, or else by the `host` in the query.
_SEEN_BY_BALANCER = 1_000_000
_NO_ROOM = Notice(
    Reason.IGNORED_PARAMETER, "The response is too large to be kept (--max-responses-mb)."
)


class _EventStream(Stream):
    def __init__(
        self, request: web.Request, headers: Mapping[str, str], draft: ResponseDraft
    ) -> None:
        super().__init__(request, headers)
        self._draft = draft

    async def send_failure(self, error: OmniError) -> None:
        for event in self._draft.fail(error):
            await self.send_event(event, event["type"])


class ResponsesApi:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._store = ResponseStore(gateway.settings.max_responses_mb * 2**20)

    def routes(self) -> list[web.RouteDef]:
        return [
            web.post("/v1/responses", self._create),
            web.get("/v1/responses/{id}", self._retrieve),
            web.delete("/v1/responses/{id}", self._delete),
        ]

    async def _create(self, request: web.Request) -> web.StreamResponse:
        try:
            return await self._respond(request)
        except NotKeptError as error:
            host = host_of(error.wanted_id)
            was_unseen = request.content.total_bytes > _SEEN_BY_BALANCER
            if not was_unseen or host in (None, self._gateway.node, request.query.get("host")):
                raise
            return web.Response(status=307, headers={"Location": f"responses?host={host}"})

    async def _respond(self, request: web.Request) -> web.StreamResponse:
        gateway, visit = self._gateway, visit_of(request)
        gateway.admit()
        with overflow_in_known_words(gateway.settings.context):
            body = await read_json(request)
            visit = for_its_user(visit, body)
            asked = await read_request(visit, self._store, body)
            del body  # or it would be held through the wait
            prepared = await prepare(visit, asked.turn, asked.rules, fit_history=asked.truncates)
        headers = ignored_header([*asked.ignored, *prepared.ignored])
        draft = ResponseDraft(gateway.node, {"model": model_id(gateway), **asked.echo})
        async with aclosing(self._events(visit, asked, prepared, draft)) as events:
            if not asked.stream:
                async for _ in events:
                    pass
                return web.json_response(draft.response, headers=headers)
            async with _EventStream(request, headers, draft) as stream:
                async for event in events:
                    await stream.send_event(event, event["type"])
            return stream.response

    async def _events(
        self, visit: Visit, asked: ResponsesRequest, prepared: Prepared, draft: ResponseDraft
    ) -> AsyncGenerator[Json, None]:
        """None comes before the first output, so that an earlier failure keeps its HTTP status."""
        async with aclosing(answer(visit, prepared)) as events:
            async for event in events:
                for told in draft.take(event):
                    yield told
        items = asked.items.without_oldest(prepared.trimmed.exchanges)
        if items.lost:
            message = phrase("Earlier exchanges were left out: {count}.", count=items.lost)
            draft.warn([Notice(Reason.HISTORY_TRIMMED, message)])
        # Before the last event, upon which a client may go on at once.
        read, response = [*items.system, *items.dialogue], draft.response
        if response["store"] and not self._store.keep(visit.caller, response, read, draft.entries):
            response["store"] = False
            draft.warn([_NO_ROOM])
        yield draft.last_event()

    async def _retrieve(self, request: web.Request) -> web.Response:
        if request.query.get("stream", "false").lower() != "false":
            raise cannot_honour(Fields({}), "stream", "a response's events are not kept")
        return web.json_response(body=self._find(request).body)

    async def _delete(self, request: web.Request) -> web.Response:
        self._find(request)
        response_id = request.match_info["id"]
        self._store.delete(request[CALLER], response_id)
        return web.json_response({"id": response_id, "object": "response", "deleted": True})

    def _find(self, request: web.Request) -> KeptResponse:
        if kept := self._store.response(request[CALLER], request.match_info["id"]):
            return kept
        raise RefusedError("No response has that id.", WHY_NOT_KEPT, reason=Reason.NOT_FOUND)
