"""A plan: all that a run will do, decided before it starts."""

from typing import Literal

from pydantic import Field

from fewlabel.runtime.manifest import Record
from fewlabel.training.schedule import Schedule

GOOD_ENOUGH = 0.85  # balanced accuracy at which later stages are not worth their time


class Stage(Record):
    """One model to try."""

    method: Literal["probe", "finetune", "dense", "yolo", "rcnn"]
    backbone: str
    size: int
    why: str
    seconds: float  # on this machine, with no features cached
    schedule: Schedule | None = None
    settings: dict[str, float] = Field(default_factory=dict)  # the method's own

    def __str__(self) -> str:
        steps = f", {self.schedule.steps:,} steps" if self.schedule else ""
        return f"{self.method} {self.backbone} at {self.size} px{steps}"


class Plan(Record):
    stages: tuple[Stage, ...]
    images: int  # the most that a probe learns from
    device: str
    speed: float  # of this machine, as a multiple of the reference

    def __str__(self) -> str:
        first, *later = self.stages
        lines = [f"Plan: {first}, on {self.device}; about {duration(first.seconds)}. {first.why}"]
        lines += [
            f"  If it scores under {GOOD_ENOUGH:.0%}: {stage}; "
            f"{duration(stage.seconds)} more. {stage.why}"
            for stage in later
        ]
        return "\n".join(lines)


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{max(1, round(seconds))} s"
    return f"{round(seconds / 60)} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"
