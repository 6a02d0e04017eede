"""The public client for asyncio. Each method is made from the blocking one of the same name."""

from collections.abc import Callable, Coroutine
from functools import wraps
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, Self, TypeVar

from omni_ascend.client.api import Client
from omni_ascend.client.asynchronous.arguments import bind, on_loop
from omni_ascend.client.asynchronous.runner import in_thread
from omni_ascend.client.asynchronous.streams import AsyncReplyStream, AsyncStream, AsyncTalk
from omni_ascend.client.chat.conversation import Conversation
from omni_ascend.client.transports.server import BARE_CONTEXT, Protocol

if TYPE_CHECKING:
    from omni_ascend.client.jobs.results import CaseResult  # noqa: F401
    from omni_ascend.client.jobs.transcript import Transcript  # noqa: F401
    from omni_ascend.errors import OmniError  # noqa: F401
    from omni_ascend.protocol.events import AudioDelta  # noqa: F401
    from omni_ascend.speech.reading import Passage  # noqa: F401

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
Wrapped = TypeVar("Wrapped")


def _awaited_as(
    wrap: Callable[[Result], Wrapped], method: Callable[Concatenate[Any, Arguments], Result]
) -> Callable[Concatenate[Any, Arguments], Coroutine[Any, Any, Wrapped]]:
    @wraps(method, assigned=("__name__", "__doc__"))
    async def call(self: Any, /, *arguments: Any, **options: Any) -> Wrapped:
        return wrap(await in_thread(bind(method, self._blocking, *arguments, **options)))

    return call


def _awaited(
    method: Callable[Concatenate[Any, Arguments], Result],
) -> Callable[Concatenate[Any, Arguments], Coroutine[Any, Any, Result]]:
    return _awaited_as(lambda result: result, method)


def _streamed_as(
    wrap: Callable[[Callable[[], Any]], Wrapped], method: Callable[Concatenate[Any, Arguments], Any]
) -> Callable[Concatenate[Any, Arguments], Wrapped]:
    @wraps(method, assigned=("__name__", "__doc__"))
    def call(self: Any, /, *arguments: Any, **options: Any) -> Wrapped:
        return wrap(bind(method, self._blocking, *arguments, **options))

    return call


class AsyncConversation:
    """As `Conversation`, awaited. Made by `AsyncClient.conversation`."""

    def __init__(self, conversation: Conversation) -> None:
        self._blocking = conversation

    @property
    def history(self) -> list[tuple[str, str]]:
        return self._blocking.history

    @property
    def detail(self) -> bool:
        return self._blocking.detail

    stream = _streamed_as(AsyncReplyStream, Conversation.stream)
    chat = _awaited(Conversation.chat)
    preview = _awaited(Conversation.preview)
    decode = _awaited(Conversation.decode)
    truncate = _awaited(Conversation.truncate)
    reset = _awaited(Conversation.reset)
    save = _awaited(Conversation.save)


class AsyncClient:
    """As `Client`, awaited. Cancelling a task frees its engine, or its place in the queue."""

    def __init__(
        self,
        url: str | None = None,
        *,
        api_key: str | None = None,
        protocol: Protocol = "ws",
        timeout: float = 900,
        bare_context: int = BARE_CONTEXT,
        on_wait: Callable[[str], object] = lambda _: None,
    ) -> None:
        self._blocking = Client(
            url,
            api_key=api_key,
            protocol=protocol,
            timeout=timeout,
            bare_context=bare_context,
            on_wait=on_loop(on_wait),
        )

    @property
    def url(self) -> str:
        return self._blocking.url

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    close = _awaited(Client.close)
    conversation = _awaited_as(AsyncConversation, Client.conversation)
    stream = _streamed_as(AsyncReplyStream, Client.stream)
    chat = _awaited(Client.chat)
    chat_in_parts = _awaited(Client.chat_in_parts)
    batch = _streamed_as(AsyncStream[Any, "CaseResult"], Client.batch)
    transcribe = _awaited(Client.transcribe)
    transcribe_each = _streamed_as(
        AsyncStream[Any, "Transcript | OmniError"], Client.transcribe_each
    )
    speak = _awaited(Client.speak)
    stream_speech = _streamed_as(AsyncStream[Any, "AudioDelta | Passage"], Client.stream_speech)
    talk = _streamed_as(AsyncTalk, Client.talk)
