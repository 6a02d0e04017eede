"""One load of the models: the state that sessions and legacy calls share, and prefill into it."""

import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from omni_ascend.simulator import layout
from omni_ascend.simulator.api.fields import lenient
from omni_ascend.simulator.control.knobs import Knobs
from omni_ascend.simulator.model import prompts
from omni_ascend.simulator.model.audio import HeardClip, hear
from omni_ascend.simulator.model.context import Cell, Context
from omni_ascend.simulator.model.encoders import encode_audio, encode_image, read_file
from omni_ascend.simulator.model.speech import Speaker
from omni_ascend.simulator.process import log
from omni_ascend.simulator.process.command_line import EngineFlags
from omni_ascend.simulator.process.crashes import NativeError, abort, segfault

AUDIO_ONLY, OMNI = 1, 2


@dataclass(frozen=True)
class Setup:
    """What a load is asked for."""

    duplex: bool
    use_tts: bool
    output_folder: Path
    media_type: int = OMNI


@dataclass(frozen=True)
class PrefillRequest:
    audio_path: str = ""
    image_path: str = ""
    text: bytes = b""
    index: int = 1
    slice_limit: int = -1


class Model:
    def __init__(
        self,
        setup: Setup,
        options: EngineFlags,
        knobs: Knobs,
        *,
        has_vision: bool,
        has_vocoder: bool,
    ) -> None:
        self.duplex, self.use_tts, self.media_type = setup.duplex, setup.use_tts, setup.media_type
        self.has_vision, self.has_vocoder = has_vision, has_vocoder
        self.temperature = options.temperature
        self.freed = False
        self.decoding = False
        self.answer: list[bytes] = []  # the latest
        self.stray_answer: list[bytes] = []  # one whose session has gone
        self.interrupted = threading.Event()
        self.on_audio: Callable[[bytes], None] = lambda _: None
        self._options, self._knobs = options, knobs
        self._speaker: Speaker | None = None
        # These outlive a session.
        self.templates = {
            kind: prompts.duplex_template()
            if self.duplex
            else prompts.speech_template(audio_only=kind == AUDIO_ONLY)
            for kind in (AUDIO_ONLY, OMNI)
        }
        self.force_listen_count = 3
        self.last_spoken = 0.0
        self.speech_switched_on = False
        self.listen_prob_scale = 1.0
        self.reset(setup.output_folder)

    def reset(self, output_folder: Path) -> None:
        if self.decoding and self.use_tts:
            segfault()
        self.stray_answer = self.answer if self.decoding else []
        self.decoding = False
        self.context = Context(self._options.context, self._options.batch, duplex=self.duplex)
        self.waiting: deque[list[Cell] | bytes] = deque()  # prefilled, not yet in the context
        self.output_folder = output_folder
        self.has_system_prompt = False
        self.reading = False  # whether the thread that empties `waiting` runs
        self.speech_round = 0
        self.speech_queue_emptied = False
        self.forced_listens = 0
        self._slice_limit = 0
        self.stop()
        self.interrupted = threading.Event()

    def stop(self) -> None:
        self.interrupted.set()
        self.reading = False
        self.waiting.clear()
        speaker, self._speaker = self._speaker, None
        if speaker:
            speaker.stop()

    def configure(self, config: dict[str, Any]) -> None:
        # Only the next load takes this temperature.
        self._options.temperature = lenient(config, "temperature", self._options.temperature)
        self.listen_prob_scale = lenient(config, "listen_prob_scale", self.listen_prob_scale)
        if type(count := config.get("force_listen_count")) is int:
            self.force_listen_count, self.forced_listens = count, 0

    @property
    def speaker(self) -> Speaker:
        if self._speaker is None:
            self._speaker = Speaker(self._knobs.vocoder_rtf, lambda data: self.on_audio(data))
        return self._speaker

    @cached_property
    def default_voice(self) -> HeardClip | None:
        return hear(read_file(layout.DEFAULT_VOICE))

    def prefill(self, request: PrefillRequest) -> bool:
        """Write the system turn, or queue one input. False if an image cannot be read."""
        if self.freed:
            segfault()
        if request.index == 0 and self.decoding:
            self.speech_queue_emptied = True
        if request.index == 0 and not self.has_system_prompt:
            self._write_system_turn(request.audio_path)
        elif self.duplex:
            self._queue_chunk(request)
        elif not self._queue_part(request):
            return False
        while self.reading and self.waiting and not self.duplex:
            self.read_next()
        log.note(f"c++ finish stream_prefill(index={request.index}). n_past={len(self.context)}")
        return True

    def read_next(self) -> None:
        part, before = self.waiting.popleft(), len(self.context)
        if isinstance(part, bytes):
            self.context.add_text(part)
        else:
            self.context.add(part)
        if pace := self._knobs.prefill_per_second:
            time.sleep(max(0, len(self.context) - before) / pace)

    def _write_system_turn(self, voice_path: str) -> None:
        template = self.templates.get(self.media_type)
        opening, closing = template.halves() if template else ("", "")
        log.note(
            f"stream_prefill: n_past = {len(self.context)}\n"
            f" voice_clone_prompt = {opening}\n assistant_prompt = {closing}"
        )
        self.context.add_text(opening)
        has_slot = prompts.AUDIO_START in opening and prompts.AUDIO_END in closing
        if has_slot or (self.duplex and voice_path):
            voice_path = voice_path or layout.DEFAULT_VOICE
            if not (voice := encode_audio(voice_path)):
                log.note(f"WARNING: failed to load system prompt ref_audio: {voice_path}")
            self.context.add(voice)
        self.context.add_text(closing)
        self.context.keep_all()
        if self.duplex:
            self.context.add_text(prompts.USER)
            log.flush_notes()
        self.has_system_prompt = self.reading = True

    def _queue_part(self, request: PrefillRequest) -> bool:
        """Text counts only when it comes without media."""
        cells = self._image_cells(request)
        if request.image_path and self.has_vision and not cells:
            return False
        if request.audio_path and (sound := encode_audio(request.audio_path)):
            cells += [prompts.AUDIO_START.encode(), *sound, prompts.AUDIO_END.encode()]
        self.waiting.append(cells or request.text)
        return True

    def _queue_chunk(self, request: PrefillRequest) -> None:
        try:
            sound = encode_audio(request.audio_path) if request.audio_path else []
        except NativeError as error:
            abort(error)
        self.waiting.append([b"<unit>", *self._image_cells(request), *sound])

    def _image_cells(self, request: PrefillRequest) -> list[Cell]:
        if not request.image_path:
            return []
        if not self.has_vision:
            log.warning(
                "stream_prefill: image provided but ctx_vision is NULL "
                f"(media_type={self.media_type}), skipping: {request.image_path}"
            )
            return []
        if request.slice_limit >= 1:
            self._slice_limit = request.slice_limit
        return encode_image(request.image_path, self._slice_limit)
