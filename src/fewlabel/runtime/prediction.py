"""A model's answer for one image."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from PIL import Image

from fewlabel.data.images.decode import Size, Source, UnreadableImage
from fewlabel.errors import FewlabelError
from fewlabel.runtime.engine import Engine
from fewlabel.tasks import TASKS, get_task

if TYPE_CHECKING:
    from fewlabel.runtime.model import Model


@dataclass(frozen=True)
class Output(ABC):
    """What a task says of an image. Each task has a subclass."""

    @classmethod
    @abstractmethod
    def from_json(cls, row: dict[str, Any]) -> Self:
        """Rebuild it from `as_saved`."""

    @abstractmethod
    def as_json(self) -> dict[str, Any]:
        """Return what `predict --json` prints of it."""

    def as_saved(self) -> dict[str, Any]:
        """Return all that an interrupted `predict -o` needs of it, as JSON values."""
        return self.as_json()

    @abstractmethod
    def fields_shown(self) -> list[str]:
        """Return what `predict` prints after the path."""

    @abstractmethod
    def draw(self, image: Image.Image) -> Image.Image:
        """Return a copy of the upright RGB image with this drawn on it."""


@dataclass(frozen=True)
class Prediction:
    """A task's `output`, or the `error` of an unreadable image.

    The output's fields, such as `label` or `detections`, can be read from the prediction. Those
    that it lacks have their defaults, or are None.
    """

    path: Path | None  # None for an image in memory
    output: Output | None = None
    size: Size | None = None  # of the upright image
    error: str | None = None

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("_"):  # pickle asks for such names before there is an `output`
            for output in chain([self.output], (get_task(task).output for task in TASKS)):
                if output and name in output.__dataclass_fields__:
                    return getattr(self.output, name, getattr(output, name, None))
        raise AttributeError(f"a prediction has no '{name}'")

    def as_json(self) -> dict[str, Any]:
        answer = self.output.as_json() if self.output else {"error": self.error}
        return {"path": self.path and str(self.path)} | answer


def check_threshold(threshold: float | None) -> None:
    """Refuse a threshold that is no confidence."""
    if threshold is not None and not 0 <= threshold <= 1:
        raise FewlabelError(f"the threshold is a confidence from 0 to 1, not {threshold}.")


def predictions(
    model: "Model", engine: Engine, sources: Iterable[Source], threshold: float | None = None
) -> Iterator[Prediction]:
    """Yield one answer a source, in order. `threshold` overrides the model's own."""
    check_threshold(threshold)
    for source, result in model.task.predict(model, engine, sources, threshold):
        path = source if isinstance(source, Path) else None
        if isinstance(result, UnreadableImage):
            yield Prediction(path, error=str(result))
        else:
            yield Prediction(path, *result)
