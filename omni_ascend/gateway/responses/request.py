"""The body of `POST /v1/responses`, as a turn and the form of its answer."""

import asyncio
from dataclasses import dataclass, replace

from omni_ascend.gateway.openai.parameters import Unsupported, read_metadata, refuse_unsupported
from omni_ascend.gateway.openai.reply_rules import read_rules
from omni_ascend.gateway.openai.tool_echo import describe_tools
from omni_ascend.gateway.parsing.fields import Fields
from omni_ascend.gateway.parsing.sampling import read_effort, read_sampling
from omni_ascend.gateway.responses.input_items import InputItems, InputReader
from omni_ascend.gateway.responses.store import ResponseStore
from omni_ascend.gateway.state import Visit
from omni_ascend.protocol.tools.offers import ReplyRules
from omni_ascend.protocol.turn import Sampling, Turn
from omni_ascend.protocol.wire import Json

_UNSUPPORTED = {
    "background": Unsupported("a response is made while its request waits", (False,)),
    "conversation": Unsupported("a conversation goes on by `previous_response_id` here"),
    "prompt": Unsupported("this server stores no prompts"),
    "moderation": Unsupported("there is no moderation model"),
}
_LOGPROBS = "message.output_text.logprobs"
_LONGEST_NAME = 128


@dataclass(frozen=True)
class ResponsesRequest:
    turn: Turn
    # None for plain chat.
    rules: ReplyRules | None
    items: InputItems
    # Whether old exchanges give way when the context is full.
    truncates: bool
    stream: bool
    # The settings, as the response repeats them.
    echo: Json
    ignored: tuple[str, ...]


async def read_request(visit: Visit, store: ResponseStore, body: Fields) -> ResponsesRequest:
    refuse_unsupported(body, _UNSUPPORTED)
    body.text("model")
    stream = body.flag("stream")
    truncation = body.choice("truncation", ("auto", "disabled"), "disabled")
    instructions, limit = body.text("instructions"), body.integer("max_output_tokens", 1)
    metadata, sampling = read_metadata(body), _sampling(body)
    form = body.child("text").child("format")

    items = await InputReader(visit, store).read(body, fit=truncation == "auto")
    system = [instructions, *(text for entry in items.system for text in entry.texts)]
    turn = Turn(
        await asyncio.to_thread(items.messages),
        "\n".join(filter(None, system)),
        max_tokens=limit,
        notices=items.notices,
        sampling=sampling,
    )
    uses = (entry.use for entry in items.dialogue)
    rules, left_out = await read_rules(visit, body, form, uses, is_flat=True)
    echo = await asyncio.to_thread(describe_tools, body, rules.tools if rules else (), left_out)
    echo |= {
        "instructions": instructions or None,
        "max_output_tokens": limit,
        "metadata": metadata or {},
        "parallel_tool_calls": body.flag("parallel_tool_calls", True),
        "previous_response_id": body.text("previous_response_id") or None,
        "store": body.flag("store", True),
        "temperature": sampling.temperature,
        "text": {"format": _describe_format(form)},
        "top_p": sampling.top_p,
        "truncation": truncation,
    }
    ignored = (*left_out, *body.unread())
    return ResponsesRequest(turn, rules, items, truncation == "auto", stream, echo, ignored)


def _sampling(body: Fields) -> Sampling:
    sampling = read_sampling(body, read_effort(body.child("reasoning"), "effort"))
    included = body.items("include")
    if any(each != _LOGPROBS for each in included):
        body.ignore("include")
    if _LOGPROBS in included and sampling.logprobs is None:
        return replace(sampling, logprobs=0, asked_as=(*sampling.asked_as, "include"))
    return sampling


def _describe_format(form: Fields) -> Json:
    if (kind := form.text("type") or "text") != "json_schema":
        return {"type": kind}
    name = form.text("name", "response", longest=_LONGEST_NAME)
    return {"type": kind, "name": name, "schema": form.values["schema"], "strict": True}
