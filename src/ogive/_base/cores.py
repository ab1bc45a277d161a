"""How many cores this process may keep busy."""

import contextlib
import functools
import os
from pathlib import Path

from ogive._base.limits import MAX_THREADS

_MEMBERSHIP = Path("/proc/self/cgroup")
_GROUPS = Path("/sys/fs/cgroup")


def usable_cores() -> int:
    """OMP_NUM_THREADS, by which joblib shares cores out; else those allowed, up to the quota."""
    asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()  # a list, if nested
    if asked.isdecimal() and int(asked):
        return min(int(asked), MAX_THREADS)
    affinity = getattr(os, "sched_getaffinity", None)
    return min(len(affinity(0)) if affinity else os.cpu_count() or 1, _quota())


@functools.cache
def _quota() -> int:
    """The tightest CPU quota of this process's control group and those above it, in cores."""
    quotas = [MAX_THREADS]
    with contextlib.suppress(OSError, ValueError):
        for line in _MEMBERSHIP.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers:  # version 2
                root, files = _GROUPS, ["cpu.max"]
            elif "cpu" in controllers.split(","):
                root, files = _GROUPS / "cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
            else:
                continue
            # A container may see its own group at the root, whatever the path says.
            group = Path(path.lstrip("/"))
            quotas += [_read_quota(root / each, files) for each in (group, *group.parents)]
    return min(quotas)


def _read_quota(group: Path, files: list[str]) -> int:
    try:
        time, period = (int(word) for name in files for word in (group / name).read_text().split())
    except (OSError, ValueError):  # no such group, or "max"
        return MAX_THREADS
    return -(-time // period) if time > 0 and period > 0 else MAX_THREADS
