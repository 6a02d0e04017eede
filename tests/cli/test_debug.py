import pytest

from tests.support.environment import run_cli


@pytest.mark.parametrize(
    "words",
    ["--debug logs", "logs --debug", "keys revoke nobody --debug", "voices remove nobody --debug"],
)
def test_debug_shows_a_traceback_wherever_it_stands(words):
    result = run_cli(*words.split())
    assert "Traceback" in result.stderr
    assert "No such option" not in result.stderr
