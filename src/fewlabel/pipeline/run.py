"""What every method is given: the data, the options, the budget and a folder for checkpoints."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from fewlabel.backbones.loading import BackboneRequest
from fewlabel.devices import choose_device, trains_in_bf16
from fewlabel.distributed import broadcast
from fewlabel.pipeline.augmentation import AugmentationChoice
from fewlabel.pipeline.budget import Budget
from fewlabel.pipeline.config import Config, OptionGroup
from fewlabel.pipeline.costs import machine_speed
from fewlabel.pipeline.plan import Plan
from fewlabel.pipeline.resuming import stored_plan
from fewlabel.pipeline.splits import Splits
from fewlabel.pipeline.validation import Validator
from fewlabel.progress import log
from fewlabel.runtime.model import Model
from fewlabel.tasks import get_task
from fewlabel.training.schedule import Schedule

if TYPE_CHECKING:
    from fewlabel.tasks.base import Task
    from fewlabel.training.history import HistoryRecorder
    from fewlabel.training.objective import Learner, Objective


@dataclass(frozen=True)
class RunContext:
    """One run of `train` or `distill`. A task may add to it in a subclass."""

    splits: Splits
    config: Config
    options: OptionGroup  # the task's own
    validator: Validator
    augmentation: AugmentationChoice
    budget: Budget
    folder: Path  # keeps what a second run needs to go on where this one stopped
    device: str
    speed: float  # of this machine, as a multiple of the reference in `costs`
    extended: Model | None  # the model that gets more classes
    teacher: Model | None  # the model that is distilled

    @classmethod
    def create(
        cls,
        splits: Splits,
        config: Config,
        budget: Budget,
        folder: Path,
        extended: Model | None = None,
        teacher: Model | None = None,
    ) -> Self:
        task, train, seed = get_task(splits.task), splits.train, config.run.seed
        device = broadcast(choose_device(config.run.device))
        augmentation = AugmentationChoice(
            config.augmentation,
            extended or teacher,
            seed,
            splits.window,
            train.samples,
            train.groups,
        )
        return cls(
            splits,
            config,
            task.options(config.task),
            task.validator(splits, seed),
            augmentation,
            budget,
            folder,
            device,
            machine_speed(device, config.run.precision),
            extended,
            teacher,
        )

    def fields(self) -> dict[str, Any]:
        """Return the fields of this class by name, for making a subclass."""
        return {field.name: getattr(self, field.name) for field in fields(RunContext)}

    @property
    def task(self) -> "Task":
        return get_task(self.splits.task)

    @property
    def classes(self) -> list[str]:
        return self.splits.classes

    @property
    def seed(self) -> int:
        return self.config.run.seed

    @property
    def base_model(self) -> Model | None:
        """Return the model that is extended or distilled, whose classes keep their ids."""
        return self.extended or self.teacher

    @property
    def typical_speed(self) -> float:
        """Return the speed that a default plan is made for, so that all CPUs give one result."""
        return 1 if self.device == "cpu" else self.speed

    @property
    def bf16(self) -> bool:
        return trains_in_bf16(self.device, self.config.run.precision)

    @cached_property
    def backbone_request(self) -> BackboneRequest:
        return self.config.backbone.request(
            self.splits.train.samples, self.splits.window, self.seed
        )

    def plan(self, make: Callable[[], Plan], announce: bool = True) -> Plan:
        """Return the plan of the run that this one resumes, or else make one."""
        plan = stored_plan(self.folder, make)
        if announce:
            log.info(str(plan))
        return plan

    def train_network(
        self,
        learner: "Learner",
        objective: "Objective",
        schedule: Schedule,
        checkpoint: str,
        budget: Budget,
        *,
        float32: bool = False,
        may_fork: bool = False,
        recorder: "HistoryRecorder | None" = None,
    ) -> list[float]:
        """Train in place, and return the losses. `checkpoint` must tell starting weights apart."""
        from fewlabel.training.checkpoint import Checkpoint
        from fewlabel.training.loop import train

        return train(
            learner,
            objective,
            schedule,
            device=self.device,
            bf16=self.bf16 and not float32,
            checkpoint=Checkpoint(self.folder / checkpoint),
            budget=budget,
            may_fork=may_fork,
            recorder=recorder,
        )
