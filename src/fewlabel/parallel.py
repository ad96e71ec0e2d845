"""Ordered work on threads, which need no `__main__` guard and run in notebooks."""

import math
import os
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

_sharers = [1]


def cores() -> int:
    """Return the number of processors that this process may use."""
    allowed = min(_visible_cores(), cpu_quota() or sys.maxsize)
    return max(1, allowed // _sharers[-1])


def _visible_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def cpu_quota(root: Path = Path("/")) -> int | None:
    """Return the processors' worth of time that Linux's cgroups allow, or None for no limit.

    joblib knows a container's quota too, but importing it would delay every command.
    """
    quotas = []
    for folder in _cgroup_folders(root):
        for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):  # v2 and v1
            with suppress(OSError, ValueError):  # no limit is "max" in v2, and -1 in v1
                text = " ".join((folder / name).read_text() for name in names)
                quota, period = map(int, text.split())
                quotas.append(math.ceil(quota / period))
    return min((quota for quota in quotas if quota > 0), default=None)


def _cgroup_folders(root: Path) -> Iterator[Path]:
    """Yield the folders of this process's CPU cgroups, and of those that contain them."""
    with suppress(OSError):
        for line in os.fsdecode((root / "proc/self/cgroup").read_bytes()).splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or "cpu" in controllers.split(","):
                mount = root / "sys/fs/cgroup" / ("cpu" if controllers else "")
                group = PurePosixPath(path.lstrip("/"))
                yield from (mount / each for each in (group, *group.parents))


def limit_library_threads() -> None:
    """Hold torch and NumPy to the CPU quota. Left alone, they start a thread for every core."""
    quota = cpu_quota()
    if quota is None or quota >= _visible_cores() or "OMP_NUM_THREADS" in os.environ:
        return
    os.environ["OMP_NUM_THREADS"] = str(quota)
    if torch := sys.modules.get("torch"):  # it reads the variable only when it is imported
        torch.set_num_threads(min(quota, torch.get_num_threads()))


@contextmanager
def sharing_cores(processes: int) -> Iterator[None]:
    """Divide the machine's cores among so many processes for the length of the block."""
    _sharers.append(max(1, processes))
    try:
        yield
    finally:
        _sharers.pop()


def batched(items: Iterable[T], size: int) -> Iterator[list[T]]:
    """Yield lists of `size` items; the last may be shorter."""
    iterator = iter(items)
    while batch := list(islice(iterator, size)):
        yield batch


def thread_map(work: Callable[[T], R], items: Iterable[T], threads: int = 0) -> Iterator[R]:
    """Map `work` on threads, in order, never more than a few items ahead of the consumer."""
    from concurrent.futures import Future, ThreadPoolExecutor  # here, so that `--help` is quick

    threads = threads or cores()
    pending: deque[Future[R]] = deque()
    pool = ThreadPoolExecutor(threads)
    try:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
