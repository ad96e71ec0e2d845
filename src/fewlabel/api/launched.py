"""Public functions that every process of a launcher calls, and that are carried out once."""

from collections.abc import Callable
from functools import partial, wraps
from typing import ParamSpec, TypeVar

from fewlabel.processes.joining import together

P = ParamSpec("P")
R = TypeVar("R")


def jointly(function: Callable[P, R]) -> Callable[P, R]:
    """The processes share the work, one of them writes, and each gets the result."""

    @wraps(function)
    def call(*arguments: P.args, **options: P.kwargs) -> R:
        return together(partial(function, *arguments, **options))

    return call
