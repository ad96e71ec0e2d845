"""What a method of training a detector is given, and what it must do."""

import copy
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from fewlabel.data.dataset import Sample
from fewlabel.data.images import Window
from fewlabel.devices import trains_in_bf16
from fewlabel.recipes.augmentation import AugmentationChoice
from fewlabel.recipes.options import Options
from fewlabel.recipes.plan import Stage
from fewlabel.runtime.model import Model
from fewlabel.training.checkpoint import Checkpoint
from fewlabel.training.loop import train
from fewlabel.training.schedule import Schedule
from fewlabel.training.task import Learner, Task


@dataclass(frozen=True)
class Job:
    classes: list[str]
    train: list[Sample]  # surveyed, each with an annotation
    spare: list[Sample]  # held out of `train` to choose the threshold; empty beside a val split
    scored: int  # the images that will be predicted once the method is done
    window: Window | None
    options: Options
    augmentation: AugmentationChoice
    device: str
    speed: float  # of this machine, as a multiple of the reference in `costs`
    folder: Path  # for checkpoints
    deadline: float  # of the whole run, on the monotonic clock; infinite without a budget
    tested: bool = False  # whether some of those images are a test split
    taught: list[Sample] = field(default_factory=list)  # with a teacher's boxes, beside `train`
    start: Model | None = None  # whose weights a method begins with, where they fit

    @property
    def seconds_left(self) -> float:
        return self.deadline - time.monotonic()

    @property
    def colour_profiles(self) -> bool:
        """Whether embedded colour profiles are applied. An extended model keeps its own rule."""
        old = self.options.extend
        return old is None or old.manifest.preprocessing.colour_profiles

    @property
    def bf16(self) -> bool:
        return trains_in_bf16(self.device, self.options.precision)


class Method(ABC):
    def __init__(self, job: Job) -> None:
        """Check the options and find the backbone."""
        self.job = job

    @abstractmethod
    def plan(self) -> Stage:
        """A resumed run is given the first run's stage, so all that timing decides goes in it."""

    @abstractmethod
    def fit(self, stage: Stage) -> Iterator[Model]:
        """One model, or two: the first has not seen `spare`, and the last is the result."""

    def student(self, job: Job) -> Self:
        """The same network on the same labels, with `job`'s taught images beside them."""
        student = copy.copy(self)
        student.job = job
        return student

    def second_opinion(self, model: Model, deadline: float) -> Model:
        """A model to look beside `model` when that teaches. It may be slower."""
        return model

    def _train(
        self, learner: Learner, task: Task, schedule: Schedule, name: str, deadline: float
    ) -> list[float]:
        """`name` is that of the checkpoint, and must tell the starting weights apart."""
        job, checkpoint = self.job, Checkpoint(self.job.folder / name)
        return train(
            learner,
            task,
            schedule,
            device=job.device,
            bf16=job.bf16,
            checkpoint=checkpoint,
            deadline=deadline,
        )


def part_of(schedule: Schedule, steps: int, rate: float) -> Schedule:
    """Some of its steps, at a multiple of its rates."""
    rates = {"lr": rate * schedule.lr, "backbone_lr": rate * schedule.backbone_lr}
    return schedule.model_copy(update={"steps": steps, **rates})


def part_way(end: float, share: float) -> float:
    now = time.monotonic()
    return now + share * (end - now)
