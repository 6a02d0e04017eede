"""The two ONNX models that turn a clip into speech tokens and a speaker vector."""

from importlib.util import find_spec
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from omni_ascend.errors import OmniError, UsageError
from omni_ascend.media.mixing import Samples, resampled
from omni_ascend.models.download.progress import Progress
from omni_ascend.models.download.run import download
from omni_ascend.models.lockfile import Lock, LockedFile, Repository
from omni_ascend.models.onnx_model import OnnxModel
from omni_ascend.phrases import phrase
from omni_ascend.protocol.turn import INPUT_RATE, OUTPUT_RATE
from omni_ascend.settings import Settings
from omni_ascend.voices import features

_PLACE = "assets/token2wav"
TOKENIZER = LockedFile(
    f"{_PLACE}/speech_tokenizer_v2_25hz.onnx",
    496_082_973,
    "d43342aa12163a80bf07bffb94c9de2e120a8df2f9917cd2f642e7f4219c6f71",
    "speech",
)
SPEAKER_MODEL = LockedFile(
    f"{_PLACE}/campplus.onnx",
    28_303_423,
    "a6ac6a63997761ae2997373e2ee1c47040854b4b759ea41ec48e4e42df0f4d73",
    "speech",
)
_HUBS = {
    "modelscope": Repository("OpenBMB/MiniCPM-o-4_5", "master"),
    "huggingface": Repository("openbmb/MiniCPM-o-4_5", "503e754207c94da6bb26850b4469f367c9ea3582"),
}
_THREADS = 2
_SPEAKER_SIZE = 192
_TOKEN_KINDS = 3**8
_TOKENS_A_SECOND = 25
# The flow model looks this many tokens ahead, and makes two frames of each of the others.
_LOOKAHEAD, _FRAMES_A_TOKEN = 3, 2
_GET_IT_AGAIN = "Copy the published file again, or leave out --extractors to download it."


def require_extra() -> None:
    if not (find_spec("onnxruntime") and find_spec("kaldi_native_fbank")):
        raise OmniError(
            "This needs the extra `voices`.", "Install it: pip install 'omni-ascend[voices]'."
        )


def obtain(
    files: list[LockedFile], settings: Settings, folder: Path | None, progress: Progress
) -> list[Path]:
    """Files in the user's `folder` are taken on trust. Without one, they are held to the lock."""
    if folder:
        return [_find(file, folder) for file in files]
    folder = settings.home / "extractors"
    lock = Lock(_HUBS, tuple(files))
    try:
        download(folder, files, lock, settings, progress)
    except UsageError:
        raise
    except OmniError as error:
        names = " and ".join(Path(file.path).name for file in files)
        raise OmniError(
            error.cause,
            phrase(
                "Run it again to resume, try another --hub or --endpoint, or copy {names} into a "
                "folder and give it as --extractors.",
                names=names,
            ),
            reason=error.reason,
        ) from error
    return [folder / file.path for file in files]


def _find(file: LockedFile, folder: Path) -> Path:
    name = Path(file.path).name
    # CosyVoice 2 publishes the same tokenizer without the rate in its name.
    for place in (name, file.path, name.replace("_25hz", "")):
        if (folder / place).is_file():
            return folder / place
    raise UsageError(
        phrase("The folder {folder} has no {name}.", folder=folder, name=name),
        phrase(
            "Copy {path} from the repository {repo} into it.",
            path=file.path,
            repo=_HUBS["modelscope"].repo,
        ),
    )


class SpeakerModel(OnnxModel):
    def __init__(self, path: Path, fix: str = _GET_IT_AGAIN, threads: int = _THREADS) -> None:
        super().__init__(path, fix, threads)

    def vector(self, samples: Samples) -> NDArray[np.float32]:
        vector = self.run(features.kaldi_fbank(samples)[np.newaxis])
        if len(vector) != _SPEAKER_SIZE or not np.isfinite(vector).all() or not vector.any():
            raise self.wrong(
                phrase("a speaker vector of {speaker_size} numbers", speaker_size=_SPEAKER_SIZE)
            )
        return np.asarray(vector, "<f4")

    def similarity(self, one: Samples, other: Samples) -> float:
        """The cosine between the two speaker vectors."""
        first, second = self.vector(one), self.vector(other)
        return float(first @ second / (np.linalg.norm(first) * np.linalg.norm(second)))


def prompt_bundle(clip: Samples, tokenizer: Path, speaker_model: Path) -> dict[str, bytes]:
    """The files, by name, from which the engine computes the vocoder's prompt."""
    speaker = SpeakerModel(speaker_model).vector(clip)
    tokens = _tokens(clip, OnnxModel(tokenizer, _GET_IT_AGAIN, _THREADS))
    mel = features.vocoder_mel(np.concatenate([*resampled([clip], INPUT_RATE, OUTPUT_RATE)]))
    return {
        "spk_f32.bin": speaker.tobytes(),
        "prompt_tokens_i32.bin": tokens.tobytes(),
        "prompt_mel_btc_f32.bin": mel[: (len(tokens) - _LOOKAHEAD) * _FRAMES_A_TOKEN].tobytes(),
    }


def _tokens(clip: Samples, model: OnnxModel) -> NDArray[np.int32]:
    mel = features.whisper_log_mel(clip)
    tokens = model.run(mel[np.newaxis], np.array([mel.shape[1]], np.int32))
    expected = len(clip) / INPUT_RATE * _TOKENS_A_SECOND
    if abs(len(tokens) - expected) > 2 or not ((tokens >= 0) & (tokens < _TOKEN_KINDS)).all():
        raise model.wrong(
            phrase(
                "{tokens_a_second} tokens a second, each below {token_kinds}",
                tokens_a_second=_TOKENS_A_SECOND,
                token_kinds=_TOKEN_KINDS,
            )
        )
    return np.asarray(tokens, "<i4")
