"""What this process may use of the machine's processors."""

import os
import platform
from functools import cache
from pathlib import Path


def allowed_cores() -> float:
    """The cores in the affinity mask, or the container's quota if that is less."""
    visible = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min([visible or 1, *cgroup_quotas(Path("/sys/fs/cgroup"), Path("/proc/self/cgroup"))])


def cgroup_quotas(root: Path, membership: Path) -> list[float]:
    """The quotas, in cores, of this process's control group and the groups above it."""
    quotas = []
    for line in _read(membership).splitlines():
        _, controllers, name = line.split(":", 2)
        group = Path(name.lstrip("/"))
        for level in (group, *group.parents):
            if not controllers:  # Version 2.
                limit = _read(root / level / "cpu.max").split()
            elif "cpu" in controllers.split(","):
                folder = root / "cpu" / level
                limit = [_read(folder / f"cpu.cfs_{part}_us") for part in ("quota", "period")]
            else:
                break
            if limit and limit[0].isdigit():
                quotas.append(int(limit[0]) / int(limit[1]))
    return quotas


@cache
def int8_weight_limit() -> int:
    """The largest weight that this processor's integer products take without saturating.

    Without VNNI, x86 adds neighbouring products in 16 bits, which holds 2 * 255 * 63 and no more.
    """
    if platform.machine().lower() not in {"x86_64", "amd64", "x86", "i386", "i686"}:
        return 127
    flags = set(_read(Path("/proc/cpuinfo")).split())
    has_vnni = "avx512_vnni" in flags or ("avx_vnni" in flags and "avx512f" not in flags)
    return 127 if has_vnni else 63


def _read(path: Path) -> str:
    try:
        return path.read_text().strip()
    except OSError:
        return ""
