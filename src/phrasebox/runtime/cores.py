"""How many cores this process may use. ONNX Runtime counts the host's, whatever a container allows."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath


def allowed_cores(root: Path = Path("/")) -> int:
    """The size of the process's CPU set or of its CPU quota, if that is less than the machine has; else 0."""
    machine = os.cpu_count() or 0
    in_set = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else machine
    allowed = min(in_set, *map(math.ceil, _quotas(root)), machine)
    return allowed if allowed < machine else 0


def _quotas(root: Path) -> Iterator[float]:
    """In cores: those of the process's control groups, and of the groups above them."""
    try:
        memberships = (root / "proc/self/cgroup").read_text().splitlines()
    except OSError:
        return
    for _, controllers, group in (line.split(":", 2) for line in memberships):
        if controllers and "cpu" not in controllers.split(","):
            continue
        # Version 2 names no controllers, and has both figures in one file.
        names = ["cpu.cfs_quota_us", "cpu.cfs_period_us"] if controllers else ["cpu.max"]
        inside = PurePosixPath(group.lstrip("/"))
        for level in (inside, *inside.parents):
            folder = root / "sys/fs/cgroup" / ("cpu" if controllers else "") / level
            with suppress(OSError, ValueError):  # Without a quota there is no file, or it says "max" or -1.
                quota, period = map(int, " ".join((folder / name).read_text() for name in names).split())
                if quota > 0:
                    yield quota / period
