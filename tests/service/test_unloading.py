import psutil

from tests.doctor.machine import ascend_host, write_engine
from tests.support.fake_host import dies
from tests.support.serving import start_serve

HELLO = {"messages": [{"role": "user", "content": "Hello"}]}


def test_the_die_is_given_back_and_may_be_taken(tmp_path, home, monkeypatch):
    host = ascend_host(tmp_path / "host").enter(monkeypatch)
    engine = write_engine(tmp_path / "install")
    flags = "--engine", engine, "--model-dir", engine.parent / "models", "--unload-after", 1
    with start_serve(home, *flags) as served:
        served.wait_for("asleep")
        assert served.get("/health").status_code == 200
        assert "Engine 0: asleep" in served.cli("status").stdout
        assert not psutil.Process(served.process.pid).children()

        told = served.cli("chat", "Hello")
        assert told.returncode == 0 and "unloaded while nobody used it" in told.stderr
        served.wait_for("asleep")
        assert (
            int(served.post("/v1/chat/completions", HELLO).headers["X-Omni-Ascend-Waking-Ms"]) > 0
        )

        served.wait_for("asleep")
        taken = dies("Ascend910", 2, first_card=4)
        taken[0].used_mb = 65000
        host.add_npus(taken)
        refusal = served.post("/v1/chat/completions", HELLO)
        assert (refusal.status_code, refusal.json()["error"]["code"]) == (503, "npu_memory_taken")
        assert "another job has taken its memory" in served.cli("status").stdout
        assert served.get("/health").status_code == 200
