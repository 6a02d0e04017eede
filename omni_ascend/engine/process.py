"""One run of the engine's program, which cannot outlive us."""

import asyncio
import os
import resource
import shutil
import signal
import socket
import subprocess
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, closing, suppress
from itertools import chain
from typing import TypeVar

import psutil

from omni_ascend.engine.launch import ASSETS, DEFAULT_VOICE, Launch
from omni_ascend.engine.link import Link
from omni_ascend.engine.log import RecentOutput, RotatingLog
from omni_ascend.engine.voice_folder import link_models
from omni_ascend.support import disk
from omni_ascend.support.addresses import is_loopback
from omni_ascend.support.processes import describe_exit

# Leads the engine's process group and kills it when its input ends, which happens however we
# die. Unlike a parent-death signal, this also reaches an engine behind a wrapper script.
_LIFELINE = ("/bin/sh", "-c", "trap '' HUP INT TERM; read _; kill -s KILL 0")
# Holds the engine back until its limits are set. A `preexec_fn` would need a full fork, which
# deadlocks once the video decoder's threads have run.
_GATE = ("/bin/sh", "-c", 'read _; exec "$@" </dev/null', "engine")
_LOG_FLUSH_SECONDS = 1
Result = TypeVar("Result")


class EngineProcess(asyncio.SubprocessProtocol):
    def __init__(self, link: Link, log: RotatingLog) -> None:
        self.link = link
        self.output = RecentOutput()
        self._log = log
        self._exited = asyncio.Event()
        self._output_ended = asyncio.Event()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        assert isinstance(transport, asyncio.SubprocessTransport)
        self._transport = transport
        self.pid = transport.get_pid()

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        self.output.add(data)
        self._log.write(data)

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        if fd != 0:
            self._output_ended.set()

    def process_exited(self) -> None:
        self._exited.set()

    def read_with_children(self, read: Callable[[psutil.Process], Result]) -> list[Result]:
        """`read` of the program and of its children, since it may be a wrapper script.

        Not for the event loop: beside a busy thread, each file that it reads waits for the GIL.
        """
        found = []
        with suppress(psutil.Error):
            program = psutil.Process(self.pid)
            # Finding children means reading all of /proc; an engine itself has many threads.
            children = program.children(recursive=True) if program.num_threads() == 1 else []
            found = [read(member) for member in (program, *children)]
        return found

    async def is_suspended(self) -> bool:
        statuses = await asyncio.to_thread(self.read_with_children, psutil.Process.status)
        return psutil.STATUS_STOPPED in statuses

    def exposed_addresses(self) -> list[str]:
        sockets = chain(*self.read_with_children(lambda member: member.net_connections("tcp")))
        listening = [entry.laddr for entry in sockets if entry.status == psutil.CONN_LISTEN]
        return [f"{at[0]}:{at[1]}" for at in listening if at and not is_loopback(at[0])]

    async def wait(self) -> str:
        """Wait for the end and the last output, and say how it ended."""
        await self._exited.wait()
        with suppress(TimeoutError):
            async with asyncio.timeout(_LOG_FLUSH_SECONDS):
                await self._output_ended.wait()
        return describe_exit(self._transport.get_returncode() or 0)


@asynccontextmanager
async def start_process(launch: Launch, stall_timeout: float) -> AsyncIterator[EngineProcess]:
    """On leaving, the engine is killed and its folder deleted."""
    with disk.writing_in(launch.folder):
        _prepare_folder(launch)
        log = RotatingLog(launch.log)
    port = _free_port()
    with closing(log), _start_lifeline() as lifeline:
        async with Link(port, stall_timeout, launch.key) as link:
            transport, process = await asyncio.get_running_loop().subprocess_exec(
                lambda: EngineProcess(link, log),
                *_GATE,
                *launch.command(port),
                cwd=launch.folder,
                env=launch.variables(),
                stderr=subprocess.STDOUT,
                process_group=lifeline.pid,
                umask=0o077,
            )
            try:
                _confine_and_release(transport, launch.cpus)
                yield process
            finally:
                # The engine has no clean shutdown: it dies by any signal at once.
                with suppress(ProcessLookupError):
                    os.killpg(lifeline.pid, signal.SIGKILL)
                try:
                    await process.wait()
                finally:
                    transport.close()
                    shutil.rmtree(launch.folder, ignore_errors=True)


def _start_lifeline() -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        _LIFELINE,
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        process_group=0,
    )


def _confine_and_release(engine: asyncio.SubprocessTransport, cpus: frozenset[int] | None) -> None:
    with suppress(OSError):  # it may have been killed already
        # A core dump would hold users' input, and take minutes.
        resource.prlimit(engine.get_pid(), resource.RLIMIT_CORE, (0, 0))
        if cpus:
            os.sched_setaffinity(engine.get_pid(), cpus)
    if gate := engine.get_pipe_transport(0):
        gate.close()


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port: int = probe.getsockname()[1]
        return port


def _prepare_folder(launch: Launch) -> None:
    shutil.rmtree(launch.folder, ignore_errors=True)
    launch.folder.mkdir(mode=0o700, parents=True)
    launch.scratch.mkdir()
    if launch.voice_cache:
        link_models(launch.model, launch.linked_models, launch.voice_cache)
    if launch.assets and (launch.assets / DEFAULT_VOICE).is_file():
        voice = launch.folder / ASSETS / DEFAULT_VOICE
        voice.parent.mkdir(parents=True)
        shutil.copyfile(launch.assets / DEFAULT_VOICE, voice)
