"""Import the ModelScope SDK without its side effects."""

import functools
import importlib
import sys


@functools.cache
def import_modelscope() -> None:
    """Its logger imports any torch that is installed, and torch imports torch_npu.

    That is slow, and fails in a shell without CANN's libraries. A download needs neither.
    """
    hide_torch = "torch" not in sys.modules
    if hide_torch:
        sys.modules["torch"] = None  # type: ignore[assignment]
    try:
        importlib.import_module("modelscope.hub.file_download")
    finally:
        if hide_torch:
            del sys.modules["torch"]
