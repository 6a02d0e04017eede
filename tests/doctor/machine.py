"""A 910C container, and engines and weights to put on it."""

import hashlib
import shlex
import sys
from dataclasses import replace

from omni_ascend.models.lockfile import Lock, load_lock, write_lock
from omni_ascend.simulator.files import write_simulated_install
from tests.support.fake_host import FakeHost, dies

FAULTY_VERSION = '[ "$1" = --version ] && { echo "version: 262 (09f5c3f)"; exit; }'


def ascend_host(root, listed=None):
    """By default card 4 of a 910C: the logical ids are 0 and 1, the physical ones 8 and 9."""
    host = FakeHost(root).add_npus(listed or dies("Ascend910", 2, first_card=4))
    host.add_toolkit("9.1.0")
    return host


def write_engine(folder, first="", flags=""):
    """A script that runs `first` and then becomes the simulator. Weights lie in folder/models."""
    write_simulated_install(folder)
    engine = folder / "llama-omni-server"
    simulator = f"{shlex.quote(sys.executable)} -m omni_ascend.simulator"
    engine.write_text(f'#!/bin/sh\n{first}\nexec {simulator} "$@" {flags}\n')
    engine.chmod(0o755)
    return engine


def pin_simulated_weights(folder):
    """Write tiny weights to folder/models and their lock to folder/small.lock; return the files."""
    write_simulated_install(folder)
    bundled = load_lock(None)
    contents = {f.path: (folder / "models" / f.path).read_bytes() for f in bundled.select("F16")}
    pinned = [
        replace(file, size=len(data), sha256=hashlib.sha256(data).hexdigest())
        for file, data in zip(bundled.select("F16"), contents.values(), strict=True)
    ]
    write_lock(Lock(bundled.hubs, tuple(pinned)), folder / "small.lock")
    return contents
