"""A plan: all that a run will do, decided before it starts."""

from collections.abc import Sequence

from pydantic import Field

from fewlabel.runtime.manifest import Record
from fewlabel.text import counted
from fewlabel.training.schedule import Schedule


class Stage(Record):
    """One model to try."""

    method: str
    backbone: str
    size: int
    why: str
    seconds: float  # on this machine, with no features cached
    schedule: Schedule | None = None
    settings: dict[str, float] = Field(default_factory=dict)  # the method's own

    def __str__(self) -> str:
        steps = f", {counted(self.schedule.steps, 'step')}" if self.schedule else ""
        return f"{self.method} {self.backbone} at {self.size} px{steps}"


class Plan(Record):
    """The stages of a run, in the order in which they are tried."""

    stages: tuple[Stage, ...]
    device: str
    pool: Stage | None = None  # how the best of them goes on to learn from unlabeled images
    good_enough: float = 1  # the score at which later stages are not worth their time

    def __str__(self) -> str:
        first, *later = self.stages
        lines = [f"Plan: {first}, on {self.device}; about {duration(first.seconds)}. {first.why}"]
        lines += [
            f"  If it scores under {self.good_enough:.0%}: {stage}; "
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
    """Thin the losses out for the model's history."""
    return [round(loss, 4) for loss in losses[:: 1 + len(losses) // 200]]


def duration(seconds: float) -> str:
    """Write a time in seconds, minutes or hours."""
    if seconds < 100:
        return f"{max(1, round(seconds))} s"
    return f"{round(seconds / 60)} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"
