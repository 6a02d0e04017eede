"""Download, build, serve and talk to MiniCPM-o 4.5 on Huawei Ascend.

The names exported here are the whole public API.
"""

import importlib
from typing import TYPE_CHECKING, Any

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
    from omni_ascend.client.api import Client, Reply, ReplyStream
    from omni_ascend.client.inputs import Audio, Image, Video
    from omni_ascend.protocol.events import AudioDelta, TextDelta

__all__ = [
    "Audio",
    "AudioDelta",
    "BusyError",
    "Client",
    "EngineError",
    "Image",
    "LoadingError",
    "MediaError",
    "OmniError",
    "RefusedError",
    "Reply",
    "ReplyStream",
    "TextDelta",
    "UnavailableError",
    "UnreachableError",
    "UsageError",
    "Video",
    "__version__",
]

# Imported on first use, so that the command line starts quickly.
_HOMES = ("client.inputs", "protocol.events", "client.api")


def __getattr__(name: str) -> Any:
    for home in _HOMES if name in __all__ else ():
        if found := getattr(importlib.import_module(f"{__name__}.{home}"), name, None):
            return found
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
