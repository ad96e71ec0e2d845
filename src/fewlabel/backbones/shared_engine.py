"""An engine in each of a launch's processes, used as one."""

from collections.abc import Callable, Iterable, Iterator
from itertools import tee
from typing import TypeVar

from fewlabel.data.images.decode import UnreadableImage
from fewlabel.data.images.preprocess import PreparedImage
from fewlabel.processes.spreading import Shared, spread
from fewlabel.runtime.engine import Engine, Outputs

T = TypeVar("T")


class SharedEngine:
    """Each process compiles the network for itself, and loads the items that it is dealt."""

    def __init__(self, make: Callable[[], Engine]) -> None:
        self._engine = Shared(make)

    @property
    def name(self) -> str:
        return self._engine.value.name

    def run(
        self, items: Iterable[T], load: Callable[[T], PreparedImage], *, repeatable: bool = False
    ) -> Iterator[tuple[T, Outputs | UnreadableImage]]:
        def work(engine: Engine, own: Iterable[T]) -> Iterator[Outputs | UnreadableImage]:
            return (outputs for _, outputs in engine.run(own, load, repeatable=repeatable))

        kept, dealt = tee(items)
        return zip(kept, spread(self._engine, work, dealt), strict=True)
