"""Entering the process group, and the calls that all of its processes make together."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial, wraps
from itertools import islice
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

from fewlabel.distributed.launcher import Launch, read_launch
from fewlabel.errors import FewlabelError
from fewlabel.parallel import sharing_cores

P = ParamSpec("P")
T = TypeVar("T")
R = TypeVar("R")

_USER_ERRORS = (FewlabelError, OSError)  # every process gets these, and the group stays usable
_ROUND_SECONDS = 1.0  # rounds grow to about this, so that waiting for the slowest costs little
_FEWEST, _MOST = 8, 2048  # items for each process in a round
_FAILED = "failed"


class _State(threading.local):
    launch = Launch()  # of the processes that run this thread's code together
    is_in_group = False


_state = _State()


class _PeerError(BaseException):
    """Carries another process's error to the end of the group, past any `except` on the way."""


def rank() -> int:
    """Return this process's number among those that run this code together."""
    return _state.launch.rank


def world_size() -> int:
    """Return the number of processes that run this code together."""
    return _state.launch.world_size


@contextmanager
def process_group() -> Iterator[None]:
    """Run the block in step with the launcher's other processes. If one fails, all do."""
    launch = read_launch()
    if launch.world_size == 1 or _state.is_in_group:
        yield
        return
    from fewlabel.distributed import backend

    backend.connect()
    _state.is_in_group = True
    try:
        with _running_as(launch), sharing_cores(launch.local_world_size):
            try:
                yield
            except _USER_ERRORS as error:
                backend.all_gather_object((_FAILED, error))
                raise
            all_gather(None, "end")
    except _PeerError as failure:
        raise failure.args[0] from None
    except _USER_ERRORS:
        raise
    except BaseException as error:
        backend.disconnect()
        if backend.is_connection_error(error):
            # The frames hold a group, and with it connections on which others wait.
            raise ConnectionError(backend.STOPPED) from error.with_traceback(None)
        raise
    finally:
        _state.is_in_group = False


def single_process() -> AbstractContextManager[None]:
    """Run a block in which no other process takes part."""
    return _running_as(Launch())


@contextmanager
def _running_as(launch: Launch) -> Iterator[None]:
    before, _state.launch = _state.launch, launch
    try:
        yield
    finally:
        _state.launch = before


def all_gather(value: T, tag: object) -> list[T]:
    """Return every process's value, by rank. Equal tags show that all took the same branches."""
    if world_size() == 1:
        return [value]
    from fewlabel.distributed import backend

    messages = backend.all_gather_object((tag, value))
    for their_tag, content in messages:
        if their_tag == _FAILED:
            raise _PeerError(content)
    if any(their_tag != tag for their_tag, _ in messages):
        raise _PeerError(
            FewlabelError(
                "the processes of this job took different steps. Give each the same command, "
                "files and version of fewlabel, on machines of one kind."
            )
        )
    return [content for _, content in messages]


def on_rank_zero(work: Callable[[], R]) -> R:
    """Run `work` on rank 0 alone, and give every process its result or its error.

    The result is pickled. Anything else that `work` changes, the others do not see.
    """
    if world_size() == 1:
        return work()
    from fewlabel.distributed import backend

    all_gather(None, getattr(work, "__qualname__", "rank 0"))
    with sharing_cores(1):
        outcome = None if rank() else _run_alone(work)
    result, error = backend.broadcast_object(outcome)
    if error:
        raise error
    return result


def from_rank_zero(function: Callable[P, R]) -> Callable[P, R]:
    """Make every call of a function go through `on_rank_zero`."""

    @wraps(function)
    def wrapper(*arguments: P.args, **options: P.kwargs) -> R:
        return on_rank_zero(wraps(function)(partial(function, *arguments, **options)))

    return wrapper


def broadcast(value: T) -> T:
    """Return rank 0's value."""
    return on_rank_zero(lambda: value)


def _run_alone(work: Callable[[], Any]) -> tuple[Any, Exception | None]:
    """Return the result and the error of work in which no other process takes part."""
    try:
        with single_process():
            return work(), None
    except _USER_ERRORS as error:
        return None, error


def shard(count: int) -> slice:
    """Return this process's part of so many rows. Parts differ in length by one at most."""
    return slice(count * rank() // world_size(), count * (rank() + 1) // world_size())


def sharded_map(work: Callable[[Iterable[T]], Iterable[R]], items: Iterable[T]) -> Iterator[R]:
    """Yield the results of `work`, one for each item. Each process computes a part and gets all."""
    if world_size() == 1:
        yield from work(items)
        return

    def results_of(part: list[T]) -> list[R]:
        return list(work(part))

    items, each = iter(items), _FEWEST
    while batch := list(islice(items, each * world_size())):
        started = time.monotonic()
        outcome = _run_alone(partial(results_of, batch[shard(len(batch))]))
        tag = len(batch), [str(item) for item in batch if isinstance(item, Path)]
        gathered = all_gather((*outcome, time.monotonic() - started), tag)
        if max(seconds for _, _, seconds in gathered) < _ROUND_SECONDS:
            each = min(_MOST, 2 * each)
        for results, error, _ in gathered:
            if error:
                raise error
            yield from results
