import os

import pytest

from packtool import machine
from packtool.read.whole_shards import ranks_sharing_the_cache
from tests.making import put


@pytest.fixture
def cgroups(tmp_path, monkeypatch):
    """A machine of 32 cores, with /proc/self/cgroup and /sys/fs/cgroup in a folder."""
    monkeypatch.setattr(machine, "_OWN_CGROUPS", str(tmp_path / "own"))
    monkeypatch.setattr(machine, "_CGROUPS", str(tmp_path))
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: range(32), raising=False)
    return tmp_path


@pytest.mark.parametrize(
    ("own", "launchers", "expected"), [(32, 32, 4), (4, 32, 4), (16, 16, 2), (16, 32, 4), (4, 4, 1)]
)
def test_eight_ranks_divide_their_launchers_cores_once(cgroups, monkeypatch, own, launchers, expected):
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: range(launchers if process else own))
    assert machine.usable_cores(8) == expected


@pytest.mark.parametrize(
    "files",
    [
        {
            "own": "0::/slurm/job/step\n",
            "slurm/cpu.max": "1200000 100000\n",
            "slurm/job/cpu.max": "550000 100000\n",
            "slurm/job/step/cpu.max": "max 100000\n",
            "slurm/job/memory.max": "3000000\n",
            "slurm/job/step/memory.max": "max\n",
        },
        {
            "own": "4:memory:/job/step\n2:cpu,cpuacct:/job\n0::/\n",
            "cpu/cpu.cfs_quota_us": "-1\n",
            "cpu/cpu.cfs_period_us": "100000\n",
            "cpu/job/cpu.cfs_quota_us": "600000\n",
            "cpu/job/cpu.cfs_period_us": "100000\n",
            "memory/memory.limit_in_bytes": "9223372036854771712\n",
            "memory/job/step/memory.limit_in_bytes": "3000000\n",
        },
        {"own": "0::/as/the/host/names/it\n", "cpu.max": "600000 100000\n", "memory.max": "3000000\n"},
    ],
    ids=["version 2", "version 1", "a container"],
)
def test_the_tightest_cgroup_above_this_process_is_its_limit(cgroups, files):
    for name, text in files.items():
        put(cgroups / name, text)
    assert (machine.usable_cores(), machine.usable_cores(2), machine.memory_bytes.__wrapped__()) == (6, 3, 3_000_000)


def test_every_system_tells_its_memory(cgroups):
    assert 1 << 30 < machine.memory_bytes.__wrapped__() < 1 << 46


@pytest.mark.parametrize(
    ("variables", "of_cores", "of_cache"),
    [
        ({"SLURM_PROCID": "3", "SLURM_STEP_TASKS_PER_NODE": "4(x12),3"}, 1, 4),
        ({"SLURM_PROCID": "3"}, 1, 8),
        ({"SLURM_PROCID": "0", "SLURM_STEP_TASKS_PER_NODE": "1(x8)", "LOCAL_WORLD_SIZE": "6"}, 6, 6),
    ],
)
def test_slurms_tasks_have_their_own_cores_and_share_the_cache(monkeypatch, variables, of_cores, of_cache):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert (machine.ranks_sharing_cores(51), ranks_sharing_the_cache(51)) == (of_cores, of_cache)
