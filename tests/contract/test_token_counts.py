"""Our count of a prompt against the real engine's, on weights with a real byte-pair vocabulary."""

import os
import random

import pytest

from tests.contract.gateway.reading import CLOSING
from tests.support.engines import ENGINE_VARIABLE
from tests.support.environment import REPO
from tests.support.serving import start_serve
from tests.support.wire import positions

MODELS_VARIABLE = "OMNI_ASCEND_TEST_VOCABULARY_MODELS"
pytestmark = pytest.mark.skipif(
    not (os.environ.get(ENGINE_VARIABLE) and os.environ.get(MODELS_VARIABLE)),
    reason=f"needs {ENGINE_VARIABLE} and {MODELS_VARIABLE}",
)
PIECES = [
    *[
        "The",
        "quick",
        "brown",
        "fox",
        "isn't",
        "DON'T",
        "we'll",
        "naïve",
        "Straße",
        "Привет",
        "مرحبا",
    ],
    *[
        "你好，世界。",
        "今天天气很好",
        "😀👍🏽",
        "2026-12-25",
        "3.14159",
        "x**2",
        "http://a.b/c?d=1",
    ],
    *[" ", "  ", "\n", "\n\n", "\t", "\r\n", "...", "<|im_end|>", "<image>", "<think>"],
]


def texts():
    chance = random.Random(1)
    mixtures = ["".join(chance.choices(PIECES, k=40)) for _ in range(30)]
    names = ("LICENSE", "README.zh-CN.md", "omni_ascend/errors.py")
    files = [(REPO / name).read_text(encoding="utf-8")[:1500] for name in names]
    return mixtures + files


def test_every_count_is_the_engines(home):
    engine = ["--engine", os.environ[ENGINE_VARIABLE], "--model-dir", os.environ[MODELS_VARIABLE]]
    with start_serve(home, *engine) as served:
        assert served.engines("recipe") == ["A"]
        ends = [served.turn(text, system="s", limit=0)[-1] for text in texts()]
    differences = [positions(done) - done["usage"]["prompt_tokens"] for done in ends]
    # What is left is the opening of the next turn, which this vocabulary spells in its own way.
    assert len(set(differences)) == 1
    assert 4 <= differences[0] <= CLOSING
