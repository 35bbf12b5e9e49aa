"""The memory and the processors that this process may use, within a container's limits."""

from __future__ import annotations

import functools
import math
import os
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

_PROCESS = Path("/proc/self")


def memory_bytes() -> int:
    try:
        installed = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    except (AttributeError, ValueError):  # Windows has no sysconf
        installed = 16 * 2**30
    return int(min(installed, _memory_limit(_PROCESS)))


def cores() -> int:
    visible = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return math.ceil(min(visible, _processor_limit(_PROCESS)))


@functools.cache
def _memory_limit(process: Path) -> float:
    names = ("memory.max", "memory.high", "memory.limit_in_bytes")  # the last is version 1's
    limits = (limit for group in _groups(process, "memory") for name in names for limit in _numbers(group / name))
    return min(limits, default=math.inf)


@functools.cache
def _processor_limit(process: Path) -> float:
    """A group may run for a quota of time in each period, which is worth quota / period processors."""
    pairs = (
        _numbers(group / "cpu.max") or _numbers(group / "cpu.cfs_quota_us") + _numbers(group / "cpu.cfs_period_us")
        for group in _groups(process, "cpu")
    )
    return min((pair[0] / pair[1] for pair in pairs if len(pair) == 2), default=math.inf)


def _groups(process: Path, controller: str) -> Iterator[Path]:
    """The folders of the process's control group and of those above it, since each one's limit binds."""
    own = {}
    for line in _text(process / "cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            own["cgroup" if controllers else "cgroup2"] = PurePosixPath(path)
    for line in _text(process / "mountinfo").splitlines():
        mount, _, system = (part.split(" ") for part in line.partition(" - "))
        if system[0] in own and (system[0] == "cgroup2" or controller in system[-1].split(",")):
            root, folder = map(_unescaped, mount[3:5])
            # A container often has only its own group mounted, while its path is still the host's.
            group = own[system[0]]
            below = group.relative_to(root) if group.is_relative_to(root) else PurePosixPath()
            yield from (Path(folder, part) for part in (below, *below.parents))


def _unescaped(path: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda octal: chr(int(octal[1], 8)), path)


def _numbers(file: Path) -> list[int]:
    """The positive numbers in a file. "max" and -1 mean that there is no limit."""
    return [int(word) for word in _text(file).split() if word.isdecimal() and int(word)]


def _text(file: Path) -> str:
    try:
        return os.fsdecode(file.read_bytes())
    except OSError:  # another system than Linux, or a controller that is not in use
        return ""
