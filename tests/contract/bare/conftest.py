"""Engines for the tests of what llama-omni-server does without any shield."""

import json
from contextlib import ExitStack

import pytest

from omni_ascend.simulator import layout
from tests.support.engines import make_stand_in, start_bare_engine

# What the simulator is told to say, for each `--reply` of the stand-in model.
RULES = {
    "endless": {"say": "word ", "repeat": 20000, "tokens_per_second": 200},
    "split-character": {"say": "1234567好"},
}


@pytest.fixture(scope="module")
def engine(engine_kind, tmp_path_factory):
    """A warm engine for the tests of a module that do it no harm."""
    with start_bare_engine(engine_kind, tmp_path_factory.mktemp("engine")) as started:
        yield started.warm_up()


@pytest.fixture
def start(engine_kind, tmp_path_factory):
    """Start an engine, optionally `without` a model file or folder, or with another `reply`."""

    def start_engine(*arguments, without=None, reply=None, env=None, **options):
        folder, env = tmp_path_factory.mktemp("engine"), dict(env or {})
        models = folder / "models"
        models.mkdir()
        if reply and engine_kind.real:
            make_stand_in(models, "--llm-only", "--reply", reply)
            without = layout.LLM
        elif reply:
            env["OMNI_SIMULATOR_SCRIPT"] = folder / "script.json"
            env["OMNI_SIMULATOR_SCRIPT"].write_text(json.dumps([RULES[reply]]))
        for entry in engine_kind.model_folder.iterdir():
            if entry.name != without:
                (models / entry.name).symlink_to(entry)
        return stack.enter_context(
            start_bare_engine(
                engine_kind, folder, *arguments, env=env, model_folder=models, **options
            )
        )

    with ExitStack() as stack:
        yield start_engine
