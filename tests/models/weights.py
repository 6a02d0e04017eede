"""A small model set under the real names, and a way to download it."""

import hashlib
import random
from dataclasses import replace

from omni_ascend.models.download.progress import Progress
from omni_ascend.models.download.run import download
from omni_ascend.models.lockfile import Lock, load_lock
from omni_ascend.settings import Settings

LLM = "MiniCPM-o-4_5-F16.gguf"
AUDIO = "audio/MiniCPM-o-4_5-audio-F16.gguf"
VISION = "vision/MiniCPM-o-4_5-vision-F16.gguf"
VOICE = "token2wav-gguf/prompt_cache.gguf"
LLM_SIZE = 6_000_001
FILES = {
    file.path: random.Random(file.path).randbytes(LLM_SIZE if file.path == LLM else 5000)
    for file in load_lock(None).select("F16")
}
TOTAL = sum(map(len, FILES.values()))


def lock_for(files):
    bundled = load_lock(None)
    pinned = [
        replace(file, size=len(data), sha256=hashlib.sha256(data).hexdigest())
        for file in bundled.files
        if (data := files.get(file.path))
    ]
    return Lock(bundled.hubs, tuple(pinned))


def fetch(hub, folder, *, files=FILES, kind="modelscope", connections=4, progress=None):
    lock = lock_for(files)
    settings = Settings(folder, hub=kind, endpoint=hub.url, download_jobs=connections)
    fetched = download(folder, lock.select("F16"), lock, settings, progress or Progress())
    return [file.path for file in fetched]


def held(folder):
    """The model files in a folder, without the download's records."""
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*.gguf")}


def first(count, fault, path=LLM):
    """Apply `fault` to the first requests for one file."""
    turns = iter(range(count))
    return lambda call: call.file == path and next(turns, None) is not None and fault(call)


def always(fault, path=LLM):
    return lambda call: call.file == path and fault(call)
