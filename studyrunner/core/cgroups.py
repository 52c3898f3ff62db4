"""The limits that Linux control groups put on this process: containers, SLURM and systemd use them.

Both versions are read, from this process's own group up to the highest one in sight.
"""

import re
from pathlib import Path

_SELF = Path("/proc/self")


def cpu_limit() -> float | None:
    """The smallest quota, in cores."""
    quotas = []
    for group in _groups("cpu"):
        words = _words(group / "cpu.max") or [
            *_words(group / "cpu.cfs_quota_us"),
            *_words(group / "cpu.cfs_period_us"),
        ]
        if len(words) == 2 and words[0].isdigit():  # no quota is `max` or -1
            quotas.append(int(words[0]) / int(words[1]))
    return min(quotas, default=None)


def memory_limit() -> int | None:
    """The smallest limit, in bytes. Past `memory.high` a process is not killed, but crawls."""
    limits = []
    for group in _groups("memory"):
        for name in ("memory.max", "memory.high", "memory.limit_in_bytes"):
            limits += [int(word) for word in _words(group / name) if word.isdigit()]
        limits += _entry(group / "memory.stat", "hierarchical_memory_limit")
    return min(limits, default=None)


def memory_kills() -> int:
    """How many processes the kernel has killed for memory: in this group, or else on this host."""
    counts = []
    for group in _groups("memory"):
        counts += _entry(group / "memory.events", "oom_kill")
        counts += _entry(group / "memory.oom_control", "oom_kill")
    return next(iter(counts or _entry(_SELF.parent / "vmstat", "oom_kill")), 0)


def _groups(controller: str) -> list[Path]:
    """The folders of this process's group and of its ancestors, its own first."""
    own = {}
    for line in _text(_SELF / "cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers:
            own["cgroup2"] = Path(path)
        elif controller in controllers.split(","):
            own["cgroup"] = Path(path)
    folders = []
    for line in _text(_SELF / "mountinfo").splitlines():
        mount, _, system = line.partition(" - ")
        kind, options = system.split()[0], system.split()[-1].split(",")
        if kind not in own or (kind == "cgroup" and controller not in options):
            continue
        # In a container, the mount starts at the container's own group.
        root, top = (Path(_unescaped(field)) for field in mount.split()[3:5])
        if own[kind].is_relative_to(root):
            below = own[kind].relative_to(root)
            folders += [top / part for part in (below, *below.parents)]
    return folders


def _unescaped(field: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), field)


def _text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8", errors="surrogateescape")
    except OSError:  # another version, another controller, or not Linux
        return ""


def _words(path: Path) -> list[str]:
    return _text(path).split()


def _entry(path: Path, name: str) -> list[int]:
    """The number on the line `name`, if the file has one."""
    return [int(found) for found in re.findall(rf"^{name} (\d+)$", _text(path), re.MULTILINE)]
