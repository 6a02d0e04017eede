"""What a batch came to: its failures, its accuracy and its misses."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field

from omni_ascend.client.jobs.results import CaseResult
from omni_ascend.phrases import phrase
from omni_ascend.support.printable import printable

_MISSES_SHOWN = 50
_LONGEST_QUOTE = 80


@dataclass
class Score:
    """Counts only, so that it does not grow with the batch."""

    cases: int = 0
    failed: int = 0
    cut: int = 0
    warned: int = 0
    judged: int = 0
    correct: int = 0
    wrong_characters: int = 0
    characters: int = 0
    misses: list[str] = field(default_factory=list)

    def add(self, result: CaseResult) -> None:
        self.cases += 1
        self.failed += bool(result.error)
        self.cut += result.finish_reason == "length"
        self.warned += bool(result.warnings)
        self.judged += result.correct is not None
        self.correct += bool(result.correct)
        if result.edits:
            self.wrong_characters += result.edits.wrong
            self.characters += result.edits.characters
        if result.correct is False and len(self.misses) < _MISSES_SHOWN:
            self.misses.append(
                phrase(
                    "  {name}: expected {expected}, got {answer}",
                    name=printable(result.name),
                    expected=_quoted(result.expected),
                    answer=result.error.reason if result.error else _quoted(result.text),
                )
            )

    def lines(self) -> Iterator[str]:
        if self.misses:
            yield "Misses:"
            yield from self.misses
        if more := self.judged - self.correct - len(self.misses):
            yield phrase('  and {count} more, whose lines have "correct": false', count=more)
        yield phrase(
            "Answered: {count} of {total}.", count=self.cases - self.failed, total=self.cases
        )
        if self.cut:
            yield phrase("Cut short: {count}. --max-tokens allows longer answers.", count=self.cut)
        if self.warned:
            yield phrase("With warnings: {count}.", count=self.warned)
        if self.judged:
            yield phrase(
                "Accuracy: {share:.1%} ({count} of {total}).",
                share=self.correct / self.judged,
                count=self.correct,
                total=self.judged,
            )
        if self.characters:
            yield phrase(
                "Character error rate: {share:.1%} ({count} of {total}).",
                share=self.wrong_characters / self.characters,
                count=self.wrong_characters,
                total=self.characters,
            )


def _quoted(value: object) -> str:
    text = printable(json.dumps(value, ensure_ascii=False))
    return text if len(text) <= _LONGEST_QUOTE else text[:_LONGEST_QUOTE] + "..."
