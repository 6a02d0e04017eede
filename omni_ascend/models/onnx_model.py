"""A small ONNX model on the CPU, whose failures name its file."""

import os
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from omni_ascend.errors import OmniError
from omni_ascend.phrases import phrase


class OnnxModel:
    """Any thread may run it. `fix` says how to get a good file.

    onnxruntime's errors have no common class below Exception.
    """

    def __init__(self, path: Path, fix: str, threads: int) -> None:
        # Read at the import, which would else store a device id and try to send usage data.
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        import onnxruntime

        options = onnxruntime.SessionOptions()
        # A server may be running, and by default every core of the host would get a thread.
        options.intra_op_num_threads = threads
        options.log_severity_level = 4
        self._path, self._fix = path, fix
        try:
            self._session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        except Exception as error:
            raise OmniError(
                phrase("{path} cannot be loaded: {error}", path=path, error=error), fix
            ) from error

    def run(self, *inputs: NDArray[Any]) -> NDArray[Any]:
        """The first output, flattened."""
        names = [entry.name for entry in self._session.get_inputs()]
        try:
            return np.ravel(self._session.run(None, dict(zip(names, inputs, strict=True)))[0])
        except Exception as error:
            raise OmniError(
                phrase("{path} cannot be run: {error}", path=self._path, error=error), self._fix
            ) from error

    def wrong(self, wanted: str) -> OmniError:
        return OmniError(
            phrase("{path} does not give {wanted}.", path=self._path, wanted=wanted), self._fix
        )
