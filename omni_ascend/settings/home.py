"""Where weights, builds, logs and config.toml live."""

import os
import sys
from pathlib import Path

_USER_DATA = "Library/Application Support" if sys.platform == "darwin" else ".local/share"


def home_folder() -> Path:
    if chosen := os.environ.get("OMNI_ASCEND_HOME"):
        return Path(chosen).expanduser().absolute()
    # The XDG specification says to pass over a relative path.
    data = Path(os.environ.get("XDG_DATA_HOME", ""))
    return (data if data.is_absolute() else Path.home() / _USER_DATA) / "omni-ascend"
