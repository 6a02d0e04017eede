"""A simulated installation: tiny GGUF files under the real names, and generated sounds."""

import os
import struct
from array import array
from collections.abc import Iterator
from pathlib import Path

from omni_ascend.simulator import layout
from omni_ascend.simulator.model import vocabulary
from omni_ascend.simulator.model.audio import INPUT_RATE, pcm16_wav, tone

TRAINED_CONTEXT = 40960
_TEST_CLIP = f"{layout.ASSETS}/test_case/audio_test_case/audio_test_case_{{:04}}.wav"
# Samples and hertz. The lengths are those of the engine's own files, so that prompts cost the same.
_SOUNDS = {
    layout.DEFAULT_VOICE: (96256, 200),
    _TEST_CLIP.format(0): (INPUT_RATE, 330),
    _TEST_CLIP.format(1): (INPUT_RATE, 440),
}

_UINT32, _INT32, _FLOAT32, _BOOL, _STRING, _ARRAY = 4, 5, 6, 7, 8, 9
_NORMAL, _UNKNOWN, _CONTROL, _BYTE = 1, 2, 3, 6
_ALIGNMENT = 32


def write_simulated_install(folder: Path) -> None:
    """Fill `folder`/models and `folder`/tools/omni/assets. Files that are right stay untouched."""
    for name, content in _contents():
        path = folder / name
        if path.is_file() and path.stat().st_size == len(content) and path.read_bytes() == content:
            continue
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_name(f".{os.urandom(6).hex()}.tmp")
        try:
            draft.write_bytes(content)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


def _contents() -> Iterator[tuple[str, bytes]]:
    yield f"models/{layout.LLM}", gguf_file("llama", _language_model_keys())
    for name in (layout.AUDIO, layout.VISION, layout.TTS, layout.PROJECTOR, *layout.VOCODER):
        yield f"models/{name}", gguf_file("simulated", {})
    for name, (samples, hertz) in _SOUNDS.items():
        yield name, pcm16_wav(tone(hertz, samples, INPUT_RATE), INPUT_RATE)


def _language_model_keys() -> dict[str, object]:
    types = dict.fromkeys(vocabulary.TOKENS, _NORMAL)
    types |= {vocabulary.UNKNOWN: _UNKNOWN} | dict.fromkeys(vocabulary.CONTROL_TOKENS, _CONTROL)
    types |= {f"<0x{byte:02X}>": _BYTE for byte in range(256)}
    tokens = [token.replace(" ", vocabulary.SPACE_MARK) for token in types]
    return {
        "llama.context_length": TRAINED_CONTEXT,
        "llama.embedding_length": 4096,
        "llama.block_count": 1,
        "llama.attention.head_count": 1,
        "llama.attention.head_count_kv": 1,
        "llama.attention.key_length": 64,
        "llama.attention.value_length": 64,
        "tokenizer.ggml.model": "llama",
        "tokenizer.ggml.tokens": tokens,
        "tokenizer.ggml.token_type": array("i", types.values()),
        "tokenizer.ggml.scores": array("f", [0] * len(tokens)),
        "tokenizer.ggml.unknown_token_id": tokens.index(vocabulary.UNKNOWN),
        "tokenizer.ggml.bos_token_id": tokens.index(vocabulary.START),
        "tokenizer.ggml.eos_token_id": tokens.index(vocabulary.END),
        "tokenizer.ggml.add_bos_token": False,
        "tokenizer.ggml.add_space_prefix": False,
    }


def gguf_file(architecture: str, keys: dict[str, object]) -> bytes:
    """A version 3 file with one tensor of zeros. The gguf package would bring numpy with it."""
    keys = {"general.architecture": architecture, "general.name": "simulated, no weights", **keys}
    head = b"GGUF" + struct.pack("<IQQ", 3, 1, len(keys))
    head += b"".join(_string(key) + _typed(value) for key, value in keys.items())
    head += _string("placeholder") + struct.pack("<IQIQ", 1, _ALIGNMENT // 4, 0, 0)
    return head + bytes(-len(head) % _ALIGNMENT + _ALIGNMENT)


def _typed(value: object) -> bytes:
    if isinstance(value, bool):
        return struct.pack("<I?", _BOOL, value)
    if isinstance(value, int):
        return struct.pack("<II", _UINT32, value)
    if isinstance(value, array):
        kind = _FLOAT32 if value.typecode == "f" else _INT32
        return struct.pack("<IIQ", _ARRAY, kind, len(value)) + value.tobytes()
    if isinstance(value, list):
        return struct.pack("<IIQ", _ARRAY, _STRING, len(value)) + b"".join(map(_string, value))
    return struct.pack("<I", _STRING) + _string(str(value))


def _string(text: str) -> bytes:
    return struct.pack("<Q", len(text.encode())) + text.encode()
