"""Many cases, each a turn of its own, with a result for each as it comes."""

import hashlib
import json
from collections import Counter, defaultdict
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from omni_ascend.client.chat.inputs import Decoded
from omni_ascend.client.chat.replies import Usage
from omni_ascend.client.jobs.cases import Cases, UserCase
from omni_ascend.client.jobs.journal import Entry
from omni_ascend.client.jobs.results import CaseResult, ResultsFile
from omni_ascend.client.jobs.retries import is_about_one_turn
from omni_ascend.client.jobs.runner import JobRunner
from omni_ascend.errors import OmniError, RefusedError, UsageError
from omni_ascend.phrases import phrase
from omni_ascend.protocol.events import Done
from omni_ascend.protocol.tools.offers import schema_problem
from omni_ascend.protocol.turn import Message, Turn
from omni_ascend.reasons import Reason
from omni_ascend.speech.expectations import Expectation
from omni_ascend.support import files

# The gateway has asked twice already.
_NOT_RETRIED = (Reason.INVALID_JSON_REPLY,)


class _Judge(NamedTuple):
    expected: Expectation | None
    counts_edits: bool

    @classmethod
    def of(cls, case: UserCase) -> "_Judge":
        has_sound = any(field == "audio" for field, _ in case.files)
        return cls(case.expected, bool(case.expected and case.expected.match == "cer") or has_sound)

    def judged(self, result: CaseResult) -> CaseResult:
        if not (expected := self.expected):
            return result
        return replace(
            result,
            expected=expected.written,
            correct=not result.error and expected.is_met_by(result.text),
            edits=expected.edits(result.text) if self.counts_edits else None,
        )


@dataclass
class Batch:
    runner: JobRunner
    cases: Cases
    decode: Callable[..., Decoded]
    schema: Mapping[str, Any] | None
    detail: bool
    output: Path | None
    # Gets the number of cases, once all have been checked.
    on_start: Callable[[int], object]

    def __post_init__(self) -> None:
        self._schema = "" if self.schema is None else _schema_text(self.schema)
        self._file = ResultsFile(self.output) if self.output else None

    def run(self) -> Generator[CaseResult, None, None]:
        """First the results of earlier runs, and then the others, in the order that they end."""
        count = self.cases.check(self.runner.server.on_wait, lambda _: None)
        done: Counter[str] = Counter()
        with ExitStack() as stack:
            if self._file:
                stack.enter_context(_lock(self._file.path))
                self._file.path.touch()
            self.on_start(count)
            if self._file and self._file.path.stat().st_size:
                yield from self._resume(self._file, done)
            stack.enter_context(closing(self.runner))
            results: Iterator[CaseResult] = self.runner.run(self._steps(done), in_order=False)
            yield from results

    def _resume(self, file: ResultsFile, done: Counter[str]) -> Iterator[CaseResult]:
        """Answers are judged anew, so a corrected `expected` costs no turn."""
        judges: dict[str, list[_Judge]] = defaultdict(list)
        names = set()
        for case in self.cases:
            judges[self._key(case)].append(_Judge.of(case))
            names.add(case.name)
        others = changed = 0

        def judged(entry: Entry, result: CaseResult | None) -> CaseResult | None:
            key = entry["key"]
            if not result or done[key] >= len(judges.get(key, ())):
                return None
            done[key] += 1
            return judges[key][done[key] - 1].judged(result)

        def revise(entry: Entry, result: CaseResult | None) -> Entry | None:
            nonlocal others, changed
            if kept := judged(entry, result):
                return kept.as_dict()
            if str(entry.get("name")) in names:
                changed += bool(result)
                return None
            others += 1
            return entry

        file.rewrite(revise)
        self._tell_of(file.path, done.total(), changed, others)
        done.clear()
        yield from filter(None, (judged(*answer) for answer in file.answers()))

    def _tell_of(self, path: Path, kept: int, changed: int, others: int) -> None:
        tell = self.runner.server.on_wait
        if kept:
            tell(phrase("Resuming. Answers kept from {path}: {count}.", path=path, count=kept))
        if changed:
            tell(phrase("Cases that have changed, and are asked again: {count}.", count=changed))
        if others:
            tell(phrase("Lines of other cases, which stay in the file: {count}.", count=others))

    def _steps(self, done: Counter[str]) -> Iterator[Callable[[], CaseResult]]:
        for case in self.cases:
            if done[key := self._key(case)]:
                done[key] -= 1
            else:
                yield partial(self._answer, case, key)

    def _key(self, case: UserCase) -> str:
        """Of all that the answer depends on. To read every file for it would take too long."""
        asked: list[object] = [case.name, case.prompt, case.system, case.max_tokens]
        for field, path in case.files:
            with suppress(OSError):
                found = path.stat()
                asked += [field, path.name, found.st_size, found.st_mtime_ns]
        text = json.dumps([*asked, self._schema, self.detail])
        return hashlib.sha256(text.encode()).hexdigest()[:16]

    def _answer(self, case: UserCase, key: str) -> CaseResult:
        try:
            done = self._ask(case)
        except OmniError as error:
            if not is_about_one_turn(error):
                raise
            # Its traceback would keep the case's media in memory.
            error.__context__ = error.__cause__ = None
            result = CaseResult(case.name, error=error.with_traceback(None))
        else:
            value = json.loads(done.text) if self._schema else None
            usage = Usage.of(done)
            result = CaseResult(
                case.name, done.text, done.finish_reason, done.warnings, usage, json=value
            )
        result = _Judge.of(case).judged(result)
        # Here, so that a finished case is safe however slowly the results are read.
        if self._file:
            self._file.add(key, result)
        return result

    def _ask(self, case: UserCase) -> Done:
        asked = self.runner.persist(lambda: self.decode(*case.inputs()))
        turn = Turn(
            (Message("user", asked.parts),),
            system=case.system,
            max_tokens=case.max_tokens,
            asks_for_slices=self.detail,
            notices=asked.notices,
            reply_schema=self._schema,
        )
        done = self.runner.answer(turn, not_retried=_NOT_RETRIED)
        if isinstance(done, OmniError):
            raise done
        if self._schema and not done.engine:
            raise UsageError(
                "This server cannot hold a reply to a schema.", "Use a current `omni-ascend serve`."
            )
        return done.with_warnings_of(turn)


def _schema_text(schema: Mapping[str, Any]) -> str:
    from omni_ascend.protocol.tools.schemas import skipped_keywords

    is_object = isinstance(schema, Mapping)
    problem = schema_problem(dict(schema)) if is_object else "must be a JSON object."
    # A server would skip them, and the whole batch would run less checked than was meant.
    if not problem and (skipped := skipped_keywords(dict(schema))):
        problem = phrase("is not a valid JSON Schema at {keywords}.", keywords=", ".join(skipped))
    if problem:
        raise RefusedError(
            phrase("The schema {problem}", problem=problem), reason=Reason.INVALID_SCHEMA
        )
    return json.dumps(dict(schema), ensure_ascii=False)


@contextmanager
def _lock(path: Path) -> Iterator[None]:
    lock = path.with_name(f".{path.name}.lock")
    cause = phrase("Another batch is writing {path}.", path=path)
    with files.lock_or_refuse(lock, cause, "Wait for it, or name another file."):
        try:
            yield
        finally:
            lock.unlink(missing_ok=True)
