import os

import pytest

from omni_ascend.host.limits import Limits, read_limits
from tests.support.fake_host import GIB

CPUS = frozenset(range(8, 40))
each_version = pytest.mark.parametrize("version", [1, 2])


@pytest.fixture(autouse=True)
def affinity(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(CPUS))


def test_without_cgroups_the_machine_is_the_limit(host):
    assert read_limits() == Limits(32, CPUS, 256 * GIB, 200 * GIB, None, None)


@each_version
def test_an_unlimited_group(host, version):
    host.add_cgroup("/user", version=version)
    assert read_limits() == Limits(32, CPUS, 256 * GIB, 200 * GIB, None, 1)


@each_version
def test_page_cache_counts_as_available(host, version):
    host.add_cgroup(version=version, cpus=4, memory=(32 * GIB, 31 * GIB, 20 * GIB), pids=(99, 7))
    assert read_limits() == Limits(4, CPUS, 32 * GIB, 21 * GIB, 99, 7)


@each_version
def test_the_tightest_of_nested_groups_binds(host, version):
    host.add_cgroup("/pod", version=version, cpus=3, memory=(9 * GIB, 8 * GIB, 0), pids=(900, 890))
    host.add_cgroup("/pod/a", version=version, cpus=6, memory=(4 * GIB, GIB, 0), pids=(100, 5))
    host.add_cgroup("/pod/a/leaf", version=version)
    assert read_limits() == Limits(3, CPUS, 4 * GIB, GIB, 900, 890)


@each_version
def test_a_container_that_is_told_the_hosts_path(host, version):
    host.add_cgroup(version=version, cpus=5).add_cgroup("/job", version=version, pids=(50, 2))
    membership = (host.root / "proc/self/cgroup").read_text()
    host.write("proc/self/cgroup", membership.replace("/job", "/docker/f00d/job"))
    limits = read_limits()
    assert (limits.cpus, limits.pids_max) == (5, 50)


def test_a_limit_above_the_mounted_group(host):
    host.add_cgroup(version=1, memory=(None, GIB, 0))
    host.write("sys/fs/cgroup/memory/memory.stat", f"hierarchical_memory_limit {8 * GIB}")
    limits = read_limits()
    assert (limits.memory_limit_bytes, limits.memory_available_bytes) == (8 * GIB, 7 * GIB)


@pytest.mark.parametrize(("quota", "cpus"), [(0.2, 1), (2.5, 2), (64, 32)])
def test_quotas_become_whole_cpus_within_the_affinity(host, quota, cpus):
    host.add_cgroup(cpus=quota)
    assert read_limits().cpus == cpus


def test_unreadable_values_mean_no_limit(host):
    host.add_cgroup()
    for name in ("cpu.max", "memory.max", "pids.max", "pids.current"):
        host.write(f"sys/fs/cgroup/{name}", "? 0")
    assert read_limits() == Limits(32, CPUS, 256 * GIB, 200 * GIB, None, None)


def test_the_real_machine():
    limits = read_limits()
    assert 0 < limits.memory_available_bytes <= limits.memory_limit_bytes
