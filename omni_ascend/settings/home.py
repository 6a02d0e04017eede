"""Where weights, builds, logs and config.toml live."""

import os
from pathlib import Path


def home_folder() -> Path:
    if chosen := os.environ.get("OMNI_ASCEND_HOME"):
        return Path(chosen).expanduser().absolute()
    import platformdirs

    return platformdirs.user_data_path("omni-ascend")
