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
    from omni_ascend.client.conversation import Conversation
    from omni_ascend.client.fitting import Prompt
    from omni_ascend.client.inputs import Audio, Image, Video
    from omni_ascend.client.reading import Passage, Reading
    from omni_ascend.client.replies import Reply, ReplyStream
    from omni_ascend.client.talk_course import Moment
    from omni_ascend.client.talking import Talk
    from omni_ascend.client.transcript import Transcript
    from omni_ascend.client.wording import Difference
    from omni_ascend.protocol.events import AudioDelta, Notice, TextDelta
    from omni_ascend.protocol.subtitles import Segment

__all__ = [
    "Audio",
    "AudioDelta",
    "BusyError",
    "Client",
    "Conversation",
    "Difference",
    "EngineError",
    "Image",
    "LoadingError",
    "MediaError",
    "Moment",
    "Notice",
    "OmniError",
    "Passage",
    "Prompt",
    "Reading",
    "RefusedError",
    "Reply",
    "ReplyStream",
    "Segment",
    "Talk",
    "TextDelta",
    "Transcript",
    "UnavailableError",
    "UnreachableError",
    "UsageError",
    "Video",
    "__version__",
]

# Imported on first use, so that the command line starts quickly.
_HOMES = {
    "client.api": ("Client",),
    "client.conversation": ("Conversation",),
    "client.fitting": ("Prompt",),
    "client.inputs": ("Audio", "Image", "Video"),
    "client.replies": ("Reply", "ReplyStream"),
    "client.reading": ("Passage", "Reading"),
    "client.talk_course": ("Moment",),
    "client.talking": ("Talk",),
    "client.transcript": ("Transcript",),
    "client.wording": ("Difference",),
    "protocol.events": ("AudioDelta", "Notice", "TextDelta"),
    "protocol.subtitles": ("Segment",),
}

if not TYPE_CHECKING:  # or a type checker would accept any misspelt name

    def __getattr__(name: str) -> object:
        for home, names in _HOMES.items():
            if name in names:
                return getattr(importlib.import_module(f"{__name__}.{home}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
