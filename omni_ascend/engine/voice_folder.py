"""The engine finds its files beside the language model, so a voice is a folder of links."""

from pathlib import Path

VOCODER_FOLDER = "token2wav-gguf"
CACHE_NAME = "prompt_cache.gguf"


def link_models(model: Path, folder: Path, *, vision: bool = True) -> Path:
    """Link all but the vocoder's prompt into `folder`, and return the model's path there."""
    source = model.parent.absolute()
    vocoder = [entry for entry in (source / VOCODER_FOLDER).iterdir() if entry.name != CACHE_NAME]
    others = [model.name, "audio", "tts", *(["vision"] if vision else [])]
    (folder / VOCODER_FOLDER).mkdir(parents=True)
    for target in (*vocoder, *(source / name for name in others)):
        (folder / target.relative_to(source)).symlink_to(target)
    return folder / model.name
