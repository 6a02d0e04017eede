"""The vocoder's prompt: read from a cache, else computed from a bundle and perhaps exported."""

import hashlib
import os
from pathlib import Path

from omni_ascend.simulator import layout
from omni_ascend.simulator.files import gguf_file
from omni_ascend.simulator.model.speech import leave_file
from omni_ascend.simulator.process import log

_SPEAKER_BYTES, _TOKEN_BYTES, _FRAME_BYTES = 192 * 4, 4, 80 * 4
_LOOKAHEAD = 3
# The engine no longer reads GGUF files of version 1.
_MAGIC = (b"GGUF\2", b"GGUF\3")


def load_prompt(cache: Path) -> str | None:
    """The SHA-256 of the cache that decides the timbre, or None if there is no prompt."""
    log.note(f"Token2Wav: using prompt_cache from {cache}")
    content = cache.read_bytes() if cache.is_file() else b""
    if not content.startswith(_MAGIC):
        content = _from_bundle()
    return hashlib.sha256(content).hexdigest() if content else None


def _from_bundle() -> bytes:
    try:
        speaker, tokens, mel = (Path(name).read_bytes() for name in layout.PROMPT_BUNDLE)
    except OSError:
        return b""
    count, rest = divmod(len(tokens), _TOKEN_BYTES)
    fits = count > _LOOKAHEAD and len(mel) == (count - _LOOKAHEAD) * 2 * _FRAME_BYTES
    if rest or not fits or len(speaker) != _SPEAKER_BYTES:
        return b""
    digest = hashlib.sha256(speaker + tokens + mel).hexdigest()
    content = gguf_file("simulated", {"simulated.bundle": digest})
    folder = Path(os.environ.get("T2W_EXPORT_CACHE_DIR") or os.devnull)
    if folder.is_dir() and not (exported := folder / "prompt_cache.gguf").exists():
        leave_file(exported, content)
    return content
