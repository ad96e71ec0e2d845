"""A stream of items, dealt out to the processes in rounds and put back in order."""

import itertools
import time
import weakref
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from fewlabel.errors import FewlabelError
from fewlabel.processes.joining import everywhere, process_count

if TYPE_CHECKING:
    from fewlabel.processes.team import Team

S = TypeVar("S")
T = TypeVar("T")
R = TypeVar("R")

_ROUND_SECONDS = 1.0  # rounds grow to about this, so that waiting for the slowest costs little
_FEWEST, _MOST = 8, 2048  # items for each process in a round

_keys = itertools.count()
_sent: "weakref.WeakValueDictionary[int, Shared[Any]]" = weakref.WeakValueDictionary()
_received: dict[int, "Shared[Any]"] = {}


class Shared(Generic[S]):
    """A thing that each process makes for itself, once, such as an engine."""

    def __init__(self, make: Callable[[], S]) -> None:
        self._make, self.key = make, next(_keys)

    @cached_property
    def value(self) -> S:
        return self._make()

    def __reduce__(self) -> tuple[Any, ...]:
        return Shared, (self._make,)


def spread(
    tool: Shared[S], work: Callable[[S, Iterable[T]], Iterable[R]], items: Iterable[T]
) -> Iterator[R]:
    """The results of `work`, which gives one for each item, whichever process computes them."""
    if (size := process_count()) == 1:
        yield from work(tool.value, items)
        return
    items, each = iter(items), _FEWEST
    parts = _SentOnce(tool), _SentOnce(Shared(lambda: work))
    while dealt := list(itertools.islice(items, each * size)):
        if len(dealt) < _FEWEST:
            yield from work(tool.value, dealt)
            return
        started = time.monotonic()
        live = {*_sent, *(part.shared.key for part in parts)}
        shares = everywhere(partial(_round, *parts, dealt, live))
        if time.monotonic() - started < _ROUND_SECONDS:
            each = min(_MOST, 2 * each)
        for share in shares:
            if isinstance(share, Exception):
                raise share
            yield from share


@dataclass(frozen=True)
class _SentOnce:
    """After its first round, it travels as its key."""

    shared: Shared[Any]

    def __reduce__(self) -> tuple[Any, ...]:
        key = self.shared.key
        return _recalled, (key, None if key in _sent else self.shared)


def _recalled(key: int, shared: Shared[Any]) -> _SentOnce:
    return _SentOnce(_received.setdefault(key, shared))


def _round(
    tool: _SentOnce, job: _SentOnce, items: list[Any], live: set[int], team: "Team | None"
) -> list[Any]:
    """Each process's results or its error. A helper forgets what is no longer `live`."""
    for key in _received.keys() - live:
        del _received[key]
    rank, size = (team.rank, team.size) if team else (0, 1)
    own = items[len(items) * rank // size : len(items) * (rank + 1) // size]
    share: list[Any] | Exception
    try:
        share = list(job.shared.value(tool.shared.value, own))
    except (FewlabelError, OSError) as error:
        share = error
    if team is None:
        return [share]
    _sent.update({part.shared.key: part.shared for part in (tool, job)})
    return team.gathered(share)
