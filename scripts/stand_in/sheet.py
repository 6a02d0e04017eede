"""Writing one GGUF file."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Kind = gguf.GGMLQuantizationType

MEL_BINS = 80
THIN = 8  # width of every layer whose size the engine leaves open


def zeros(*shape: int) -> Floats:
    return np.zeros(shape, np.float32)


def ones(*shape: int) -> Floats:
    return np.ones(shape, np.float32)


def padded(values: Floats, *shape: int) -> Floats:
    """Return `values` in the leading corner of a zero array of `shape`."""
    result = zeros(*shape)
    result[tuple(slice(size) for size in values.shape)] = values
    return result


class Sheet:
    """One GGUF file being filled. Shapes are in numpy order, outputs first."""

    def __init__(self, writer: gguf.GGUFWriter, rng: np.random.Generator) -> None:
        self.meta = writer
        self.rng = rng

    def put(self, name: str, values: NDArray[Any], kind: Kind = Kind.F32) -> None:
        self.meta.add_tensor(name, gguf.quantize(values, kind), raw_dtype=kind)

    def noise(self, *shape: int, gain: float = 1.0) -> Floats:
        """Random weights that roughly keep the size of their input, times `gain`."""
        scale = gain / math.sqrt(math.prod(shape[1:]))
        return self.rng.standard_normal(shape, np.float32) * np.float32(scale)

    def layer(self, name: str, *shape: int, kind: Kind = Kind.F32, gain: float = 1.0) -> None:
        """A linear layer or convolution with random weights and a zero bias."""
        self.put(f"{name}.weight", self.noise(*shape, gain=gain), kind)
        self.put(f"{name}.bias", zeros(shape[0]))

    def norm(self, name: str, width: int) -> None:
        self.put(f"{name}.weight", ones(width))
        self.put(f"{name}.bias", zeros(width))


@contextmanager
def sheet(path: Path, architecture: str) -> Iterator[Sheet]:
    """Yield an empty file and write it out. Each file has its own random stream."""
    path.parent.mkdir(parents=True, exist_ok=True)
    writer = gguf.GGUFWriter(path, architecture)
    writer.add_name("tiny stand-in, not the real MiniCPM-o")
    yield Sheet(writer, np.random.default_rng(list(path.name.encode())))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
