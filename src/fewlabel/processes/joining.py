"""Leading the other processes, or helping the leader. Without a launcher, work is just done."""

import logging
import pickle
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import TYPE_CHECKING, Any, TypeVar

from fewlabel.errors import FewlabelError
from fewlabel.parallel import sharing_cores
from fewlabel.processes.launch import is_helper, is_launched, local_place, place
from fewlabel.progress import log

if TYPE_CHECKING:
    from fewlabel.processes.team import Team

R = TypeVar("R")

_together = threading.Event()
_waiting: list["Team"] = []  # the leader's team, while its helpers wait for a job


class Agreed(FewlabelError):
    """Every process raises it at the same point of a job, so they can go on to another."""


def process_count() -> int:
    """Of those that would take part in a job now."""
    return next((team.size for team in _waiting), 1)


def silence_helper() -> None:
    if is_helper():
        log.setLevel(logging.ERROR)


def together(work: Callable[[], R]) -> R:
    """Every process calls this. The leader does `work`, and each gets its result or its error."""
    if _together.is_set() or not is_launched():
        return work()
    team = _team()
    _together.set()
    try:
        return _help(team) if team.rank else _lead(team, work)
    finally:
        _together.clear()
        _waiting.clear()


def everywhere(job: Callable[["Team | None"], R]) -> R:
    """Run a copy of `job` in every process, and give the leader's result.

    It runs here alone, and is given None, where no helpers are waiting.
    """
    try:
        team = _waiting.pop()
    except IndexError:
        return job(None)
    from fewlabel.processes.packing import pack

    try:
        try:
            order = pack(job)
        except (pickle.PicklingError, TypeError, AttributeError) as error:
            _warn_once(f"One process does a part that cannot be sent to the others: {error}")
            return job(None)
        with _in_step(team):
            team.order(("job", order))
            return job(team)
    finally:
        if team.is_whole:
            _waiting.append(team)


def _lead(team: "Team", work: Callable[[], R]) -> R:
    from fewlabel.processes.packing import pack

    _waiting.append(team)
    try:
        result = work()
        if team.is_whole:
            team.order(("result", pack(result)))
    except Exception as error:
        with suppress(ConnectionError):
            team.order(("error", str(error)))
        raise
    except BaseException:
        team.leave()
        raise
    return result


def _help(team: "Team") -> Any:
    while True:
        with suppress(Agreed), _in_step(team):
            kind, content = team.order()
            if kind != "job":
                break
            pickle.loads(content)(team)
    if kind == "error":
        raise FewlabelError(content)
    return pickle.loads(content)


@contextmanager
def _in_step(team: "Team") -> Iterator[None]:
    """A process that falls out of step hangs up, so that the others fail and do not wait."""
    try:
        with sharing_cores(local_place()[1]):
            yield
    except Agreed:
        raise
    except BaseException:
        team.leave()
        raise


@cache
def _team() -> "Team":
    from fewlabel.processes.team import Team

    silence_helper()
    log.info(f"Working in {place()[1]} processes.")
    return Team(*place(), local_place()[0])


@cache
def _warn_once(text: str) -> None:
    log.warning(text)
