"""Tiny ONNX models of the published shapes that tell three hummed pitches apart, and meetings."""

import numpy as np

from tests.support import samples
from tests.support.samples import RATE
from tests.support.stored_voices import write_model

PITCHES = LOW, MIDDLE, HIGH = 300, 900, 2000
_KERNEL = 991


def hum(pitch, seconds):
    """It swells, since the speaker model is given only how each band changes."""
    return samples.tone(seconds, pitch) * (0.6 + samples.tone(seconds, 4, amplitude=0.4))


def meeting(*turns, seconds=None):
    """Each turn is a start, an end and a pitch."""
    length = round((seconds or max(end for _, end, _ in turns)) * RATE)
    sound = np.random.default_rng(0).normal(0, 0.002, length).astype(np.float32)
    for start, end, pitch in turns:
        voice = hum(pitch, end - start)
        sound[round(start * RATE) :][: len(voice)] += voice
    return sound


def write_speaker_models(folder, classes=7):
    from onnx import TensorProto
    from onnx.helper import make_node

    folder.mkdir(parents=True, exist_ok=True)
    phases = 2 * np.pi * np.outer(PITCHES, np.arange(_KERNEL)) / RATE
    waves = np.concatenate([np.cos(phases), np.sin(phases)]) * np.hanning(_KERNEL) * 4 / _KERNEL
    voices = [[0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1], [1, 1, 0], [1, 0, 1], [0, 1, 1]]
    voices = np.array(voices[:classes]).T
    write_model(
        folder / "segmentation.onnx",
        [
            make_node("Conv", ["input", "waves"], ["parts"], strides=[270]),
            make_node("Mul", ["parts", "parts"], ["squares"]),
            make_node("Transpose", ["squares"], ["frames"], perm=[0, 2, 1]),
            make_node("MatMul", ["frames", "voices"], ["power"]),
            make_node("Sub", ["power", "audible"], ["output"]),
        ],
        [("input", TensorProto.FLOAT, [1, 1, "T"])],
        (TensorProto.FLOAT, [1, "frames", classes]),
        {
            "waves": waves[:, np.newaxis],
            "voices": np.tile(voices, (2, 1)),
            "audible": 0.002 * voices.sum(axis=0),
        },
    )
    # A hum's bands change together from frame to frame, and the noise's do not.
    write_model(
        folder / "campplus.onnx",
        [
            make_node("Transpose", ["input"], ["bands"], perm=[0, 2, 1]),
            make_node("AveragePool", ["bands"], ["smooth"], kernel_shape=[8]),
            make_node("Mul", ["smooth", "smooth"], ["squares"]),
            make_node("ReduceMean", ["squares"], ["spread"], axes=[2], keepdims=0),
            make_node("Mul", ["spread", "spread"], ["peaks"]),
            make_node("MatMul", ["peaks", "weights"], ["output"]),
        ],
        [("input", TensorProto.FLOAT, [1, "T", 80])],
        (TensorProto.FLOAT, [1, 192]),
        {"weights": np.eye(80, 192)},
    )
    return folder
