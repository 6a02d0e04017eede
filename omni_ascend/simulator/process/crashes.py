"""The ways in which the engine stops working."""

import os
import signal
import time
from typing import NoReturn

from omni_ascend.simulator.process import log


class NativeError(Exception):
    """A C++ exception. An HTTP route answers it with status 500; anywhere else it aborts."""

    def __init__(self, kind: str, what: str) -> None:
        super().__init__(what)
        self.kind = kind


def abort(error: NativeError) -> NoReturn:
    log.plain(f"terminate called after throwing an instance of '{error.kind}'\n  what():  {error}")
    os.abort()


def segfault() -> NoReturn:
    os.kill(os.getpid(), signal.SIGSEGV)
    hang()


def hang() -> NoReturn:
    while True:
        time.sleep(3600)
