from omni_ascend.engine.diagnosis import RULES, diagnose
from omni_ascend.reasons import Reason
from tests.support.environment import REPO


def test_the_page_lists_every_rule_in_order():
    page = (REPO / "docs/troubleshooting.md").read_text()
    table = page.partition("## Errors from the engine and the compiler")[2].partition("\n## ")[0]
    rows = [line.strip("| ").split(" | ") for line in table.splitlines() if line.startswith("| `")]
    told = [tuple(cell.replace("\\<", "<") for cell in row[1:]) for row in rows]
    assert told == [(rule.cause, rule.fix) for rule in RULES]
    assert [diagnose(row[0].strip("` ")) for row in rows] == list(RULES)


def test_the_page_lists_every_reason():
    page = (REPO / "docs/troubleshooting.md").read_text()
    assert [reason for reason in Reason if f"| `{reason}` | {reason.status} |" not in page] == []
