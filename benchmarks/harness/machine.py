"""What Linux tells of this machine and its processes, and letting its disk come to rest."""

import os
import platform
import re
import time
from collections.abc import Iterable
from pathlib import Path

QUIET_SECONDS = 0.2
QUIET_BUSY_MS = 10
SETTLE_SECONDS = 10
CPU_STATES = ["user", "nice", "system", "idle", "iowait", "irq", "softirq", "steal"]


def cpu_seconds(pids: Iterable[int]) -> float:
    """User and system time, as in /proc/PID/stat but not rounded to ticks. The id is that of clock_getcpuclockid."""
    return sum(time.clock_gettime(~pid << 3 | 2) for pid in pids)


def cpu_ticks() -> dict[str, int]:
    with open("/proc/stat") as stat:
        return dict(zip(CPU_STATES, map(int, stat.readline().split()[1:]), strict=False))


def resident_mib(pid: int) -> float:
    return int(field(f"/proc/{pid}/status", "VmRSS").split()[0]) / 1024


def peak_mib(pid: int) -> float:
    return int(field(f"/proc/{pid}/status", "VmHWM").split()[0]) / 1024


def reset_peak(pid: int) -> None:
    Path(f"/proc/{pid}/clear_refs").write_text("5")


def bytes_from_disk(pid: int) -> int:
    return int(field(f"/proc/{pid}/io", "read_bytes"))


def open_files(pid: int) -> int:
    return len(os.listdir(f"/proc/{pid}/fd"))


def evict(files: Iterable[Path]) -> None:
    """Drops synced files from the page cache."""
    for path in files:
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def settle(directory: Path) -> None:
    """Syncs, and waits for the disk to finish what that left behind, such as discarding the blocks of deleted files."""
    os.sync()
    deadline = time.monotonic() + SETTLE_SECONDS
    while time.monotonic() < deadline:
        before = disk_busy_ms(directory)
        time.sleep(QUIET_SECONDS)
        if disk_busy_ms(directory) - before <= QUIET_BUSY_MS:
            return


def disk_busy_ms(directory: Path) -> int:
    device = directory.stat().st_dev
    counters = Path(f"/sys/dev/block/{os.major(device)}:{os.minor(device)}/stat")
    return int(counters.read_text().split()[9]) if counters.exists() else 0


def describe(directory: Path) -> dict[str, str]:
    mounts = [line.split() for line in Path("/proc/mounts").read_text().splitlines()]
    holders = [mount for mount in mounts if directory.resolve().is_relative_to(mount[1])]
    return {
        "date": time.strftime("%Y-%m-%d"),
        "cpu": field("/proc/cpuinfo", "model name") or platform.machine(),
        "cores": str(len(os.sched_getaffinity(0))),
        "memory": f"{int(field('/proc/meminfo', 'MemTotal').split()[0]) / 2**20:.0f} GiB",
        "file_system": max(reversed(holders), key=lambda mount: len(mount[1]))[2],
        "linux": platform.release(),
    }


def field(path: str, name: str) -> str:
    found = re.search(rf"^{name}\s*:\s*(.*)$", Path(path).read_text(), re.MULTILINE)
    return found[1] if found else ""
