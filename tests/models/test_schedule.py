from omni_ascend.models.download import schedule
from omni_ascend.models.download.network import HubFault
from omni_ascend.models.download.partial import PartialFile
from tests.models.weights import FILES, lock_for


def test_a_failing_file_waits_out_the_others_and_then_gets_its_usual_tries(tmp_path):
    plan = schedule.Schedule([PartialFile(tmp_path, f) for f in lock_for(FILES).files[:2]], 1)
    failing, flowing = plan.jobs

    def fail():
        failing.not_before = 0
        plan.release(plan.claim(), HubFault("Overloaded."))
        return failing.pause

    for _ in range(20):
        plan.arrived(schedule.Claim(flowing, []))
        fail()
    assert (failing.closed, failing.pause) == (False, schedule.LONGEST_PAUSE)
    assert [fail() for _ in range(5)] == [0.5, 1, 2, 4, 8]
    assert failing.closed
