import signal
import sys
import threading
import traceback
from concurrent.futures import Future

import pytest

from omni_ascend.client.jobs.workers import result_of
from tests.support.environment import wait_until


@pytest.mark.timeout(60)
def test_a_signal_that_does_not_wake_the_wait_still_ends_it():
    main = threading.get_ident()
    never = Future()

    def is_waiting():
        calls = [call.name for call in traceback.extract_stack(sys._current_frames()[main])]
        return "result_of" in calls and calls[-1] == "wait"

    def signal_this_thread():
        wait_until(is_waiting, "the wait")
        signal.pthread_kill(threading.get_ident(), signal.SIGUSR1)

    before = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            threading.Thread(target=signal_this_thread).start()
            result_of(never)
    finally:
        signal.signal(signal.SIGUSR1, before)
