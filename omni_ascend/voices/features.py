"""The three spectrograms that a voice is made from. A wrong scale in any of them fails silently."""

import numpy as np
from numpy.typing import NDArray

from omni_ascend.media.mixing import Samples
from omni_ascend.protocol.turn import INPUT_RATE, OUTPUT_RATE

Frames = NDArray[np.float32]
_Exact = NDArray[np.float64]

VOCODER_BANDS = 80
_TOP_HERTZ = 8000
# Slaney's scale is linear up to 1 kHz, which is 15 mels, and logarithmic above.
_KNEE_HERTZ, _KNEE_MELS, _LOG_STEP = 1000, 15, np.log(6.4) / 27


def whisper_log_mel(samples: Samples) -> Frames:
    """For the speech tokenizer. From 16 kHz to (128, frames), at 100 frames a second."""
    power = _power(samples, window=400, hop=160, reflected=200)[:-1]
    decades = np.log10(np.maximum(power @ _mel_filters(INPUT_RATE, 400, 128), 1e-10))
    decades = np.maximum(decades, decades.max() - 8)
    return np.ascontiguousarray((decades.T + 4) / 4, np.float32)


def kaldi_fbank(samples: Samples) -> Frames:
    """For the speaker model. From 16 kHz to (frames, 80), less each band's mean."""
    import kaldi_native_fbank

    options = kaldi_native_fbank.FbankOptions()
    options.frame_opts.samp_freq = INPUT_RATE
    options.frame_opts.dither = 0
    options.mel_opts.num_bins = 80
    bank = kaldi_native_fbank.OnlineFbank(options)
    # Kaldi itself works on 16-bit values, but the engine's recipe gives this model -1 to 1.
    bank.accept_waveform(INPUT_RATE, samples.tolist())
    bank.input_finished()
    frames = np.array([bank.get_frame(at) for at in range(bank.num_frames_ready)], np.float32)
    return np.asarray(frames - frames.mean(axis=0), np.float32)


def vocoder_mel(samples: Samples) -> Frames:
    """For the vocoder. From 24 kHz to (frames, 80), at 50 frames a second."""
    magnitude = np.sqrt(_power(samples, window=1920, hop=480, reflected=720) + 1e-9)
    bands = magnitude @ _mel_filters(OUTPUT_RATE, 1920, VOCODER_BANDS)
    return np.asarray(np.log(np.maximum(bands, 1e-5)), np.float32)


def _power(samples: Samples, *, window: int, hop: int, reflected: int) -> _Exact:
    padded = np.pad(samples.astype(np.float64), reflected, mode="reflect")
    frames = np.lib.stride_tricks.sliding_window_view(padded, window)[::hop]
    periodic_hann = np.hanning(window + 1)[:-1]
    return np.asarray(np.abs(np.fft.rfft(frames * periodic_hann)) ** 2)


def _mel_filters(rate: int, window: int, bands: int) -> _Exact:
    """Triangles of equal area on Slaney's scale, as (frequencies, bands)."""
    mels = np.linspace(0, _KNEE_MELS + np.log(_TOP_HERTZ / _KNEE_HERTZ) / _LOG_STEP, bands + 2)
    ratios = np.where(mels < _KNEE_MELS, mels / _KNEE_MELS, np.exp((mels - _KNEE_MELS) * _LOG_STEP))
    corners = ratios * _KNEE_HERTZ
    low, middle, high = corners[:-2], corners[1:-1], corners[2:]
    hertz = np.fft.rfftfreq(window, 1 / rate)[:, np.newaxis]
    triangles = np.minimum((hertz - low) / (middle - low), (high - hertz) / (high - middle))
    return np.asarray(np.maximum(triangles, 0) * 2 / (high - low))
