import os
import sys
from types import SimpleNamespace

import pytest
from made_up import python

from fewlabel import parallel

V1 = {"cpu/cpu.cfs_period_us": "100000\n"}


@pytest.mark.parametrize(
    ("cgroup", "files", "quota"),
    [
        ("0::/", {"cpu.max": "150000 100000\n"}, 2),
        ("0::/", {"cpu.max": "max 100000\n"}, None),
        ("0::/job/step", {"job/cpu.max": "3000 1000", "job/step/cpu.max": "max 1000"}, 3),
        ("5:memory:/\n4:cpu,cpuacct:/docker/1f", V1 | {"cpu/cpu.cfs_quota_us": "50000\n"}, 1),
        ("4:cpu,cpuacct:/", V1 | {"cpu/cpu.cfs_quota_us": "-1\n"}, None),
        (None, {}, None),
    ],
)
def test_the_quota_of_a_cgroup(tmp_path, cgroup, files, quota):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | {"proc/self/cgroup": cgroup} if cgroup else {}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert parallel.cpu_quota(tmp_path) == quota


@pytest.mark.parametrize(("given", "threads"), [({}, 3), ({"OMP_NUM_THREADS": "8"}, 8)])
def test_threads_follow_the_quota_unless_the_user_chose(monkeypatch, given, threads):
    counts = [int(given.get("OMP_NUM_THREADS", 64))]
    torch = SimpleNamespace(get_num_threads=lambda: counts[-1], set_num_threads=counts.append)
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "torch", torch)
        patch.setattr(os, "environ", environment := dict(given))
        patch.setattr(parallel, "_visible_cores", lambda: 64)
        patch.setattr(parallel, "cpu_quota", lambda: 3)
        parallel.limit_library_threads()
        assert parallel.cores() == 3
    assert (environment["OMP_NUM_THREADS"], counts[-1]) == (str(threads), threads)


@pytest.mark.parametrize(("given", "used"), [(None, "PASSIVE"), ("ACTIVE", "ACTIVE")])
def test_idle_threads_sleep_unless_the_user_says_otherwise(given, used, monkeypatch):
    monkeypatch.delenv("OMP_WAIT_POLICY", raising=False)
    if given:
        monkeypatch.setenv("OMP_WAIT_POLICY", given)
    assert python("import os, fewlabel; print(os.environ['OMP_WAIT_POLICY'])").strip() == used
