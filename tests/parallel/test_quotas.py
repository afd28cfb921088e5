"""Quotas of control groups, read from a made-up file system."""

import math

import pytest

from fastboost._parallel.quotas import cgroup_quota

V1 = "4:cpuset:/other\n3:cpu,cpuacct:/slurm/job\n0::/\n"


def v1_files(group, quota):
    folder = f"cpu,cpuacct/{group}"
    return {f"{folder}/cpu.cfs_quota_us": quota, f"{folder}/cpu.cfs_period_us": "100000"}


@pytest.mark.parametrize(
    ("groups", "files", "cores"),
    [
        ("0::/a/b\n", {"a/cpu.max": "400000 100000", "a/b/cpu.max": "max 100000"}, 4),
        ("0::/a/b\n", {"a/cpu.max": "400000 100000", "a/b/cpu.max": "75000 50000"}, 1.5),
        ("0::/a/b:c\n", {"cpu.max": "800000 100000", "a/b:c/cpu.max": "300000 100000"}, 3),
        ("0::/a\n", {"b/cpu.max": "100000 100000", "a/b/cpu.max": "100000 100000"}, math.inf),
        ("0::/\n", {"cpu.max": "200000 100000"}, 2),
        ("0::/../a\n", {"../a/cpu.max": "100000 100000"}, math.inf),
        (V1, v1_files("slurm", "600000") | v1_files("slurm/job", "-1"), 6),
        (V1, v1_files("other", "100000") | v1_files("slurm/job", "-1"), math.inf),
        (V1, v1_files(".", "200000"), 2),  # a container sees its own group at the top
    ],
)
def test_the_tightest_group_on_the_path_counts(groups, files, cores, tmp_path):
    files = {f"sys/fs/cgroup/{name}": f"{text}\n" for name, text in files.items()}
    for name, text in (files | {"proc/self/cgroup": groups}).items():
        (tmp_path / name).resolve().parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).resolve().write_text(text)
    assert cgroup_quota(tmp_path) == cores


def test_a_system_without_groups_has_no_quota(tmp_path):
    assert cgroup_quota(tmp_path) == math.inf
