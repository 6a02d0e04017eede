"""A question about input that does not fit: about each part, and then about the answers."""

import hashlib
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from omni_ascend.client.chat.replies import Reply, ReplyInParts
from omni_ascend.client.chat.sampling import with_ignored_named
from omni_ascend.client.jobs.journal import Journal, discard_abandoned, journal_path
from omni_ascend.client.jobs.retries import is_about_one_turn
from omni_ascend.client.jobs.runner import JobRunner
from omni_ascend.client.jobs.stretches import LongInput
from omni_ascend.client.transports.choice import transport_of
from omni_ascend.errors import RefusedError
from omni_ascend.phrases import phrase
from omni_ascend.protocol import wire
from omni_ascend.protocol.events import Done
from omni_ascend.protocol.history import LIMITS
from omni_ascend.protocol.turn import Notice, Turn
from omni_ascend.reasons import Reason
from omni_ascend.speech.in_parts import (
    Room,
    Stretch,
    answer_as_stretch,
    describe,
    halves,
    in_parts,
    question_about,
)

_LEAST_PART_TOKENS = 256
_USUAL_MESSAGE_MB = 32


class _PartAnswer(NamedTuple):
    done: Done
    # What is left of the part, so that its media need not be kept.
    stretch: Stretch


class QuestionInParts:
    """`turn` has no messages: only the options that all its turns share."""

    def __init__(
        self,
        runner: JobRunner,
        question: str,
        inputs: Sequence[LongInput],
        turn: Turn,
        resume_folder: Path | None,
        on_part: Callable[[int, str, str], object],
    ) -> None:
        self._runner = runner
        self._question = question
        self._inputs = inputs
        self._turn = turn
        self._on_part = on_part
        self._round = 1
        self._warnings: dict[Notice, None] = {}
        path = None
        if resume_folder:
            discard_abandoned(resume_folder)
            identities = (each.identity for each in inputs)
            path = journal_path(resume_folder, question, turn.system, *identities)
        self._journal = Journal(path, runner.server.on_wait)

    def run(self) -> Generator[ReplyInParts, None, None]:
        """A generator of one reply, so that it can be closed as any other job."""
        room = self._room()
        if self._journal.earlier:
            self._runner.server.on_wait("Resuming: the answers of an earlier run are kept.")
        rounds: list[list[_PartAnswer]] = []
        with closing(self._runner):
            parts: Iterator[Sequence[Stretch]] = in_parts(self._stretches(room), room)
            while not isinstance(outcome := self._ask_round(parts, room), Done):
                if rounds and len(outcome) >= len(rounds[-1]):
                    raise RefusedError(
                        "The context cannot hold even two of the parts' answers.",
                        "Lower --max-tokens, or start the server with a larger --context.",
                        reason=Reason.CONTEXT_EXCEEDED,
                    )
                rounds.append(outcome)
                self._round += 1
                parts = in_parts((answer.stretch for answer in outcome), room, least=2)
        earlier = [answer.done for answers in rounds for answer in answers]
        if not any(map(_has_failed, [*earlier, outcome])):
            self._journal.discard()
        yield self._reply(outcome, earlier, len(rounds[0]) if rounds else 1)

    def _room(self) -> Room:
        server = self._runner.server
        status = transport_of(server).status() or {}
        room = Room.beside(
            self._question + self._turn.system,
            status.get("context", server.bare_context),
            status.get("max_message_mb", _USUAL_MESSAGE_MB) * 2**20,
        )
        if room.tokens < _LEAST_PART_TOKENS:
            raise RefusedError(
                "The question and the system prompt leave no room for a part of the input.",
                "Keep them short, and give the long text as an input of its own.",
                reason=Reason.CONTEXT_EXCEEDED,
            )
        return room

    def _stretches(self, room: Room) -> Iterator[Stretch]:
        for stretch in chain.from_iterable(each.read(room) for each in self._inputs):
            self._warnings |= dict.fromkeys(stretch.notices)
            if stretch.parts:
                yield stretch

    def _ask_round(
        self, parts: Iterator[Sequence[Stretch]], room: Room
    ) -> Done | list[_PartAnswer]:
        """The last answer if all fits in one part, and else an answer for each."""
        first = list(islice(parts, 2))
        if not first:
            raise RefusedError("There is nothing to ask about.", reason=Reason.EMPTY_MESSAGES)
        if len(first) == 1:
            if done := self._ask(first[0], self._turn.max_tokens, is_whole=True):
                return done
            first = halves(first[0])
        limit = min(self._turn.max_tokens or room.longest_answer, room.longest_answer)
        steps = (partial(self._answer, part, limit) for part in chain(first, parts))
        results: Iterator[list[_PartAnswer]] = self._runner.run(steps)
        answers = []
        for answer in chain.from_iterable(results):
            place = describe([answer.stretch])
            self._warnings |= dict.fromkeys(_warnings_about(answer.done, place))
            self._on_part(self._round, place, answer.done.text)
            answers.append(answer)
        return answers

    def _answer(self, part: Sequence[Stretch], limit: int) -> list[_PartAnswer]:
        if not (done := self._ask(part, limit, is_whole=False)):
            return [answer for half in halves(part) for answer in self._answer(half, limit)]
        return [_PartAnswer(done, answer_as_stretch(part, done.text, done.completion_tokens))]

    def _ask(self, part: Sequence[Stretch], limit: int | None, *, is_whole: bool) -> Done | None:
        """None if it is too large, and can be halved."""
        has_answers = self._round > 1
        message = question_about(part, self._question, has_answers=has_answers, is_whole=is_whole)
        turn = replace(self._turn, messages=(message,), max_tokens=limit)
        key = _key(turn)
        with suppress(KeyError, TypeError, AttributeError):
            if isinstance(kept := wire.read_event(self._journal.earlier[key]), Done):
                return kept
        done = self._runner.answer(turn)
        if isinstance(done, Done) and _has_failed(done):
            done = self._runner.answer(turn)
        if isinstance(done, Done):
            if not _has_failed(done):
                self._journal.add(key, wire.write_event(done))
            return done
        if done.reason in LIMITS and len(part) > 1:
            return None
        if not is_about_one_turn(done):
            raise done
        cause = phrase("{place}: {cause}", place=describe(part), cause=done.cause)
        raise type(done)(cause, done.fix, reason=done.reason) from done

    def _reply(self, last: Done, earlier: Iterable[Done], parts: int) -> ReplyInParts:
        turns = [*earlier, last]
        whole = replace(
            last,
            warnings=(*self._warnings, *last.warnings),
            prompt_tokens=sum(done.prompt_tokens for done in turns),
            completion_tokens=sum(done.completion_tokens for done in turns),
            cached_tokens=sum(done.cached_tokens for done in turns),
        )
        reply = Reply.of(with_ignored_named(whole, self._turn.sampling))
        return ReplyInParts(**vars(reply), parts=parts, rounds=self._round)


def _key(turn: Turn) -> str:
    """Of all that the model is given, so that an answer never stands for other content."""
    return hashlib.sha256(ascii(wire.gateway_input(turn)).encode()).hexdigest()


def _has_failed(done: Done) -> bool:
    looped = any(notice.reason == Reason.DEGENERATE_OUTPUT for notice in done.warnings)
    return looped or not done.text.strip()


def _warnings_about(done: Done, place: str) -> Iterator[Notice]:
    notices = done.warnings
    if not notices and not done.text.strip():
        notices = (Notice(Reason.EMPTY_REPLY, "The model's reply is empty."),)
    if done.finish_reason == "length" and not _has_failed(done):
        cut = "The answer about this part was cut short, so some of it may be missing."
        notices += (Notice(Reason.RUNAWAY_REPLY, cut),)
    for notice in notices:
        yield Notice(notice.reason, phrase("{place}: {cause}", place=place, cause=notice.message))
