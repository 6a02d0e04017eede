"""Tiny ONNX models of the published shapes, recordings of speech, and ready-made voices."""

import numpy as np

from omni_ascend.media.audio import load_audio
from omni_ascend.media.encode import wav_bytes
from omni_ascend.simulator.files import gguf_file
from omni_ascend.voices.store import VoiceStore
from tests.support import samples
from tests.support.environment import REPO

SPOKEN_CLIP = REPO / "omni_ascend/evaluation/check/assets/spoken-clip.flac"
TOKENIZER, SPEAKER_MODEL = "speech_tokenizer_v2_25hz.onnx", "campplus.onnx"


def speech(repeats=1, pause=0.0):
    """3.6 s of words, `repeats` times."""
    once = np.concatenate([load_audio(SPOKEN_CLIP), samples.silence(pause)])
    return np.tile(once, repeats).astype(np.float32)


def write_extractors(folder, *, speaker_size=192, frames_a_token=4):
    """Random weights, but their outputs depend on the features."""
    from onnx import TensorProto
    from onnx.helper import make_node

    random = np.random.default_rng(0)
    folder.mkdir(parents=True, exist_ok=True)
    write_model(
        folder / TOKENIZER,
        [
            make_node("Conv", ["feats", "kernel"], ["scores"], strides=[frames_a_token]),
            make_node("ArgMax", ["scores"], ["output"], axis=1),
        ],
        [("feats", TensorProto.FLOAT, [1, 128, "T"]), ("feats_length", TensorProto.INT32, [1])],
        (TensorProto.INT64, [1, 1, "tokens"]),
        {"kernel": random.normal(size=(16, 128, 1))},
    )
    write_model(
        folder / SPEAKER_MODEL,
        [
            make_node("Abs", ["input"], ["spread"]),
            make_node("ReduceMean", ["spread"], ["pooled"], axes=[1], keepdims=0),
            make_node("MatMul", ["pooled", "weights"], ["output"]),
        ],
        [("input", TensorProto.FLOAT, [1, "T", 80])],
        (TensorProto.FLOAT, [1, speaker_size]),
        {"weights": random.normal(size=(80, speaker_size)) / 80},
    )
    return folder


def write_model(path, nodes, inputs, output, weights):
    from onnx import helper, numpy_helper

    graph = helper.make_graph(
        nodes,
        path.stem,
        [helper.make_tensor_value_info(*entry) for entry in inputs],
        [helper.make_tensor_value_info("output", *output)],
        [numpy_helper.from_array(array.astype("f4"), name) for name, array in weights.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)
    path.write_bytes(model.SerializeToString())


def store_voice(home, name, hertz=440, seconds=2.0):
    """A voice for the simulator, made at once. Its clip is a tone, which the replies name."""
    store = VoiceStore(home)
    with store.drafting() as draft:
        (files := draft / "files").mkdir()
        tone = samples.tone(seconds, hertz).astype(np.float32)
        (files / "clip.wav").write_bytes(wav_bytes(tone.tobytes(), 16000))
        (files / "prompt_cache.gguf").write_bytes(gguf_file("simulated", {"tone": hertz}))
        return store.commit(name, files, seconds, simulated=True)
