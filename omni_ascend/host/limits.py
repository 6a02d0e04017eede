"""The CPUs, memory and processes that this process may use, under cgroups v1 or v2."""

import os
import re
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from omni_ascend.host.paths import host_path, is_folder, read_number, read_text


@dataclass(frozen=True)
class Limits:
    cpus: int  # whole CPUs' worth of time, at least 1
    cpu_set: frozenset[int]
    memory_limit_bytes: int  # the machine's memory where no group sets less
    memory_available_bytes: int  # reclaimable page cache counts as available
    pids_max: int | None  # of the group with the least room; threads count too
    pids_current: int | None


def read_limits() -> Limits:
    membership = read_text(host_path("/proc/self/cgroup"))
    cpu_set = frozenset(os.sched_getaffinity(os.getpid()))
    quotas = filter(None, map(_cpu_quota, _groups(membership, "cpu")))
    memory = [_machine_memory(), *filter(None, map(_group_memory, _groups(membership, "memory")))]
    pids_max, pids_current = _pids(_groups(membership, "pids"))
    return Limits(
        cpus=min([len(cpu_set), *quotas]),
        cpu_set=cpu_set,
        memory_limit_bytes=min(limit for limit, _ in memory),
        memory_available_bytes=min(available for _, available in memory),
        pids_max=pids_max,
        pids_current=pids_current,
    )


def _groups(membership: str, controller: str) -> list[Path]:
    """The folders of our group and of those above it, innermost first. Each one's limit binds."""
    base = host_path("/sys/fs/cgroup")
    paths = dict(re.findall(r"^\d+:([^:\n]*):(.*)$", membership, re.MULTILINE))
    hierarchy = next((names for names in paths if controller in names.split(",")), "")
    mounts = (base / controller, base / hierarchy) if hierarchy or not paths else ()
    mount = next(filter(is_folder, mounts), base)
    parts = PurePosixPath(paths.get(hierarchy, "/")).parts[1:]
    # A container may be told the host's path, although only a lower part of it is mounted.
    while parts and (".." in parts or not is_folder(mount.joinpath(*parts))):
        parts = parts[1:]
    return [mount.joinpath(*parts[:depth]) for depth in range(len(parts), -1, -1)]


def _counters(path: Path) -> dict[str, int]:
    found = re.findall(r"^(\w+):?\s+(\d+)", read_text(path), re.MULTILINE)
    return {name: int(value) for name, value in found}


def _cpu_quota(group: Path) -> int | None:
    words = read_text(group / "cpu.max").split() or [
        read_text(group / "cpu.cfs_quota_us"),
        read_text(group / "cpu.cfs_period_us"),
    ]
    if len(words) != 2 or not all(word.isdecimal() and int(word) for word in words):
        return None
    return max(1, int(words[0]) // int(words[1]))


def _machine_memory() -> tuple[int, int]:
    kilobytes = _counters(host_path("/proc/meminfo"))
    if "MemTotal" in kilobytes and "MemAvailable" in kilobytes:
        return kilobytes["MemTotal"] * 1024, kilobytes["MemAvailable"] * 1024
    page = os.sysconf("SC_PAGE_SIZE")
    return os.sysconf("SC_PHYS_PAGES") * page, os.sysconf("SC_AVPHYS_PAGES") * page


def _group_memory(group: Path) -> tuple[int, int] | None:
    """The group's limit and what is left of it."""
    if limit := read_number(group / "memory.max"):
        usage_file = "memory.current"
    elif limit := read_number(group / "memory.limit_in_bytes"):
        usage_file = "memory.usage_in_bytes"
    else:
        return None
    stat = _counters(group / "memory.stat")
    # Under v1 this is the only trace of a limit on a group above the mounted one.
    limit = min(limit, stat.get("hierarchical_memory_limit", limit))
    cache = sum(
        stat.get(f"total_{name}", stat.get(name, 0)) for name in ("active_file", "inactive_file")
    )
    used = max(0, (read_number(group / usage_file) or 0) - cache)
    return limit, max(0, limit - used)


def _pids(groups: list[Path]) -> tuple[int | None, int | None]:
    limited = [
        (most, read_number(group / "pids.current"))
        for group in groups
        if (most := read_number(group / "pids.max")) is not None
    ]
    if not limited:
        return None, read_number(groups[0] / "pids.current")
    return min(limited, key=lambda pair: pair[0] - (pair[1] or 0))
