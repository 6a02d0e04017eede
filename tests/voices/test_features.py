"""The reference values come from other implementations, run on the signal below.

Whisper's log-mel and Kaldi's fbank are those of transformers 5.27 (its numpy code), and the
vocoder's mel is that of librosa 0.11.
"""

import numpy as np
import pytest

from omni_ascend.voices import features

# The whole shape, and an even grid of 5 by 6 values that includes the corners.
REFERENCES = {
    "whisper_log_mel": (
        (128, 100),
        [
            [1.1457, -0.461, -0.1015, 0.1064, -0.6487, 0.3069],
            [0.2981, -0.0652, -0.0424, 0.115, 0.0693, 0.1638],
            [-0.0863, 0.0961, 0.0245, 0.092, 0.1174, 0.2548],
            [-0.534, -0.0754, -0.0903, 0.072, 0.1878, 0.2499],
            [-0.1688, -0.12, -0.0266, 0.0572, 0.1711, 0.2784],
        ],
    ),
    "kaldi_fbank": (
        (98, 80),
        [
            [6.1726, -1.7086, -4.3879, -2.5616, -4.3882, -2.4355],
            [0.6534, -2.6499, -2.2157, -0.828, -0.9853, -1.2423],
            [-0.7705, 0.8543, -0.3244, 0.1368, -0.6881, 0.9514],
            [-0.8226, 0.6732, 1.2433, 0.5586, 1.0082, 1.5819],
            [0.8813, 1.7118, -1.0084, 0.852, 1.0435, 1.2275],
        ],
    ),
    "vocoder_mel": (
        (50, 80),
        [
            [0.5406, -3.0781, -4.5019, -5.617, -5.9021, -6.1097],
            [-4.8914, -5.1223, -5.3881, -4.5427, -4.8258, -5.0397],
            [-4.349, -5.0453, -4.5328, -4.6388, -4.4707, -4.2502],
            [-4.4571, -3.9457, -4.0756, -3.965, -3.9329, -3.9439],
            [-3.2358, -4.3006, -3.4519, -4.083, -3.8204, -3.215],
        ],
    ),
}


def chirp_in_noise(rate):
    time = np.arange(rate) / rate
    noise = np.random.RandomState(0).uniform(-1, 1, rate)
    chirp = np.sin(2 * np.pi * (100 * time + 3500 * time * time))
    return (0.3 * chirp + 0.02 * (0.1 + time) * noise).astype("f4")


@pytest.mark.parametrize(
    ("name", "rate", "tolerance"),
    [("whisper_log_mel", 16000, 1e-4), ("kaldi_fbank", 16000, 5e-3), ("vocoder_mel", 24000, 1e-4)],
)
def test_a_feature_agrees_with_another_implementation(name, rate, tolerance):
    shape, grid = REFERENCES[name]
    ours = getattr(features, name)(chirp_in_noise(rate))
    assert (ours.shape, ours.dtype) == (shape, np.float32)
    rows, columns = np.linspace(0, shape[0] - 1, 5), np.linspace(0, shape[1] - 1, 6)
    picked = ours[np.ix_(rows.astype(int), columns.astype(int))]
    np.testing.assert_allclose(picked, grid, atol=tolerance, rtol=0)


def test_silence_lies_on_the_floors():
    silence = np.zeros(24000, "f4")
    np.testing.assert_allclose(features.vocoder_mel(silence), np.log(1e-5), rtol=1e-6)
    np.testing.assert_allclose(features.whisper_log_mel(silence), -1.5)
