"""`voices add`: from a recording to a stored voice, beside any server that is running."""

from pathlib import Path

from omni_ascend.engine.launch import Launch
from omni_ascend.errors import OmniError, UsageError
from omni_ascend.host import programs
from omni_ascend.host.limits import read_limits
from omni_ascend.host.npu.choice import die_to_probe
from omni_ascend.host.npu.survey import survey_npus
from omni_ascend.media.audio import load_audio
from omni_ascend.media.encode import wav_bytes
from omni_ascend.media.mixing import Samples
from omni_ascend.media.vad import VoiceDetector
from omni_ascend.models.download.progress import Progress, format_size
from omni_ascend.models.vocabulary import load_vocabulary
from omni_ascend.phrases import phrase
from omni_ascend.protocol.plan import Capabilities
from omni_ascend.protocol.turn import INPUT_RATE
from omni_ascend.protocol.voices import new_name
from omni_ascend.reasons import Reason
from omni_ascend.service.assignment import thread_count
from omni_ascend.service.installation import Installation, find_installation
from omni_ascend.settings import Settings
from omni_ascend.support import disk
from omni_ascend.voices import extractors
from omni_ascend.voices.excerpt import MAX_RECORDING_SECONDS, pick_excerpt
from omni_ascend.voices.export import export_cache
from omni_ascend.voices.store import CLIP_NAME, StoredVoice, VoiceStore

# Besides the weights. The tokenizer is freed before the engine starts.
_WORKING_BYTES = 4 * 2**30
_CACHE_BYTES_A_SECOND = 36_000_000
_CONTEXT = 2048
_MOST_THREADS = 8


def add_voice(
    settings: Settings,
    name: str,
    recording: Path,
    progress: Progress,
    *,
    extractor_folder: Path | None,
    simulate: bool,
    replace: bool,
) -> StoredVoice:
    name, store = new_name(name), VoiceStore(settings.home)
    _check_free(store, name, replace)
    extractors.require_extra()
    samples = load_audio(recording, max_seconds=MAX_RECORDING_SECONDS)
    excerpt = pick_excerpt(samples, VoiceDetector().feed(samples), str(recording))
    with disk.writing_in(settings.home):
        installation = find_installation(settings, simulate=simulate)
        _check_host(settings, installation, excerpt)
        wanted = [extractors.TOKENIZER, extractors.SPEAKER_MODEL]
        tokenizer, speaker_model = extractors.obtain(wanted, settings, extractor_folder, progress)
        with store.drafting() as draft:
            _check_free(store, name, replace)
            files, seconds = draft / "files", len(excerpt) / INPUT_RATE
            files.mkdir()
            (files / CLIP_NAME).write_bytes(wav_bytes(excerpt.tobytes(), INPUT_RATE))
            progress.notice(
                phrase("Making the voice from {seconds:.1f} s of speech.", seconds=seconds)
            )
            # From the stored file, so that the vocoder and the prompt get the very same samples.
            clip = load_audio(files / CLIP_NAME)
            bundle = extractors.prompt_bundle(clip, tokenizer, speaker_model)
            launch = _launch(settings, installation, draft)
            export_cache(launch, bundle, files, settings.start_timeout)
            return store.commit(name, files, seconds, simulated=simulate)


def _check_free(store: VoiceStore, name: str, replace: bool) -> None:
    store.protect_newer(name)
    if store.has(name) and not replace:
        raise UsageError(
            phrase("A voice named {name} already exists.", name=name),
            "Choose another name, or add --replace.",
        )


def _check_host(settings: Settings, installation: Installation, excerpt: Samples) -> None:
    models = installation.models
    if not models.speech:
        raise OmniError(
            phrase(
                "The model folder {parent} lacks the files for speech.", parent=models.llm.parent
            ),
            "Run `omni-ascend download` without --no-speech.",
            reason=Reason.SPEECH_UNAVAILABLE,
        )
    cache_bytes = len(excerpt) * _CACHE_BYTES_A_SECOND // INPUT_RATE
    disk.require_room(settings.home, cache_bytes + disk.KEPT_FOR_AN_ENGINE)
    # The language model is only mapped, so the kernel can take its pages back.
    needed = models.size_bytes - models.llm.stat().st_size + _WORKING_BYTES
    if not installation.simulated and needed > (spare := read_limits().memory_available_bytes):
        raise OmniError(
            phrase(
                "There is no spare memory to make a voice: it needs {needed}, and {spare} are "
                "free.",
                needed=format_size(needed),
                spare=format_size(spare),
            ),
            "Stop the server for a minute, or make the voice on another host and copy its folder.",
        )


def _launch(settings: Settings, installation: Installation, draft: Path) -> Launch:
    model, limits = installation.models.llm, read_limits()
    # Half of the CPUs are left to a server that is running.
    threads = thread_count(limits, None, engines=2, wanted=_MOST_THREADS)
    die = None if installation.simulated else die_to_probe(survey_npus(), settings.devices)
    return Launch(
        program=installation.program,
        model=model,
        capabilities=Capabilities(load_vocabulary(model), _CONTEXT, "A", vision=False),
        threads=threads,
        folder=draft / "engine",
        log=settings.home / "logs" / "voices.log",
        environment={"OMNI_T2W_THREADS": str(threads)}
        | programs.on_die(installation.environment, die),
    )
