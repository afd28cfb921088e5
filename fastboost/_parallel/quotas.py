"""The limits on processor time that Linux's control groups set."""

import math
from pathlib import Path, PurePosixPath


def _read(file: Path) -> str:
    """A file is missing wherever the system has no such group or limit."""
    try:
        return file.read_text(errors="surrogateescape")
    except OSError:
        return ""


def _cores_of(group: Path) -> float:
    """Version 2 has the quota and its period in one file, and version 1 in two."""
    names = "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"
    match " ".join(_read(group / name) for name in names).split():
        case quota, period if quota not in ("max", "-1"):
            return int(quota) / int(period)
    return math.inf


def cgroup_quota(root: Path = Path("/")) -> float:
    """The cores' worth of time that this process's group, and every group above it, allows."""
    cores = math.inf
    for line in _read(root / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        group = PurePosixPath(path).relative_to("/")
        # Version 2 names no controllers. A group outside the process's namespace cannot be read.
        if (not controllers or "cpu" in controllers.split(",")) and ".." not in group.parts:
            mount = root / "sys/fs/cgroup" / controllers
            cores = min(cores, *(_cores_of(mount / each) for each in (group, *group.parents)))
    return cores
