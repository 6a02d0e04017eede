import random
import shutil

import pytest

from tests.support.engines import make_stand_in
from tests.support.soak import soak
from tests.support.text_engine import both_kinds, needs_llama_server
from tests.support.text_visitors import WORDS, TextVisitor, prompt_tokens


def test_a_short_soak(home):
    result = soak(home, sessions=200, clients=16, engines=4, seed=1, harm_every=50)
    assert result.faults == []
    assert set(result.signals) == {"SIGKILL", "SIGSTOP"}
    assert result.outcomes.total() == 200
    assert result.reloads and result.outcomes["idle_between_turns"]


@needs_llama_server
def test_a_short_soak_with_both_kinds(home, tmp_path):
    flags = both_kinds(tmp_path, models := make_stand_in(tmp_path / "stand-in"))
    size = {"sessions": 40, "clients": 4, "engines": 1, "harm_every": 20}
    result = soak(home, seed=1, engine_arguments=flags, **size)
    shutil.rmtree(models)
    assert result.faults == []
    assert result.harmed == {"text": 1, "omni": 1} and result.by_text_engine > 10


@pytest.mark.parametrize(
    ("words", "question"),
    [(WORDS[:81], "m1m"), (WORDS[:40] + WORDS[41:81], "m1m"), (WORDS[:80], "m22m")],
    ids=["another's limit", "a lost word", "another's prompt"],
)
def test_the_soak_notices_an_answer_of_the_text_engine_that_is_not_ones_own(words, question):
    def check(words, question):
        text, read = "".join(words), prompt_tokens([{"role": "user", "content": question}])
        done = {"type": "response.done", "engine": "text", "usage": {"prompt_tokens": read}}
        events = [{"kind": "text", "text": text}, done | {"text": text}]
        visitor = TextVisitor(None, False, 1, random.Random(1))
        visitor.check_written(events, [{"role": "user", "content": "m1m"}], 80)

    check(WORDS[:80], "m1m")
    with pytest.raises(AssertionError):
        check(words, question)
