"""The life of `serve`: claim the home, listen, supervise, drain."""

import asyncio
import logging
import os
import resource
import signal
import socket
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import Any

import filelock

from omni_ascend.engine.log import RotatingLog
from omni_ascend.errors import OmniError
from omni_ascend.gateway.listener import Listener
from omni_ascend.gateway.state import Gateway
from omni_ascend.phrases import phrase
from omni_ascend.pool.pool import Pool
from omni_ascend.service.assembly import assemble
from omni_ascend.service.installation import find_installation
from omni_ascend.service.preflight import check_settings, node_name
from omni_ascend.settings import Settings
from omni_ascend.settings.keys import new_key
from omni_ascend.settings.language import chosen_language
from omni_ascend.settings.serve_record import ServeRecord, last_record, lock_path, save_record
from omni_ascend.speech.prompts import default_language
from omni_ascend.support import disk

# Commands that ask whether a server runs hold the lock for an instant.
_LOCK_SECONDS = 0.5
logger = logging.getLogger(__name__)


def serve(
    settings: Settings, flags: Sequence[str], *, simulate: bool, on_ready: Callable[[str], None]
) -> signal.Signals:
    """Run until a signal asks us to stop, and return which. `on_ready` gets the server's URL."""
    check_settings(settings, flags)
    language = default_language(settings.transcription_language, chosen_language())
    settings = replace(settings, transcription_language=language)
    # The usual 1,024 descriptors would let idle connections crowd out the engines' own.
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 2**16), most_files))
    with ExitStack() as held, disk.writing_in(settings.home):
        disk.require_room(settings.home)
        record = _claim_home(settings, held)
        _keep_log(settings, held)
        final_error = None
        try:
            installation = find_installation(settings, simulate=simulate)
            if not simulate:
                record = replace(
                    record, files=[*installation.program, str(installation.models.llm)]
                )
            assembly = assemble(settings, installation, flags, held)
            if text := assembly.text_engine:
                record = replace(record, files=[*record.files, *text.launch.program])
            for warning in assembly.warnings:
                logger.warning("%s", warning)
            gateway = Gateway(
                settings,
                Pool(assembly.engines, settings, text),
                node_name(settings),
                simulate,
                installation.assets,
                assembly.warnings,
                assembly.environment,
                record.own_key,
            )
            held.enter_context(gateway.ledger)
            gateway.voices.pin_default()
            return asyncio.run(_run(gateway, record, on_ready))
        except OmniError as error:
            final_error = str(error)
            logger.debug("Stopped: %s", error)  # the command line prints it; this is for the file
            raise
        finally:
            with suppress(OmniError):  # a full disk must not hide why we stop
                save_record(settings.home, replace(record, error=final_error))


async def _run(
    gateway: Gateway, record: ServeRecord, on_ready: Callable[[str], None]
) -> signal.Signals:
    settings, pool = gateway.settings, gateway.pool
    signals = _catch_signals()
    async with Listener(gateway) as listener:
        drain = settings.drain_grace + settings.drain_timeout
        record = replace(record, url=listener.url, local_url=listener.local_url)
        save_record(settings.home, replace(record, api_key=settings.api_key, drain_seconds=drain))
        devices = ", ".join(engine.launch.device for engine in pool.engines)
        logger.info("Listening on %s. Loading the model on: %s.", listener.url, devices)

        async def announce() -> None:
            await pool.until(lambda: pool.has_started)
            _tell_systemd("READY=1")
            on_ready(listener.url)

        async def stop_on_request() -> signal.Signals:
            first = await signals.get()
            _tell_systemd("STOPPING=1")
            logger.info("Stopping once the open sessions end. A second signal stops at once.")
            ends = [asyncio.ensure_future(job) for job in (listener.drain(), signals.get())]
            if pool.has_been_warm:
                await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED)
            await _cancel(*ends)
            return first

        supervising, announcing = asyncio.create_task(pool.run()), asyncio.create_task(announce())
        stopping = asyncio.create_task(stop_on_request())
        try:
            await asyncio.wait([supervising, stopping], return_when=asyncio.FIRST_COMPLETED)
            if supervising.done():
                supervising.result()
            return stopping.result()
        finally:
            listener.end_sessions()
            await _cancel(supervising, announcing, stopping)


async def _cancel(*tasks: asyncio.Future[Any]) -> None:
    for task in tasks:
        task.cancel()
    await asyncio.wait(tasks)


def _catch_signals() -> asyncio.Queue[signal.Signals]:
    caught: asyncio.Queue[signal.Signals] = asyncio.Queue()
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup
            asyncio.get_running_loop().add_signal_handler(number, caught.put_nowait, number)
    return caught


def _claim_home(settings: Settings, held: ExitStack) -> ServeRecord:
    settings.home.mkdir(mode=0o700, parents=True, exist_ok=True)
    try:
        held.enter_context(filelock.FileLock(lock_path(settings.home), timeout=_LOCK_SECONDS))
    except filelock.Timeout:
        other = last_record(settings.home)
        where = (
            phrase(" (pid {pid}, {url})", pid=other.pid, url=other.url or "starting")
            if other
            else ""
        )
        raise OmniError(
            phrase(
                "A serve is already running in the home folder {home}{where}.",
                home=settings.home,
                where=where,
            ),
            "Use it, end it with `omni-ascend stop`, or set another OMNI_ASCEND_HOME.",
        ) from None
    # The key is handed on, so that a program's `Client` outlives a restart.
    last = last_record(settings.home) or ServeRecord(0)
    record = ServeRecord(os.getpid(), own_key=last.own_key or new_key(), files=last.files)
    save_record(settings.home, record)
    return record


def _keep_log(settings: Settings, held: ExitStack) -> None:
    log = RotatingLog(settings.home / "logs" / "serve.log")
    log.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    logging.getLogger("omni_ascend").setLevel(logging.DEBUG)
    logging.root.addHandler(log)
    held.callback(log.close)
    held.callback(logging.root.removeHandler, log)


def _tell_systemd(state: str) -> None:
    if address := os.environ.get("NOTIFY_SOCKET"):
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
            channel.sendto(state.encode(), "\0" + address[1:] if address[0] == "@" else address)
