"""The state of the process: its flags, the loaded model and the one session."""

import threading
import time
from pathlib import Path

from omni_ascend.simulator import layout
from omni_ascend.simulator.api.events import Session
from omni_ascend.simulator.control.knobs import InjectedFault, Knobs
from omni_ascend.simulator.model.state import OMNI, Model, Setup
from omni_ascend.simulator.model.voice_prompt import load_prompt
from omni_ascend.simulator.process import log, placement
from omni_ascend.simulator.process.command_line import EngineFlags
from omni_ascend.simulator.process.crashes import hang, segfault

_LLM_LAYERS, _TTS_LAYERS = 37, 21
_LEAKED_THREADS, _LEAKED_BYTES = 8, 8 * 2**20


class SimulatedEngine:
    def __init__(self, options: EngineFlags, knobs: Knobs) -> None:
        self.options, self.knobs = options, knobs
        self.model: Model | None = None
        self.model_lock = threading.Lock()
        self.session: Session | None = None
        self.speech_waits: set[str] = set()  # the sessions whose threads wait after speech
        self._session_lock = threading.Lock()
        # The flag that says "the prompt has been read" starts out true, and a prefill clears it.
        self.skips_first_wait = True
        self.says_question_marks = InjectedFault.SAYS_QUESTION_MARKS in knobs.faults
        self._encoders_log = False  # the vision encoder, which loads last, turns their log on
        self.timbre: str | None = None
        self._leaked: list[bytes] = []

    def admit(self, session: Session) -> bool:
        with self._session_lock:
            if self.session is None:
                self.session = session
            return self.session is session

    def release(self, session: Session) -> None:
        with self._session_lock:
            if self.session is session:
                self.session = None

    def end_session(self, session: Session) -> None:
        with self.model_lock:
            if self.session is session and self.model:
                self.model.stop()
            self.release(session)

    def beside_llm(self, name: str) -> Path:
        return Path(self.options.model).parent / name

    def model_for_session(self, setup: Setup) -> Model | None:
        self._leak()
        self.options.max_tokens = 2048
        summary = f"duplex={setup.duplex:d}, output_dir={setup.output_folder}"
        if self.model and (self.model.duplex, self.model.use_tts) == (setup.duplex, setup.use_tts):
            self.model.reset(setup.output_folder)
            log.info(f"create_session_octx: reused shared octx, {summary}")
        elif self.load(setup):
            log.info(f"create_session_octx: session octx created, {summary}")
        else:
            log.error("create_session_octx: omni_init failed")
        return self.model

    def load(self, setup: Setup) -> Model | None:
        """Free the loaded model, even under a session, and load again. Files need only exist."""
        if self.model:
            self.model.stop()
            self.model.freed = True
            self.model = None
        log.note("=== omni_init start")
        self._take_time_to_load()
        if not self._load_language_model(Path(self.options.model), _LLM_LAYERS):
            return None
        tts, audio = self.beside_llm(layout.TTS), self.beside_llm(layout.AUDIO)
        if setup.use_tts and not self._load_language_model(tts, _TTS_LAYERS):
            log.error(f"omni_init: error: failed to init TTS model from {tts}")
            return None
        if not _present(audio):
            log.error(f"omni_init: error: failed to init audition model from {audio}")
            return None
        encoder_device = placement.encoder_device(self.knobs)
        if self._encoders_log:
            log.plain(f"audition_ctx: CLIP using {encoder_device} backend")
        has_vision = setup.media_type == OMNI and _present(self.beside_llm(layout.VISION))
        if has_vision:
            self._encoders_log = True
            log.plain(f"vision_ctx: vision using {encoder_device} backend")
        has_vocoder = setup.use_tts and self._load_vocoder()
        self.model = Model(
            setup, self.options, self.knobs, has_vision=has_vision, has_vocoder=has_vocoder
        )
        return self.model

    def _take_time_to_load(self) -> None:
        if self.knobs.log_line:
            log.plain(self.knobs.log_line)
        time.sleep(self.knobs.load_seconds)
        if InjectedFault.CRASH_AT_LOAD in self.knobs.faults:
            segfault()
        if InjectedFault.HANG_AT_LOAD in self.knobs.faults:
            hang()

    def _load_language_model(self, path: Path, layers: int) -> bool:
        if not _present(path):
            log.error(
                "llama_model_load: error loading model: llama_model_loader: "
                f"failed to load model from {path}"
            )
            log.error("llama_model_load_from_file_impl: failed to load model")
            return False
        placement.log_language_model(path, layers, self.options, self.knobs)
        return True

    def _load_vocoder(self) -> bool:
        *weights, cache = map(self.beside_llm, layout.VOCODER)
        if not all(path.is_file() for path in weights):
            log.note("Token2Wav: model files not found in tools/omni/token2wav-gguf")
            return False
        placement.log_vocoder(self.knobs)
        self.timbre = load_prompt(cache)
        if not self.timbre or InjectedFault.VOCODER_FAILS in self.knobs.faults:
            log.note("Token2Wav: initialization failed")
            return False
        log.note("Token2Wav: initialized successfully")
        return True

    def _leak(self) -> None:
        if InjectedFault.THREAD_LEAK in self.knobs.faults:
            for _ in range(_LEAKED_THREADS):
                threading.Thread(target=hang, daemon=True).start()
        if InjectedFault.MEMORY_LEAK in self.knobs.faults:
            self._leaked.append(b"\1" * _LEAKED_BYTES)


def _present(path: Path) -> bool:
    if not (found := path.is_file()):
        log.error(
            f"gguf_init_from_file: failed to open GGUF file '{path}' (No such file or directory)"
        )
    return found
