"""The connections between the processes, over torch.distributed."""

import atexit
import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

import torch
from torch import Tensor, distributed

from fewlabel.processes.launch import local_place

_IDLE = timedelta(days=30)  # the leader may work alone for long
_BUSY = timedelta(minutes=30)  # for a machine that went away without hanging up
_LOST = "another process of this job has stopped. Run the same command again to go on."


class Team:
    def __init__(self, rank: int, size: int, local_rank: int) -> None:
        self.rank, self.size = rank, size
        self._owner = not distributed.is_initialized()  # the user's script may have a group too
        if self._owner:
            if cards := torch.cuda.device_count():
                torch.cuda.set_device(local_rank % cards)
            try:
                store, _, _ = next(distributed.rendezvous("env://", rank, size, timeout=_BUSY))
            except (RuntimeError, ValueError) as error:
                cause = str(error).splitlines()[0]
                raise ConnectionError(f"cannot reach the other processes: {cause}") from error
            # After a restart, the launcher's store still holds the addresses of the dead.
            attempt = os.environ.get("TORCHELASTIC_RESTART_COUNT", "0")
            store = distributed.PrefixStore(f"fewlabel/{attempt}", store)
            distributed.init_process_group("gloo", store=store, rank=rank, world_size=size)
        self._groups: dict[str, Any] = {
            use: distributed.new_group(backend="gloo", timeout=timeout)
            for use, timeout in (("orders", _IDLE), ("cpu", _BUSY))
        }
        atexit.register(self.leave)

    @property
    def is_whole(self) -> bool:
        return bool(self._groups)

    def order(self, content: Any = None) -> Any:
        """What the leader says next."""
        return self.told(content, use="orders")

    def told(self, content: Any, by: int = 0, use: str = "cpu") -> Any:
        """The `content` of one process, in all of them."""
        box = [content]
        with self._talking():
            distributed.broadcast_object_list(box, by, self._groups[use])
        return content if by == self.rank else box[0]

    def gathered(self, content: Any) -> list[Any]:
        """For the leader, each process's `content`; for a helper, nothing."""
        box = [] if self.rank else [None] * self.size
        with self._talking():
            distributed.gather_object(content, box or None, 0, self._groups["cpu"])
        return box

    def summed(self, tensor: Tensor) -> Tensor:
        """The sum over the processes, as a new tensor."""
        kind = "cuda" if tensor.is_cuda else "cpu"
        total = tensor.to(kind, memory_format=torch.contiguous_format, copy=True)
        with self._talking():
            if kind not in self._groups:
                # NCCL refuses two processes on one card.
                apart = local_place()[1] <= torch.cuda.device_count()
                backend = "nccl" if apart and distributed.is_nccl_available() else "gloo"
                self._groups[kind] = distributed.new_group(backend=backend, timeout=_BUSY)
            distributed.all_reduce(total, group=self._groups[kind])
        return total.to(tensor.device)

    def leave(self) -> None:
        """Hang up. Whoever waits for this process gets an error."""
        groups, self._groups = self._groups, {}
        if groups and distributed.is_initialized():
            for group in [None] if self._owner else groups.values():
                distributed.destroy_process_group(group)

    @contextmanager
    def _talking(self) -> Iterator[None]:
        if not self.is_whole:
            raise ConnectionError(_LOST)
        try:
            yield
        except torch.OutOfMemoryError:
            raise
        except RuntimeError as error:
            # The frames hold the group, and with it the connections that others wait on.
            raise ConnectionError(_LOST) from error.with_traceback(None)
