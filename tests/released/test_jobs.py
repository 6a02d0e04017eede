"""A job's stored lines resume it. No server is there to ask."""

from omni_ascend import Client
from omni_ascend.client.jobs.transcript_journal import PieceJournal
from tests.support.environment import free_port


def test_a_batchs_results(stored):
    case = {"name": "kept", "prompt": "Hello", "expected": "stored"}
    client = Client(f"127.0.0.1:{free_port()}")
    (result,) = client.batch([case], output=stored / "batch-results.jsonl")
    assert (result.text, result.correct, result.resumed) == ("[simulated] Stored.", True, True)


def test_a_journal_of_lines(stored):
    journal = PieceJournal(stored / "job-journal.jsonl", print)
    assert journal.find(0, 21.5) == ("[simulated] 第一段。", False)
