"""How many cores this process may use."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path


def usable_cores() -> int:
    """A cluster's allocation or a container's quota, and not the whole machine."""
    return min([os.process_cpu_count() or 1, *cgroup_quotas(Path("/"))])


def cgroup_quotas(root: Path) -> Iterator[int]:
    """In cores, of this process's control group and those above it, in cgroup v1 and v2."""
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            if controllers and "cpu" not in controllers.split(","):
                continue
            names = ["cpu.cfs_quota_us", "cpu.cfs_period_us"] if controllers else ["cpu.max"]
            own = Path(group.lstrip("/"))
            for level in (own, *own.parents):
                folder = root / "sys/fs/cgroup" / ("cpu" if controllers else "") / level
                with suppress(OSError, ValueError):  # no such file, or "max" for no limit
                    words = " ".join((folder / name).read_text() for name in names).split()
                    quota, period = map(int, words)
                    if quota > 0:
                        yield math.ceil(quota / period)
