"""The two models that tell speakers apart: where they come from, and what they answer."""

from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from omni_ascend.errors import OmniError, UsageError
from omni_ascend.media.mixing import Samples
from omni_ascend.models.download.progress import Progress
from omni_ascend.models.download.run import download
from omni_ascend.models.lockfile import Lock, LockedFile, Repository
from omni_ascend.models.onnx_model import OnnxModel
from omni_ascend.phrases import phrase
from omni_ascend.settings import Settings
from omni_ascend.voices.extractors import SpeakerModel


class PinnedModel(NamedTuple):
    # In a folder of the user's, where the published name is taken too.
    short_name: str
    file: LockedFile
    hubs: dict[str, Repository]


# Their makers publish only torch checkpoints. These are sherpa-onnx's exports, in its author's
# repositories, and on ModelScope in others' mirrors, which the digests hold to the same bytes.
PINNED = (
    PinnedModel(
        "segmentation.onnx",
        LockedFile(
            "model.onnx",
            5_992_913,
            "220ad67ca923bef2fa91f2390c786097bf305bceb5e261d4af67b38e938e1079",
            "audio",
        ),
        {
            "modelscope": Repository(
                "pengzhendong/sherpa-onnx-pyannote-segmentation-3-0", "master"
            ),
            "huggingface": Repository(
                "csukuangfj/sherpa-onnx-pyannote-segmentation-3-0",
                "9403a6902bb58e3d5ae8c7e77c3422de279db2e0",
            ),
        },
    ),
    PinnedModel(
        "campplus.onnx",
        LockedFile(
            "3dspeaker_speech_campplus_sv_zh_en_16k-common_advanced.onnx",
            28_281_164,
            "aa3cfc16963a10586a9393f5035d6d6b57e98d358b347f80c2a30bf4f00ceba2",
            "audio",
        ),
        {
            "modelscope": Repository("lijiu09/speaker-embedding-models", "master"),
            "huggingface": Repository(
                "csukuangfj/speaker-embedding-models", "0743f301363dec56491a490f6d6cbc9d67f9a3bf"
            ),
        },
    ),
)
# pyannote's classes: nobody, each of three voices, and each pair of them.
_VOICES_OF_CLASS = np.array(
    [[0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1], [1, 1, 0], [1, 0, 1], [0, 1, 1]], bool
)
_GET_IT_AGAIN = "Copy the published file again, or run `omni-ascend download --speakers`."

Vector = NDArray[np.float32]


class DiarizationModels:
    """Loads the files that were fetched, or those of --speaker-models, which are trusted."""

    def __init__(self, settings: Settings) -> None:
        _require_extra()
        segmentation, embedding = (_find(model, folder_of(settings)) for model in PINNED)
        self._segmentation = OnnxModel(segmentation, _GET_IT_AGAIN, threads=1)
        self._embedding = SpeakerModel(embedding, _GET_IT_AGAIN, threads=1)

    def activity(self, window: Samples) -> NDArray[np.bool_]:
        """Which of three voices speak, as (frames, 3). Their order holds in this window only."""
        scores = self._segmentation.run(window[np.newaxis, np.newaxis])
        if not len(scores) or len(scores) % len(_VOICES_OF_CLASS):
            raise self._segmentation.wrong("the seven classes of pyannote's segmentation 3.0")
        classes = scores.reshape(-1, len(_VOICES_OF_CLASS)).argmax(axis=1)
        return np.asarray(_VOICES_OF_CLASS[classes])

    def vector(self, speech: Samples) -> Vector:
        """Of length 1, so that the product of two says how alike the voices are."""
        vector = self._embedding.vector(speech)
        # Some exports end in a ReLU, whose offset would make all voices seem alike.
        vector = vector - vector.mean()
        return np.asarray(vector / np.linalg.norm(vector), np.float32)


def folder_of(settings: Settings) -> Path:
    return settings.speaker_models or settings.home / "speakers"


def fetch_unless_given(settings: Settings, progress: Progress) -> None:
    """Download what is missing, unless the user has named a folder."""
    _require_extra()
    if not settings.speaker_models:
        fetch(settings, progress)


def fetch(settings: Settings, progress: Progress) -> None:
    for _, file, hubs in PINNED:
        try:
            download(folder_of(settings), [file], Lock(hubs, (file,)), settings, progress)
        except UsageError:
            raise
        except OmniError as error:
            fix = (
                "Run `omni-ascend download --speakers` to resume, with another --hub or --endpoint "
                "if need be. Or put segmentation.onnx and campplus.onnx into a folder and give it "
                "as --speaker-models."
            )
            raise OmniError(error.cause, fix, reason=error.reason) from error


def _require_extra() -> None:
    if not (find_spec("onnxruntime") and find_spec("kaldi_native_fbank")):
        raise OmniError(
            "Telling speakers apart needs the extra `speakers`.",
            "Install it in the checkout: pip install '.[speakers]'.",
        )


def _find(model: PinnedModel, folder: Path) -> Path:
    for name in (model.short_name, model.file.path):
        if (folder / name).is_file():
            return folder / name
    raise UsageError(
        phrase("The folder {folder} has no {name}.", folder=folder, name=model.short_name),
        "Run `omni-ascend download --speakers`, or give another folder as --speaker-models.",
    )
