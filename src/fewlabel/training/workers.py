"""Making batches in forked processes.

Augmenting holds Python's lock for about half of its time, so any number of threads does the work
of two cores, and a GPU would wait.
"""

import multiprocessing
import shutil
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from torch.utils.data import DataLoader, default_convert

from fewlabel.parallel import cores

FEWEST, _MOST = 4, 16  # fewer are no faster than threads
_BATCHES_EACH = 4  # that a worker may have in shared memory


def worker_count(batch_bytes: int) -> int:
    """Return how many workers to fork: 0 where that is unsafe, or shared memory is short."""
    if sys.platform != "linux" or multiprocessing.current_process().daemon:
        return 0
    try:
        room = shutil.disk_usage("/dev/shm").free // (_BATCHES_EACH * batch_bytes)
    except OSError:
        return 0
    count = min(cores(), _MOST, room)
    return count if count >= FEWEST else 0


def forked_map(work: Callable[[Any], Any], items: Sequence[Any], workers: int) -> Iterator[Any]:
    """Map `work` in forked workers, in order. Arrays come back as tensors."""
    yield from DataLoader(
        items,  # type: ignore[arg-type]
        batch_size=None,
        collate_fn=lambda item: default_convert(work(item)),
        num_workers=workers,
        multiprocessing_context="fork",
    )
