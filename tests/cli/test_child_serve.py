import pytest

from omni_ascend.cli.child_serve import child_serve
from omni_ascend.errors import EngineError


@pytest.mark.parametrize(
    ("words", "seconds", "cause"),
    [
        ([], 120, "did not start: No engine has been built"),
        (["--no-such-flag"], 120, "(?s)did not start: .*--no-such-flag"),
        (["--simulate"], 0, "not ready within"),
    ],
)
def test_a_server_that_does_not_get_ready_says_why(tmp_path, words, seconds, cause):
    with pytest.raises(EngineError, match=cause), child_serve(tmp_path, {}, words, seconds):
        pass
