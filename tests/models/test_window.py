from omni_ascend.models.download.schedule import Window


def run(window, *, hashing, waiting, rounds):
    for _ in range(rounds):
        window.observe(hashing, hashing=True)
        if waiting:
            window.observe(waiting, hashing=False)
    return window.size


def test_a_slow_network_soon_gets_every_connection():
    assert run(Window(6), hashing=0.001, waiting=0.02, rounds=6) == 6


def test_one_connection_that_keeps_the_hash_busy_stays_alone():
    assert run(Window(8), hashing=0.02, waiting=0.005, rounds=100) == 1


def test_only_a_lasting_backlog_takes_connections_away():
    window = Window(8)
    assert run(window, hashing=0.2, waiting=1, rounds=10) == 8
    assert run(window, hashing=0.2, waiting=0, rounds=20) == 1
