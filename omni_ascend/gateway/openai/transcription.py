"""`/v1/audio/transcriptions` and `/v1/audio/translations`, for recordings of any length."""

import re
import zlib
from collections.abc import AsyncGenerator, Generator
from contextlib import aclosing
from dataclasses import asdict
from functools import partial

from aiohttp import web

from omni_ascend.errors import RefusedError
from omni_ascend.gateway.answering.long_jobs import LongJob, hear, spread
from omni_ascend.gateway.openai.diarization import DIARIZED, Diarization, refuse_speaker_fields
from omni_ascend.gateway.openai.parameters import (
    Unsupported,
    cannot_honour,
    ignored_header,
    refuse_unsupported,
    with_warnings,
)
from omni_ascend.gateway.openai.uploads import Upload, receive_upload, stepwise
from omni_ascend.gateway.parsing.fields import Fields
from omni_ascend.gateway.parsing.options import unless_empty
from omni_ascend.gateway.state import Visit, visit_of
from omni_ascend.gateway.transport.streaming import send_events
from omni_ascend.media.audio import stream_audio
from omni_ascend.media.pauses import Piece, split_at_pauses
from omni_ascend.protocol.wire import Json
from omni_ascend.speech.cues import to_cues
from omni_ascend.speech.prompts import Question, language_code, without_script
from omni_ascend.speech.speaker_turns import SpeakerTurns
from omni_ascend.speech.subtitles import Segment, join_text, to_srt, to_vtt
from omni_ascend.speech.transcription import Heard, speech_in, warnings_about

_UNSUPPORTED = {
    "timestamp_granularities": Unsupported("only segments have times", (["segment"], "segment")),
    "include": Unsupported("the engine gives no probabilities"),
}
_FORMATS = ("json", "text", "verbose_json", "srt", "vtt", DIARIZED)
_BOOLEANS = ("true", "false", "True", "False")


async def transcribe(request: web.Request, *, translate: bool) -> web.StreamResponse:
    visit = visit_of(request)
    visit.gateway.admit()
    visit.gateway.pool.queue.check_room(visit.caller)
    async with receive_upload(request) as upload:
        job = _Transcription(visit, upload, translate)
        if job.stream:
            return await send_events(request, job.events(), job.headers)
        async with aclosing(job.segments()) as results:
            segments = [segment async for segment in results]
    headers = with_warnings(job.headers, job.warnings())
    warnings = unless_empty(warnings=job.warnings())
    if job.format == "json":
        usage = {} if translate else {"usage": job.usage()}
        return web.json_response(
            {"text": join_text(segments), **usage, **warnings}, headers=headers
        )
    if job.format == "verbose_json":
        verbose = _verbose(segments, job.seconds, job.question)
        return web.json_response(verbose | warnings, headers=headers)
    if job.format == DIARIZED:
        diarized = _diarized(segments, job.seconds, job.question) | {"usage": job.usage()}
        return web.json_response(diarized | warnings, headers=headers)
    write = {"srt": to_srt, "vtt": to_vtt}.get(job.format)
    return web.Response(
        text=write(job.cues()) if write else join_text(segments) + "\n",
        content_type="text/vtt" if job.format == "vtt" else "text/plain",
        headers=headers,
    )


def _read_question(form: Fields, translate: bool, default_language: str | None) -> Question:
    try:
        language_code(language := form.text("language"))
    except RefusedError as error:
        raise form.refuse("language", "is not known.", error.fix, error.reason) from None
    hint = " ".join(filter(None, [form.text("prompt"), ", ".join(form.items("keywords"))]))
    return Question(language, translate, hint).or_in(default_language)


def _read_track(form: Fields) -> int | None:
    if not (text := form.text("track")):
        return None
    if not re.fullmatch(r"[1-9][0-9]{0,3}", text):
        raise form.refuse("track", "is not a track's number.", "Tracks are counted from 1.")
    return int(text)


