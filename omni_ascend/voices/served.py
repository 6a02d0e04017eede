"""The stored voices as a running server sees them. Each request reads the store anew."""

import logging
import shutil

from omni_ascend.engine.voice_folder import CACHE_NAME, cache_for, keep_copy
from omni_ascend.errors import OmniError, RefusedError
from omni_ascend.media.audio import load_audio
from omni_ascend.models.gguf_header import file_fault
from omni_ascend.phrases import phrase
from omni_ascend.protocol.turn import Clip, NamedVoice
from omni_ascend.protocol.voices import means_default
from omni_ascend.reasons import Reason
from omni_ascend.settings import Settings
from omni_ascend.voices.store import StoredVoice, VoiceStore

logger = logging.getLogger(__name__)


class ServedVoices:
    def __init__(self, settings: Settings, *, simulated: bool) -> None:
        # None is the engine's stock voice.
        self.default: NamedVoice | None = None
        self._settings = settings
        self._simulated = simulated
        self._store = VoiceStore(settings.home)
        self._default_edition = ""

    @property
    def offered(self) -> bool:
        """Whether the operator has ever made a voice here."""
        return self._store.folder.is_dir()

    def pin_default(self) -> None:
        """Keep `--voice` for this run, so that removing or replacing it fails nobody."""
        if kept := cache_for(self._settings, ""):
            stored = self._store.get(self._settings.voice or "")
            self._default_edition = stored.edition
            self.default = self._load(stored)
            shutil.rmtree(kept.parent, ignore_errors=True)
            kept.parent.mkdir(mode=0o700, parents=True)
            keep_copy(stored.folder / CACHE_NAME, kept)

    def listing(self) -> list[StoredVoice]:
        return [voice for voice in self._store.listing()[0] if self._fits_engine(voice)]

    def find(self, name: str) -> NamedVoice | None:
        """None for a name that stands for the default."""
        if means_default(name):
            return None
        try:
            return self._load(self._store.get(name))
        except OmniError as error:
            if error.reason == Reason.UNKNOWN_VOICE:
                raise
            logger.warning("%s", error)  # it names the host's paths, which callers need not see
            raise RefusedError(
                phrase("The voice {name!r} cannot be used on this server.", name=name),
                "Its operator finds the cause in the server's log.",
                reason=Reason.VOICE_UNUSABLE,
            ) from None

    def _fits_engine(self, voice: StoredVoice) -> bool:
        return self._simulated or not voice.simulated

    def _load(self, voice: StoredVoice) -> NamedVoice:
        fault = file_fault(voice.folder / CACHE_NAME)
        if not self._fits_engine(voice):
            fault = "It was made with --simulate."
        if fault:
            raise OmniError(
                phrase("The voice {name} cannot be used. {fault}", name=voice.name, fault=fault),
                "Add it again with --replace.",
            )
        edition = "" if voice.edition == self._default_edition else voice.edition
        return NamedVoice(
            voice.name, Clip(load_audio(voice.clip, max_seconds=30).tobytes()), edition
        )
