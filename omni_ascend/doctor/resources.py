"""The disk, the container's limits, the port and the certificate."""

import os
import shutil
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from omni_ascend.doctor.facts import Facts
from omni_ascend.doctor.findings import Finding, error_if, from_error
from omni_ascend.errors import OmniError
from omni_ascend.gateway.listener import check_can_listen, tls_context
from omni_ascend.models.download.partial import partial_path
from omni_ascend.models.download.progress import format_size
from omni_ascend.models.lockfile import LockedFile
from omni_ascend.phrases import phrase

_BUILD_BYTES = 10**9
# One compiler takes nearly this, and an engine twice as much even with next to no weights.
_LEAST_MEMORY = 10**9
_ENGINE_MEMORY = 2 * 10**9
_LEAST_TASKS = 32
# Each of an engine's 8 HTTP threads keeps a team of up to 16.
_ENGINE_TASKS = 256


def check_disk(facts: Facts) -> Iterator[Finding]:
    settings = facts.settings
    builds = sum(each.needs_build and not each.last_build for each in (facts, facts.text) if each)
    needs = [(settings.home, builds * _BUILD_BYTES)]
    # An earlier run as root can have left these to root.
    kept = (settings.home / "logs", settings.home / "run")
    needs += [(folder, 0) for folder in kept if os.access(folder, os.F_OK)]
    if facts.to_fetch:
        needs.append((settings.models, sum(_left(settings.models, f) for f in facts.to_fetch)))
    needed: Counter[int] = Counter()
    places: dict[int, Path] = {}
    for folder, size in needs:
        existing = next(path for path in (folder, *folder.parents) if os.access(path, os.F_OK))
        if existing.is_dir() and os.access(existing, os.W_OK | os.X_OK):
            disk = existing.stat().st_dev
            places[disk] = existing
            needed[disk] += size
        else:
            # An incomplete folder that can serve as it is stops only a download.
            stops = folder != settings.models or facts.will_download or not facts.models
            fix = "Point OMNI_ASCEND_HOME or --model-dir at a folder that you can write to."
            yield Finding(
                "disk", error_if(stops), phrase("Cannot write to {folder}.", folder=folder), fix
            )
    for disk, place in places.items():
        free = shutil.disk_usage(place).free
        message = phrase("{free} free in {place}", free=format_size(free), place=place)
        message += (
            phrase("; {needed} needed.", needed=format_size(needed[disk])) if needed[disk] else "."
        )
        if free >= needed[disk]:
            yield Finding("disk", "ok", message)
        else:
            fix = "Free some space, or point OMNI_ASCEND_HOME or --model-dir at a larger disk."
            yield Finding("disk", "error", message, fix)


def _left(folder: Path, file: LockedFile) -> int:
    """An unfinished download has holes, so its length would overstate it."""
    try:
        return max(0, file.size - partial_path(folder, file).stat().st_blocks * 512)
    except OSError:
        return file.size


def check_memory(facts: Facts) -> Iterator[Finding]:
    limit, free = facts.limits.memory_limit_bytes, facts.limits.memory_available_bytes
    # Engines on the CPU share one mapped copy of the weights.
    needed = _ENGINE_MEMORY * (facts.engines + bool(facts.text))
    needed += 0 if facts.wants_npu else facts.model_bytes
    message = phrase(
        "{free} of {limit} available", free=format_size(free), limit=format_size(limit)
    )
    if facts.running or (free >= needed and limit >= _LEAST_MEMORY):
        yield Finding("memory", "ok", phrase("{message}.", message=message))
        return
    remedy = "run fewer engines" if facts.wants_npu else "take a smaller --variant"
    yield Finding(
        "memory",
        error_if(limit < _LEAST_MEMORY),
        phrase(
            "{message}; serving needs about {needed}.", message=message, needed=format_size(needed)
        ),
        phrase("Free some, raise the container's memory limit, or {remedy}.", remedy=remedy),
    )


def check_cpus(facts: Facts) -> Iterator[Finding]:
    limits = facts.limits
    threads = facts.engines * (facts.settings.threads or 1)
    message = phrase("{cpus} usable", cpus=limits.cpus)
    if limits.cpus < len(limits.cpu_set):
        message += f" (the container's quota) of {len(limits.cpu_set)}"
    if threads <= limits.cpus:
        yield Finding("cpus", "ok", phrase("{message}.", message=message))
    else:
        fix = "Lower --threads, run fewer engines, or give the container more CPUs."
        yield Finding(
            "cpus",
            "warning",
            phrase("{message}, for {threads} engine threads.", message=message, threads=threads),
            fix,
        )


def check_processes(facts: Facts) -> Iterator[Finding]:
    most, used = facts.limits.pids_max, facts.limits.pids_current or 0
    if most is None:
        yield Finding("processes", "ok", "The container sets no limit.")
        return
    message = phrase(
        "{used} of at most {most} processes and threads are in use", used=used, most=most
    )
    needed = _ENGINE_TASKS * facts.engines
    if facts.running or most - used >= needed:
        yield Finding("processes", "ok", phrase("{message}.", message=message))
    else:
        yield Finding(
            "processes",
            error_if(most - used < _LEAST_TASKS),
            phrase("{message}; serving can take {needed} more.", message=message, needed=needed),
            "Raise the container's limit (pids.max, Docker's --pids-limit), or lower --threads.",
        )


def check_port(facts: Facts) -> Iterator[Finding]:
    host, port, running = facts.settings.host, facts.settings.port, facts.running
    if running and (not running.url or running.url.endswith(f":{port}")):
        yield Finding(
            "port", "ok", phrase("Your serve (pid {pid}) has {port}.", pid=running.pid, port=port)
        )
        return
    try:
        check_can_listen(host, port)
    except OmniError as error:
        # The server that runs here has a port of its own.
        yield from_error("port", error, error_if(not running))
    else:
        yield Finding(
            "port", "ok", phrase("{port} on {host} is free.", port=port or "A port", host=host)
        )


def check_tls(facts: Facts) -> Iterator[Finding]:
    if tls_context(facts.settings):
        yield Finding(
            "tls",
            "ok",
            phrase("{tls_cert} and its key can be loaded.", tls_cert=facts.settings.tls_cert),
        )
