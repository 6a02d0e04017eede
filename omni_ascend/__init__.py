"""Download, build, serve and talk to MiniCPM-o 4.5 on Huawei Ascend.

The names exported here are the whole public API.
"""

import importlib
from typing import TYPE_CHECKING

from omni_ascend.errors import (
    BusyError,
    EngineError,
    LoadingError,
    MediaError,
    OmniError,
    RefusedError,
    UnavailableError,
    UnreachableError,
    UsageError,
)
from omni_ascend.version import VERSION as __version__

if TYPE_CHECKING:
    from omni_ascend.client.api import Client
    from omni_ascend.client.asynchronous.api import AsyncClient, AsyncConversation
    from omni_ascend.client.asynchronous.streams import AsyncReplyStream, AsyncTalk
    from omni_ascend.client.chat.conversation import Conversation
    from omni_ascend.client.chat.inputs import Audio, Document, Image, Video
    from omni_ascend.client.chat.replies import Reply, ReplyInParts, ReplyStream, Usage
    from omni_ascend.client.jobs.reading import Reading
    from omni_ascend.client.jobs.results import CaseResult
    from omni_ascend.client.jobs.transcript import Transcript
    from omni_ascend.client.talk.call import Talk
    from omni_ascend.client.transports.base import Prompt
    from omni_ascend.protocol.events import AudioDelta, Logprob, TextDelta, ThoughtDelta
    from omni_ascend.protocol.turn import Notice
    from omni_ascend.speech.reading import Passage
    from omni_ascend.speech.subtitles import Segment
    from omni_ascend.speech.text_diff import Difference
    from omni_ascend.speech.turn_taking import Moment

__all__ = [
    "AsyncClient",
    "AsyncConversation",
    "AsyncReplyStream",
    "AsyncTalk",
    "Audio",
    "AudioDelta",
    "BusyError",
    "CaseResult",
    "Client",
    "Conversation",
    "Difference",
    "Document",
    "EngineError",
    "Image",
    "LoadingError",
    "Logprob",
    "MediaError",
    "Moment",
    "Notice",
    "OmniError",
    "Passage",
    "Prompt",
    "Reading",
    "RefusedError",
    "Reply",
    "ReplyInParts",
    "ReplyStream",
    "Segment",
    "Talk",
    "TextDelta",
    "ThoughtDelta",
    "Transcript",
    "UnavailableError",
    "UnreachableError",
    "Usage",
    "UsageError",
    "Video",
    "__version__",
]

# Imported on first use, so that the command line starts quickly.
_HOMES = {
    "client.api": ("Client",),
    "client.asynchronous.api": ("AsyncClient", "AsyncConversation"),
    "client.asynchronous.streams": ("AsyncReplyStream", "AsyncTalk"),
    "client.chat.conversation": ("Conversation",),
    "client.transports.base": ("Prompt",),
    "client.chat.inputs": ("Audio", "Document", "Image", "Video"),
    "client.chat.replies": ("Reply", "ReplyInParts", "ReplyStream", "Usage"),
    "client.jobs.results": ("CaseResult",),
    "client.jobs.reading": ("Reading",),
    "speech.reading": ("Passage",),
    "speech.turn_taking": ("Moment",),
    "client.talk.call": ("Talk",),
    "client.jobs.transcript": ("Transcript",),
    "speech.text_diff": ("Difference",),
    "protocol.events": ("AudioDelta", "Logprob", "TextDelta", "ThoughtDelta"),
    "protocol.turn": ("Notice",),
    "speech.subtitles": ("Segment",),
}

if not TYPE_CHECKING:  # or a type checker would accept any misspelt name

    def __getattr__(name: str) -> object:
        for home, names in _HOMES.items():
            if name in names:
                return getattr(importlib.import_module(f"{__name__}.{home}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
