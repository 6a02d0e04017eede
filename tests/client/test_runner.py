import signal
import sys
import threading
import traceback
from concurrent.futures import Future
from contextlib import closing
from functools import partial

import pytest

from omni_ascend.client.jobs.runner import JobRunner, first_finished
from omni_ascend.client.transports.server import Server
from tests.support.environment import wait_until


@pytest.mark.timeout(60)
def test_a_signal_that_does_not_wake_the_wait_still_ends_it():
    main = threading.get_ident()
    never = Future()

    def is_waiting():
        calls = [call.name for call in traceback.extract_stack(sys._current_frames()[main])]
        return "first_finished" in calls and calls[-1] == "wait"

    def signal_this_thread():
        wait_until(is_waiting, "the wait")
        signal.pthread_kill(threading.get_ident(), signal.SIGUSR1)

    before = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            threading.Thread(target=signal_this_thread).start()
            first_finished([never])
    finally:
        signal.signal(signal.SIGUSR1, before)


def runner(jobs):
    return closing(JobRunner(Server("http://unused.invalid"), jobs))


@pytest.mark.parametrize("in_order", [True, False])
def test_the_input_is_read_only_a_little_ahead_of_the_results(in_order):
    read = []

    def steps():
        for number in range(500):
            read.append(number)
            yield partial(int, number)

    with runner(3) as three:
        results = three.run(steps(), in_order=in_order)
        ahead = [(len(read) - count, result) for count, result in enumerate(results)]
    assert max(distance for distance, _ in ahead) <= 7
    numbers = [result for _, result in ahead]
    assert (numbers if in_order else sorted(numbers)) == read


def test_out_of_order_a_slow_step_holds_up_no_other():
    release = threading.Event()
    with runner(2) as two:
        steps = [release.wait, "known", *(partial(str, number) for number in range(20))]
        results = two.run(steps, in_order=False)
        assert {next(results) for _ in range(21)} == {"known", *map(str, range(20))}
        release.set()
        assert list(results) == [True]