class _Transcription:
    def __init__(self, visit: Visit, upload: Upload, translate: bool) -> None:
        form = Fields(upload.fields.values)  # gathering the form was not reading it
        refuse_unsupported(form, _UNSUPPORTED)
        form.accept("model")
        self.format = form.choice("response_format", _FORMATS, "json")
        self.stream = form.choice("stream", _BOOLEANS, "false").lower() == "true"
        if self.stream and self.format not in ("json", "text", DIARIZED):
            raise cannot_honour(form, "stream", f"{self.format} is sent whole")
        self.question = _read_question(
            form, translate, visit.gateway.settings.transcription_language
        )
        self.seconds = 0.0
        self._track = _read_track(form)
        self._diarization = Diarization(visit, form) if self.format == DIARIZED else None
        self._turns: SpeakerTurns | None = None
        if not self._diarization:
            refuse_speaker_fields(form)
        if form.values.get("chunking_strategy") == "auto":
            form.accept("chunking_strategy")
        self.headers = ignored_header(form.unread())
        self._file_warnings: list[str] = []
        self._visit = visit
        self._upload = upload
        self._job = LongJob(visit)
        self._heard: list[Heard] = []

    async def segments(self) -> AsyncGenerator[Segment, None]:
        if self._diarization:
            self._turns = await self._diarization.find_turns(self._upload, self._track)
        work = partial(hear, question=self.question, answer=self._job.answer)
        async with aclosing(
            spread(self._visit.gateway.pool, self._audible_pieces(), work)
        ) as results:
            async for heard in results:
                self._heard += heard
                for one in heard:
                    yield one.said(self._turns)

    def cues(self) -> list[Segment]:
        return to_cues((one.segment for one in self._heard), speech_in(self._heard))

    def warnings(self) -> list[str]:
        return self._file_warnings + warnings_about(self._heard)

    def usage(self) -> Json:
        return {"type": "tokens", **self._job.usage()}

    async def events(self) -> AsyncGenerator[Json, None]:
        text, sent = "", 0
        async with aclosing(self.segments()) as segments:
            async for segment in segments:
                longer = join_text([Segment(0, segment.start, text), segment])
                delta = {"type": "transcript.text.delta", "delta": longer[len(text) :]}
                if segment.text and self._diarization:
                    whole = _diarized_segment(sent, segment)
                    yield delta | {"segment_id": whole["id"]}
                    yield whole
                    sent += 1
                elif segment.text:
                    yield delta
                text = longer
        done = {"type": "transcript.text.done", "text": text, "usage": self.usage()}
        yield done | unless_empty(warnings=self.warnings())

    async def _audible_pieces(self) -> AsyncGenerator[Piece, None]:
        async with aclosing(stepwise(self._pieces(), self._visit.decode)) as pieces:
            async for piece in pieces:
                self.seconds = piece.end
                if not piece.silent:
                    yield piece

    def _pieces(self) -> Generator[Piece, None, None]:
        upload, warnings = self._upload, self._file_warnings
        blocks = stream_audio(upload.path, name=upload.name, track=self._track, warnings=warnings)
        yield from split_at_pauses(blocks, keep=self._turns.around() if self._turns else ())


def _diarized(segments: list[Segment], seconds: float, question: Question) -> Json:
    spoken = [segment for segment in segments if segment.text]
    return {
        "task": "translate" if question.translate else "transcribe",
        "duration": seconds,
        "text": join_text(segments),
        "segments": [_diarized_segment(index, segment) for index, segment in enumerate(spoken)],
    }


def _diarized_segment(index: int, segment: Segment) -> Json:
    return {"type": "transcript.text.segment", "id": f"seg_{index}", **asdict(segment)}


def _verbose(segments: list[Segment], seconds: float, question: Question) -> Json:
    spoken = [segment for segment in segments if segment.text]
    return {
        "task": "translate" if question.translate else "transcribe",
        "language": "english"
        if question.translate
        else without_script(question.language or "unknown"),
        "duration": seconds,
        "text": join_text(segments),
        "segments": [_verbose_segment(index, segment) for index, segment in enumerate(spoken)],
    }


def _verbose_segment(index: int, segment: Segment) -> Json:
    text = segment.text.encode()
    return {
        "id": index,
        "seek": round(100 * segment.start),
        "start": segment.start,
        "end": segment.end,
        "text": segment.text,
        "compression_ratio": len(text) / len(zlib.compress(text)),
        # The schema requires these, and the engine tells none of them.
        "tokens": [],
        "temperature": 0.0,
        "avg_logprob": 0.0,
        "no_speech_prob": 0.0,
    }
