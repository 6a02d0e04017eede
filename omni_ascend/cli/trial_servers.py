"""The place where `tune` runs its trials, and the servers that it starts there."""

import os
import select
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

from omni_ascend.client.server import Server
from omni_ascend.errors import EngineError, OmniError, UsageError
from omni_ascend.evaluation.trials import Machine
from omni_ascend.host.choice import named_ids
from omni_ascend.host.limits import read_limits
from omni_ascend.host.npus import Device, survey_npus
from omni_ascend.host.numa import cpus_near
from omni_ascend.serve_record import last_record, running_serve
from omni_ascend.service.assembly import check_flags, place, thread_count
from omni_ascend.service.installation import find_installation
from omni_ascend.service.tuning import key_of, save_tuning, set_by_user
from omni_ascend.settings import Settings, specs
from omni_ascend.toolchain.record import build_folder

_PASSED_ON = ("engine", "variant", "lock", "toolkit", "context", "threads", "allow_cpu_fallback")
_STOP_SECONDS = 30
# Asks the kernel to end the server if we are killed, or it would keep the die.
_TIED_TO_US = (
    "import ctypes, signal; ctypes.CDLL(None).prctl(1, signal.SIGTERM); "
    "from omni_ascend.cli.main import main; main()"
)


class TrialServers:
    def __init__(self, settings: Settings, flags: Sequence[str], *, simulate: bool) -> None:
        check_flags(flags)
        self._settings, self._flags, self._simulate = settings, flags, simulate
        self._installation = installation = find_installation(settings, simulate=simulate)
        self._dies = self._free_dies()
        self.key = key_of(installation, self._dies)
        limits = read_limits()
        near = cpus_near(self._dies[0], limits.cpu_set) if self._dies else None
        self.machine = Machine(
            npu=bool(self._dies),
            speech=installation.models.speech,
            threads=thread_count(limits, near),
            most_threads=thread_count(limits, near, wanted=limits.cpus),
            pinned=near not in (None, limits.cpu_set),
            fixed=set_by_user(settings, installation, flags),
        )

    def _free_dies(self) -> list[Device]:
        """One die that nobody uses, or none for the CPU. Unlike `serve`, it never shares one."""
        settings, survey = self._settings, survey_npus()
        if settings.devices and (ids := named_ids(settings.devices)):
            named = tuple(die for die in survey.devices if die.logical_id in ids)
            if not named:
                raise survey.problem or UsageError(
                    f"No die has a logical id in {settings.devices}.", "Run `omni-ascend doctor`."
                )
            survey = replace(survey, devices=named)
        alone = replace(settings, devices=None, replicas=None, split_mode=None)
        fix = "tune needs the hardware to itself. End the server with `omni-ascend stop` first."
        with ExitStack() as claims:
            try:
                # The simulator would otherwise step aside to the CPU.
                real = replace(self._installation, simulated=False)
                (dies,), _ = place(alone, real, survey, claims)
            except OmniError as error:
                raise OmniError(error.cause, fix if survey.devices else error.fix) from error
        if not dies and (running := running_serve(settings.home)):
            raise OmniError(f"A serve (pid {running.pid}) is running on this machine's CPUs.", fix)
        return dies

    @contextmanager
    def start(self, choices: Mapping[str, str | int], seconds: float) -> Iterator[Server]:
        """The choices reach it as a saved tuning, just as they will reach the user's `serve`."""
        with tempfile.TemporaryDirectory(prefix="omni-ascend-tune-") as folder:
            home = Path(folder)
            build_folder(home).symlink_to(build_folder(self._settings.home))
            logs = self._settings.home / "logs" / "tune"
            logs.mkdir(parents=True, exist_ok=True)
            (home / "logs").symlink_to(logs)
            save_tuning(home, self.key, choices)
            ours = {spec.variable for spec in specs().values()}
            environment = {name: value for name, value in os.environ.items() if name not in ours}
            words = [*["--simulate"] * self._simulate, "--", *self._flags, "--temp", "0"]
            with subprocess.Popen(
                [sys.executable, "-P", "-c", _TIED_TO_US, "serve", *words],
                env=environment | self._variables(home),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                bufsize=0,
            ) as process:
                try:
                    yield Server(_wait_until_ready(process, home, seconds))
                finally:
                    _stop(process)

    def _variables(self, home: Path) -> dict[str, str]:
        values = {name: getattr(self._settings, name) for name in _PASSED_ON}
        values |= {"model_dir": self._settings.models, "port": 0, "drain_timeout": 1}
        values["start_timeout"] = self._settings.start_timeout
        values["devices"] = self._dies[0].logical_id if self._dies else None
        variables = {specs()[name].variable: str(v) for name, v in values.items() if v is not None}
        return variables | {"OMNI_ASCEND_HOME": str(home)}


def _wait_until_ready(process: subprocess.Popen[bytes], home: Path, seconds: float) -> str:
    assert process.stderr
    deadline, said = time.monotonic() + seconds, b""
    while select.select([process.stderr], [], [], max(0, deadline - time.monotonic()))[0]:
        if not (data := process.stderr.read(4096)):
            record = last_record(home)
            cause = (record and record.error) or said.decode(errors="replace").strip()
            cause = cause.replace("`omni-ascend logs`", str((home / "logs").resolve()))
            raise EngineError(f"The server did not start: {cause}")
        said += data
        if b"Ready at" in said and (record := running_serve(home)):
            return record.local_url
    raise EngineError("The server was not ready in time.", "Raise --budget.")


def _stop(process: subprocess.Popen[bytes]) -> None:
    process.terminate()
    try:
        process.communicate(timeout=_STOP_SECONDS)
    except subprocess.TimeoutExpired:
        process.kill()
