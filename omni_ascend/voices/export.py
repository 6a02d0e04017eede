"""Have an engine of its own turn a prompt bundle into the vocoder's cache."""

import asyncio
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from omni_ascend.engine import watchdog
from omni_ascend.engine.diagnosis import diagnose
from omni_ascend.engine.launch import ASSETS, DEFAULT_VOICE, Launch
from omni_ascend.engine.link import RETRY_ADVICE, Link
from omni_ascend.engine.process import start_process
from omni_ascend.engine.voice_folder import CACHE_NAME, link_models
from omni_ascend.errors import EngineError
from omni_ascend.models.gguf_header import file_fault
from omni_ascend.phrases import phrase
from omni_ascend.protocol import wire

# All on the CPU, so that a server's die gives up no memory and no time. The language model only
# has to be there: without repacking or a warm-up, its weights stay on the disk.
_FLAGS = ("--device", "none", "-ngl", "0", "--no-repack", "--no-warmup", "--no-host")
_VARIABLES = {"OMNI_T2M_DEVICE": "cpu", "OMNI_VOC_DEVICE": "cpu", "MTMD_BACKEND_DEVICE": "CPU"}
# So that the limit on the whole load is met before the link's limit on one wait.
_MARGIN_SECONDS = 0.05


def export_cache(
    launch: Launch, bundle: Mapping[str, bytes], folder: Path, start_timeout: float
) -> None:
    """Write the cache into `folder`. The links to the weights go beside `launch.folder`."""
    launch = replace(
        launch,
        model=link_models(launch.model, launch.folder.with_name("models"), None, vision=False),
        flags=_FLAGS,
        environment={**launch.environment, **_VARIABLES, "T2W_EXPORT_CACHE_DIR": str(folder)},
    )
    try:
        output = asyncio.run(_run(launch, bundle, start_timeout))
    except EngineError as error:
        fix = phrase(
            "{fix} Its output is in {log}.", fix=error.fix.replace(RETRY_ADVICE, ""), log=launch.log
        )
        raise EngineError(error.cause, fix.strip(), reason=error.reason) from None
    cache = folder / CACHE_NAME
    if not cache.exists() or file_fault(cache):
        found = diagnose(output)
        raise EngineError(
            f"The engine did not export a whole voice. {found.cause if found else ''}".strip(),
            phrase(
                "Check the free disk space, and that this is the pinned engine. Its output is in "
                "{log}.",
                log=launch.log,
            ),
        )


async def _run(launch: Launch, bundle: Mapping[str, bytes], start_timeout: float) -> str:
    async with start_process(launch, start_timeout) as process:
        beside_sample = launch.folder / ASSETS / DEFAULT_VOICE.parent
        beside_sample.mkdir(parents=True, exist_ok=True)
        for name, content in bundle.items():
            (beside_sample / name).write_bytes(content)
        await watchdog.watch_load(process, _load(process.link))
    return process.output.text()


async def _load(link: Link) -> None:
    """The cache is written by the time that the session is open."""
    try:
        async with asyncio.timeout(link.stall_timeout - _MARGIN_SECONDS):
            await link.wait_for_port()
            session = await link.open(wire.session_init("turn_based", use_tts=True))
            await session.close()
    except TimeoutError:
        raise EngineError(
            phrase(
                "The engine did not finish within {stall_timeout:g} s.",
                stall_timeout=link.stall_timeout,
            ),
            "Raise --start-timeout.",
        ) from None
