"""A plan: all that a run will do, decided before it starts."""

from collections.abc import Sequence
from typing import Literal, Self

from pydantic import Field

from fewlabel.runtime.manifest import Record
from fewlabel.training.schedule import Schedule

GOOD_ENOUGH = 0.85  # balanced accuracy at which later stages are not worth their time
NOISY = "A student learns the confident answers under noise, and teaches in its turn."


class Stage(Record):
    """One model to try."""

    method: Literal[
        "probe",
        "finetune",
        "spread",
        "pseudo-label",
        "self-train",
        "distill",
        "dense",
        "yolo",
        "rcnn",
    ]
    backbone: str
    size: int
    why: str
    seconds: float  # on this machine, with no features cached
    schedule: Schedule | None = None
    settings: dict[str, float] = Field(default_factory=dict)  # the method's own

    def __str__(self) -> str:
        steps = ""
        if self.schedule:
            steps = f", {self.schedule.steps:,} step{'s' * (self.schedule.steps != 1)}"
        return f"{self.method} {self.backbone} at {self.size} px{steps}"

    def self_trained(self, rounds: int) -> Self:
        """This fine-tune, going on as a student at the pace that suited it."""
        assert self.schedule
        schedule = self.schedule.model_copy(update={"steps": -(-self.schedule.steps // rounds)})
        changes = {"why": NOISY, "schedule": schedule, "settings": {"rounds": rounds}}
        return self.model_copy(update=changes | {"method": "self-train"})


class Plan(Record):
    stages: tuple[Stage, ...]
    images: int  # the most that a probe learns from
    device: str
    speed: float  # of this machine, as a multiple of the reference
    pool: Stage | None = None  # how a classifier goes on to learn from unlabeled images

    def __str__(self) -> str:
        first, *later = self.stages
        lines = [f"Plan: {first}, on {self.device}; about {duration(first.seconds)}. {first.why}"]
        lines += [
            f"  If it scores under {GOOD_ENOUGH:.0%}: {stage}; "
            f"{duration(stage.seconds)} more. {stage.why}"
            for stage in later
        ]
        if pool := self.pool:
            lines.append(
                f"  Then, on {pool.settings['images']:,.0f} unlabeled images: "
                f"{pool if pool.schedule else pool.method}; "
                f"{duration(pool.seconds)} more. {pool.why}"
            )
        return "\n".join(lines)


def loss_curve(losses: Sequence[float]) -> list[float]:
    """Short enough for the model's history."""
    return [round(loss, 4) for loss in losses[:: 1 + len(losses) // 200]]


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{max(1, round(seconds))} s"
    return f"{round(seconds / 60)} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"
