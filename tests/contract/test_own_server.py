"""Faults of the engine's process, which need a server that has only just started."""

from concurrent.futures import ThreadPoolExecutor

from tests.contract.gateway.reading import prompt_length
from tests.support.environment import run_cli
from tests.support.serving import start_serve
from tests.support.wire import audio_part


def test_first_turns_arrive_engines_share_no_files_and_the_key_holds(engine_kind, home):
    arguments = [*engine_kind.serve_arguments, "--replicas", 2, "--api-key", "k"]
    with start_serve(home, *arguments) as served, ThreadPoolExecutor(2) as threads:
        assert served.get("/backend", headers={}).status_code == 401
        seconds = [1, 2] * 20
        lengths = list(threads.map(lambda n: prompt_length(served, [audio_part(n)]), seconds))
        assert served.engines("restarts") == [0, 0]
    assert lengths == [lengths[0], lengths[0] + 10] * 20


def test_the_port_of_a_bare_engine_is_not_shared(engine_kind, bare_engine):
    result = run_cli("serve", *engine_kind.serve_arguments, "--port", bare_engine.port)
    assert result.returncode == 1
    assert "already in use" in result.stderr
