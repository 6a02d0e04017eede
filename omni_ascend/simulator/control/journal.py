"""One JSON line for each start, prefill and decode, so that a test can see the exact prompt."""

import json
import os
import time
from pathlib import Path
from typing import Any

VERSION = 1
_VARIABLES = ("GGML_", "ASCEND_", "OMNI_", "TMPDIR")


def record(path: Path | None, event: str, **fields: Any) -> None:
    if path is None:
        return
    head = {"version": VERSION, "event": event, "pid": os.getpid(), "time": time.time()}
    line = json.dumps(head | fields)
    # One unbuffered write, so that the lines of several engines never mix.
    with path.open("ab", buffering=0) as file:
        file.write(line.encode() + b"\n")


def record_start(path: Path | None, arguments: list[str]) -> None:
    record(
        path,
        "start",
        argv=arguments,
        cwd=str(Path.cwd()),
        affinity=sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else None,
        environment={key: value for key, value in os.environ.items() if key.startswith(_VARIABLES)},
    )
