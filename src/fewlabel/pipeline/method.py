"""What a method of training must do."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING

from fewlabel.pipeline.model_selection import Candidate
from fewlabel.pipeline.plan import Stage

if TYPE_CHECKING:
    from fewlabel.pipeline.run import RunContext


class Method(ABC):
    """One way to a model, such as a linear probe or YOLO, for one run."""

    run: "RunContext"

    @abstractmethod
    def plan(self) -> Stage:
        """Decide all that depends on time, since a resumed run is given the first run's stage."""

    @abstractmethod
    def fit(self, stage: Stage) -> Candidate:
        """Train as the stage says."""
