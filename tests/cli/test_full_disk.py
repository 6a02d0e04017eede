import errno
import os
import subprocess
from pathlib import Path

import pytest

from omni_ascend.cli import main
from tests.support.environment import CLI

NO_SPACE = os.strerror(errno.ENOSPC)


@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_output_that_is_redirected_to_a_full_disk_is_named(unbuffered):
    with Path("/dev/full").open("w") as full:
        result = subprocess.run(
            [*CLI, "--version"],
            env=os.environ | {"PYTHONUNBUFFERED": unbuffered},
            stdout=full,
            stderr=subprocess.PIPE,
            text=True,
        )
    cause, fix = result.stderr.splitlines()
    assert cause.startswith("Error: Cannot write to /dev/full") and NO_SPACE in cause
    assert (fix, result.returncode) == ("Free some space.", 1)


def test_a_write_that_fails_without_a_path_names_the_folders_in_use(home, monkeypatch, capsys):
    def fail(**_):
        raise OSError(errno.ENOSPC, NO_SPACE)

    monkeypatch.setattr(main.cli, "main", fail)
    with pytest.raises(SystemExit):
        main.main()
    assert str(home) in capsys.readouterr().err
