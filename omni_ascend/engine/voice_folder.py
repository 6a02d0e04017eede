"""The engine finds its files beside the language model, so a voice is a folder of links."""

import shutil
from pathlib import Path

from omni_ascend.errors import RefusedError
from omni_ascend.protocol.voices import means_default
from omni_ascend.reasons import Reason
from omni_ascend.settings import Settings

VOCODER_FOLDER = "token2wav-gguf"
CACHE_NAME = "prompt_cache.gguf"


def cache_for(settings: Settings, edition: str | None) -> Path | None:
    """The vocoder's prompt for a profile's voice. None is the one that came with the weights."""
    if edition:
        return settings.home.absolute() / "voices" / edition / CACHE_NAME
    if means_default(settings.voice or ""):
        return None
    return settings.home.absolute() / "run" / "default-voice" / CACHE_NAME


def voice_gone() -> RefusedError:
    return RefusedError(
        "The voice has been removed or replaced since it was chosen.",
        "Choose a voice again.",
        reason=Reason.UNKNOWN_VOICE,
    )


def link_models(model: Path, folder: Path, cache: Path | None, *, vision: bool = True) -> Path:
    """Link the weights into `folder` with `cache` as their voice, and return the model's path."""
    source = model.parent.absolute()
    vocoder = [entry for entry in (source / VOCODER_FOLDER).glob("*") if entry.name != CACHE_NAME]
    others = [model.name, "audio", "tts", *(["vision"] if vision else [])]
    (folder / VOCODER_FOLDER).mkdir(parents=True)
    for target in (*vocoder, *(source / name for name in others)):
        (folder / target.relative_to(source)).symlink_to(target)
    if cache:
        keep_copy(cache, folder / VOCODER_FOLDER / CACHE_NAME)
    return folder / model.name


def keep_copy(cache: Path, copy: Path) -> None:
    """Unlike a symbolic link, the copy outlives `voices remove`."""
    try:
        copy.hardlink_to(cache)
    except FileNotFoundError:
        raise voice_gone() from None
    except OSError:  # another file system, or one without hard links
        shutil.copyfile(cache, copy)
