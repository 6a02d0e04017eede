"""One decode: the answer to a turn, or the choice to listen or speak after a duplex chunk."""

import time
from collections.abc import Callable, Iterator
from enum import Enum, auto

from omni_ascend.simulator.control import journal
from omni_ascend.simulator.control.knobs import InjectedFault
from omni_ascend.simulator.control.script import ScriptedReply, ScriptedSound, Then, choose_reply
from omni_ascend.simulator.files import TRAINED_CONTEXT
from omni_ascend.simulator.model import prompts, vocabulary
from omni_ascend.simulator.model.audio import HeardClip
from omni_ascend.simulator.model.context import Embedding
from omni_ascend.simulator.model.description import Description, describe_duplex, describe_turn
from omni_ascend.simulator.model.speech import (
    PADDING_SAMPLES,
    RATE,
    SAMPLES_PER_CHARACTER,
    Phrase,
    SpeechContext,
    leave_file,
)
from omni_ascend.simulator.model.state import Model
from omni_ascend.simulator.process import log
from omni_ascend.simulator.process.crashes import hang, segfault
from omni_ascend.simulator.process.engine import SimulatedEngine

_TOKENS_PER_FRAGMENT = 10
_TOKENS_PER_DUPLEX_CHUNK = 26
_LONG_CLIP_SECONDS = 27
_WIDTH = 4096
_END = vocabulary.END.encode()
_SPEECH_END = b"<|tts_eos|>"


class DecodeOutcome(Enum):
    SPOKE = auto()
    LISTENED = auto()
    MADE_TO_LISTEN = auto()
    INTERRUPTED = auto()


