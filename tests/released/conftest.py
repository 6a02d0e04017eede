import shutil
from pathlib import Path

import pytest


@pytest.fixture
def stored(home):
    shutil.copytree(Path(__file__).with_name("version_1"), home, dirs_exist_ok=True)
    return home
