"""A response as it grows, with the events that tell of each step. No I/O."""

import time
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import count

from omni_ascend.errors import OmniError
from omni_ascend.gateway.openai.tool_messages import ToolUse
from omni_ascend.gateway.parsing.options import unless_empty
from omni_ascend.gateway.responses.store import Entry, hosted_id
from omni_ascend.protocol.events import Done, Event, TextDelta, ThoughtDelta
from omni_ascend.protocol.failures import error_body
from omni_ascend.protocol.tools.offers import ToolCall
from omni_ascend.protocol.turn import Notice, Text
from omni_ascend.protocol.wire import Json, write_logprobs, write_notices


class ResponseDraft:
    """An event shares values with the response, so send each before asking for the next."""

    def __init__(self, node: str, settings: Json) -> None:
        self._new_id = partial(hosted_id, node=node)
        self._numbers = count()
        self._output: list[Json] = []
        # The message or the reasoning that is being written.
        self._open: Json | None = None
        # The finished items, by their ids.
        self.entries: dict[str, Entry] = {}
        self.response: Json = {
            "id": self._new_id("resp"),
            "object": "response",
            "created_at": int(time.time()),
            "status": "in_progress",
            "error": None,
            "incomplete_details": None,
            "output": self._output,
            "usage": None,
            **settings,
        }
        self._has_begun = False

    def take(self, event: Event | ToolCall) -> Iterator[Json]:
        """After `Done`, the response is whole, and `last_event` says so."""
        if not self._has_begun:
            self._has_begun = True
            yield self._event("response.created", response=self.response)
            yield self._event("response.in_progress", response=self.response)
        if isinstance(event, TextDelta):
            yield from self._write("message", event.text)
        elif isinstance(event, ThoughtDelta):
            yield from self._write("reasoning", event.text)
        elif isinstance(event, ToolCall):
            yield from self._call(event)
        elif isinstance(event, Done):
            yield from self._finish(event)

    def warn(self, notices: Sequence[Notice]) -> None:
        warnings = [*self.response.get("warnings", ()), *write_notices(notices)]
        self.response |= unless_empty(warnings=warnings)

    def last_event(self) -> Json:
        return self._event(f"response.{self.response['status']}", response=self.response)

    def fail(self, error: OmniError) -> Iterator[Json]:
        """Some clients heed only the first of these events, by its `error`, and some the second."""
        body = error_body(error)
        yield self._event("error", code=error.reason, message=str(error), param=None, **body)
        if self._open:
            self._open["status"] = "incomplete"
        self._note_failure(str(error))
        yield self.last_event()

    def _note_failure(self, message: str) -> None:
        error = {"code": "server_error", "message": message}  # only OpenAI's codes are allowed
        self.response |= {"status": "failed", "error": error, "store": False}

    def _write(self, kind: str, text: str) -> Iterator[Json]:
        if not self._open or self._open["type"] != kind:
            yield from self._close()
            yield from self._begin(kind)
        assert self._open
        [part] = self._open["content"]
        part["text"] += text
        if text:
            extras: Json = {"logprobs": []} if kind == "message" else {}
            yield self._part_event(f"response.{part['type']}.delta", delta=text, **extras)

    def _begin(self, kind: str) -> Iterator[Json]:
        item: Json
        part: Json
        if kind == "message":
            item = {"id": self._new_id("msg"), "role": "assistant"}
            part = {"type": "output_text", "text": "", "annotations": [], "logprobs": []}
        else:
            item = {"id": self._new_id("rs"), "summary": []}
            part = {"type": "reasoning_text", "text": ""}
        self._open = item = item | {"type": kind, "content": []}
        yield self._add(item)
        item["content"].append(part)
        yield self._part_event("response.content_part.added", part=part)

    def _close(self, status: str = "completed", logprobs: Sequence[Json] = ()) -> Iterator[Json]:
        if not (item := self._open):
            return
        [part] = item["content"]
        entry, extras = Entry("thought"), {}
        if item["type"] == "message":
            entry, extras = Entry("assistant", (Text(part["text"]),)), {"logprobs": list(logprobs)}
        part |= extras
        yield self._part_event(f"response.{part['type']}.done", text=part["text"], **extras)
        yield self._part_event("response.content_part.done", part=part)
        self._open = None
        yield self._end(item, entry, status)

    def _call(self, call: ToolCall) -> Iterator[Json]:
        yield from self._close()
        item = {"id": self._new_id("fc"), "type": "function_call", "arguments": ""}
        item |= {"call_id": call.id, "name": call.name}
        yield self._add(item)
        item["arguments"] = call.arguments
        name = "response.function_call_arguments"
        yield self._item_event(f"{name}.delta", delta=call.arguments)
        yield self._item_event(f"{name}.done", name=call.name, arguments=call.arguments)
        yield self._end(item, Entry("assistant", use=ToolUse((call,))), "completed")

    def _finish(self, done: Done) -> Iterator[Json]:
        status = "incomplete" if done.finish_reason == "length" else "completed"
        if not self._output:  # clients expect an item, even for an empty reply
            yield from self._begin("message")
        yield from self._close(status, write_logprobs(done.logprobs))
        self.response |= {"status": status, "usage": _usage(done)}
        if loop := done.degeneration:
            self._note_failure(loop.message)
        elif status == "completed":
            self.response["completed_at"] = int(time.time())
        else:
            self.response["incomplete_details"] = {"reason": "max_output_tokens"}
        self.warn(done.warnings)

    def _add(self, item: Json) -> Json:
        item["status"] = "in_progress"
        self._output.append(item)
        index = len(self._output) - 1
        return self._event("response.output_item.added", output_index=index, item=item)

    def _end(self, item: Json, entry: Entry, status: str) -> Json:
        item["status"], self.entries[item["id"]] = status, entry
        index = len(self._output) - 1
        return self._event("response.output_item.done", output_index=index, item=item)

    def _part_event(self, kind: str, **fields: object) -> Json:
        return self._item_event(kind, content_index=0, **fields)

    def _item_event(self, kind: str, **fields: object) -> Json:
        place = {"item_id": self._output[-1]["id"], "output_index": len(self._output) - 1}
        return self._event(kind, **place, **fields)

    def _event(self, kind: str, /, **fields: object) -> Json:
        return {"type": kind, "sequence_number": next(self._numbers), **fields}


def _usage(done: Done) -> Json:
    return {
        "input_tokens": done.prompt_tokens,
        "input_tokens_details": {"cached_tokens": done.cached_tokens, "cache_write_tokens": 0},
        "output_tokens": done.completion_tokens,
        "output_tokens_details": {"reasoning_tokens": done.thought_tokens},
        "total_tokens": done.prompt_tokens + done.completion_tokens,
    }
