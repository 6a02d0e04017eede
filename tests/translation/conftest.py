import importlib

import pytest

from tests.support.environment import REPO


@pytest.fixture(scope="package")
def updater():
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(REPO / "scripts")
        return importlib.import_module("update_translations")
