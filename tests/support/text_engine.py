"""A real llama-server beside the simulator. `scripts/install-test-engine` brings it."""

import os
from pathlib import Path

import pytest

from tests.support.engines import write_simulator_launcher
from tests.support.environment import REPO

INSTALLED = REPO / ".venv/text-engine"
BINARY = Path(os.environ.get("OMNI_ASCEND_TEST_TEXT_ENGINE", INSTALLED / "conda/bin/llama-server"))
SMOL = INSTALLED / "smol"

needs_llama_server = pytest.mark.skipif(
    not BINARY.exists(), reason="there is no llama-server (scripts/install-test-engine)"
)
needs_smol = pytest.mark.skipif(
    not SMOL.exists(), reason="there is no SmolLM2 (scripts/install-test-engine)"
)


def both_kinds(folder, models, slots=2, text_engine=BINARY):
    """Flags for `serve`: the simulator as the omni engine, and a text engine on `models`."""
    omni = write_simulator_launcher(folder / "llama-omni-server")
    flags = ["--engine", omni, "--model-dir", models, "--context", 2048, "--threads", 1]
    return [*flags, "--text-engine", text_engine, "--text-slots", slots]


def slots_of(served):
    return [engine for engine in served.status()["engines"] if engine["kind"] == "text"]