class Decode:
    def __init__(
        self,
        engine: SimulatedEngine,
        model: Model,
        *,
        speech: bool,
        on_text: Callable[[bytes], None],
    ) -> None:
        self._engine, self._model, self._speech, self._on_text = engine, model, speech, on_text
        # A new session replaces these in the model while an abandoned decode still runs.
        self._context, self._interrupted = model.context, model.interrupted
        self._reading = model.reading
        self._phrases = 0
        self._last_phrase: Phrase | None = None
        model.speech_switched_on = False
        self._speech_context = SpeechContext(model.context.capacity)
        self.reply = ScriptedReply("")

    def run(self) -> DecodeOutcome:
        self._model.decoding = True
        try:
            return self._chunk() if self._model.duplex else self._turn()
        finally:
            if self._model.context is self._context:
                self._model.decoding = False

    def _turn(self) -> DecodeOutcome:
        engine, model, context = self._engine, self._model, self._context
        if not self._reading and not engine.skips_first_wait:
            log.note("wait prefill done")  # from a thread that does not run
            hang()
        engine.skips_first_wait = False
        context.add_text(prompts.ASSISTANT + ("<|tts_bos|>" if self._speech else ""))
        description = describe_turn(context.cells, model.default_voice)
        self._record(description)
        limit = engine.options.max_tokens
        limit = engine.options.context if limit < 0 else limit
        log.note(f"LLM decode: max_tgt_len = {limit}, n_predict = {engine.options.max_tokens}")
        log.flush_notes()
        finished = not limit or self._answer(description, limit)
        log.flush_notes()
        if not finished:
            return DecodeOutcome.INTERRUPTED
        context.end_round()
        context.add_text(prompts.END + prompts.USER)
        if self._last_phrase:  # making speech takes longer than closing the turn
            model.speaker.say(self._last_phrase)
        return DecodeOutcome.SPOKE

    def _answer(self, description: Description, limit: int) -> bool:
        model = self._model
        end = _SPEECH_END if self._speech else _END
        tokens = model.stray_answer or [*self._compose(description), end]
        model.answer, model.stray_answer = tokens, []
        # The limit is checked only between fragments.
        allowed = limit + -limit % _TOKENS_PER_FRAGMENT
        floods = self.reply.then is Then.FLOOD and len(tokens) <= allowed
        if floods:
            # Token 271 does not count towards a fragment, so the open one is never sent.
            allowed = (len(tokens) - 1) // _TOKENS_PER_FRAGMENT * _TOKENS_PER_FRAGMENT
        sent = 0
        for fragment in self._paced(tokens[:allowed]):
            sent += len(fragment)
            finished = sent == len(tokens)
            if finished:
                log.note("LLM: detected end token, set llm_generation_done=true")
            said = fragment[:-1] if finished else fragment
            self._on_text(b"".join(said))
            self._speak(said, is_last=finished)
            if self._speech and model.speech_queue_emptied:
                self._interrupted.wait()  # emptying the queue does not wake its writer
        self._fail_if(Then.CRASH_AFTER_TEXT, Then.HANG_AFTER_TEXT)
        if floods:
            self._interrupted.wait()
        elif sent == min(allowed, len(tokens)):
            return True
        elif self._speech and not model.speech_queue_emptied:
            hang()  # on the full speech queue, whose reader has stopped
        # The token in the making is finished first. A new session in this time does harm.
        time.sleep(self._engine.knobs.cancel_seconds)
        return False

    def _chunk(self) -> DecodeOutcome:
        model, context = self._model, self._context
        if model.waiting:
            model.read_next()
            model.speech_round += 1
        description = describe_duplex(context.cells, model.default_voice)
        self._record(description)
        if model.forced_listens < model.force_listen_count:
            model.forced_listens += 1
            return DecodeOutcome.MADE_TO_LISTEN
        last = context.cells[-1] if context.cells else None
        if (
            isinstance(last, Embedding)
            and isinstance(last.source, HeardClip)
            and last.source.ends_loud
        ):
            context.add([b"<|listen|>", b"</unit>"])
            context.end_round()
            return DecodeOutcome.LISTENED
        said = self._compose(description)
        if self.reply.then is Then.FLOOD:
            self._interrupted.wait()
        for fragment in self._paced([b"<|speak|>", *said, _END, b"<|chunk_eos|>"]):
            context.add([b"</unit>"])
            self._on_text(b"".join(token for token in fragment if token not in vocabulary.SPECIAL))
        self._fail_if(Then.CRASH_AFTER_TEXT, Then.HANG_AFTER_TEXT)
        if self._interrupted.is_set():
            return DecodeOutcome.INTERRUPTED
        self._speak(said, is_last=True)
        return DecodeOutcome.SPOKE

    def _compose(self, description: Description) -> list[bytes]:
        engine = self._engine
        self.reply = self._broken_reply(description) or choose_reply(
            engine.knobs.script, description
        )
        self._fail_if(Then.CRASH, Then.HANG)
        if self.reply.then is Then.BREAK:
            engine.says_question_marks = True
        return vocabulary.reply_tokens(self.reply.text)

    def _broken_reply(self, description: Description) -> ScriptedReply | None:
        faults, duplex = self._engine.knobs.faults, self._model.duplex
        has_long_clip = not duplex and description.longest_clip_seconds >= _LONG_CLIP_SECONDS
        if self._engine.says_question_marks or (
            has_long_clip and InjectedFault.LONG_CLIPS_DEGENERATE in faults
        ):
            return ScriptedReply(
                "?" * (_TOKENS_PER_DUPLEX_CHUNK - 1 if duplex else TRAINED_CONTEXT)
            )
        if InjectedFault.SAYS_NOTHING in faults:
            return ScriptedReply("")
        if InjectedFault.FLOODS_NEWLINES in faults:
            return ScriptedReply("", then=Then.FLOOD)
        return None

    def _fail_if(self, crashes: Then, hangs: Then) -> None:
        if self.reply.then is crashes:
            segfault()
        if self.reply.then is hangs:
            hang()

    def _paced(self, tokens: list[bytes]) -> Iterator[list[bytes]]:
        """Add the tokens to the context and yield them ten at a time, until a close."""
        rate = self.reply.tokens_per_second or self._engine.knobs.tokens_per_second
        started = time.monotonic()
        for start in range(0, len(tokens), _TOKENS_PER_FRAGMENT):
            fragment = tokens[start : start + _TOKENS_PER_FRAGMENT]
            due = started + (start + len(fragment)) / rate if rate else started
            if self._interrupted.wait(max(0, due - time.monotonic())):
                return
            for token in fragment:
                self._context.add([token])
            yield fragment

    def _speak(self, tokens: list[bytes], *, is_last: bool) -> None:
        model = self._model
        if not (self._speech or model.speech_switched_on) or self._interrupted.is_set():
            return
        model.last_spoken = time.monotonic()
        text = b"".join(tokens)
        words = text.decode(errors="ignore")
        ids = " ".join(str(vocabulary.token_id(token)) for token in tokens)
        log.note(
            f"LLM->TTS: text='{words}', n_tokens={len(tokens)}, "
            f"hidden_size={len(tokens) * _WIDTH}, n_embd={_WIDTH}, token_ids=[{ids}]"
        )
        if InjectedFault.CRASH_AT_SPEECH in self._engine.knobs.faults:
            log.flush_notes()
            segfault()
        folder, samples = model.output_folder, len(words) * SAMPLES_PER_CHARACTER
        if self.reply.sound is ScriptedSound.DRAWN_OUT:
            samples *= 20
        first = model.speech_round * 1000
        if model.duplex:
            samples = min(samples, RATE)  # or speech would fall ever further behind the chunks
            leave_file(folder / "llm_debug" / "llm_text.txt", text)
        else:
            folder /= f"round_{model.speech_round:03}"
            leave_file(folder / "llm_debug" / f"chunk_{self._phrases}" / "llm_text.txt", text)
            if tokens:
                samples = self._speech_context.fit(self._phrases, len(tokens), samples)
            elif not self._phrases:
                samples = PADDING_SAMPLES
            self._phrases += 1
            model.speech_round += is_last
        phrase = Phrase(samples, self.reply.sound, folder / "tts_wav", first, is_last)
        if model.has_vocoder and is_last and not model.duplex:
            self._last_phrase = phrase
        elif model.has_vocoder:
            model.speaker.say(phrase)

    def _record(self, description: Description) -> None:
        engine = self._engine
        if engine.knobs.journal is None:
            return
        segments = self._context.segments()
        journal.record(
            engine.knobs.journal,
            "decode",
            session_id=engine.session.id if engine.session else None,
            mode="full_duplex" if self._model.duplex else "turn_based",
            speech=self._speech,
            timbre=engine.timbre,
            max_new_tokens=engine.options.max_tokens,
            temperature=self._model.temperature,
            positions=len(self._context),
            context=segments,
            prompt="".join(segment.get("text", f"[{segment['kind']}]") for segment in segments),
            heard=description.heard,
        )
