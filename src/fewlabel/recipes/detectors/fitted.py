"""A method at work: its stored plan, its models, and what they find."""

from functools import cached_property

from fewlabel.recipes.detectors.job import Job, Method
from fewlabel.recipes.findings import Findings, find_all, uncompiled
from fewlabel.recipes.intake import Part
from fewlabel.recipes.plan import Plan
from fewlabel.recipes.runs import stored_plan
from fewlabel.runtime.engine import Engine
from fewlabel.runtime.model import Model
from fewlabel.store.engines import engine_for


def method_for(job: Job) -> Method:
    if job.options.method == "yolo":
        from fewlabel.recipes.detectors.yolo import Yolo

        return Yolo(job)
    if job.options.method == "rcnn":
        from fewlabel.recipes.detectors.rcnn import Rcnn

        return Rcnn(job)
    from fewlabel.recipes.detectors.dense import Dense

    return Dense(job)


class Fitted:
    """Each model is trained when it is first asked for."""

    def __init__(self, method: Method) -> None:
        self.method, job = method, method.job
        images = len(job.train) + len(job.spare)
        self.plan = stored_plan(
            job.folder,
            lambda: Plan(
                stages=(method.plan(),), images=images, device=job.device, speed=job.speed
            ),
        )
        self._job, self._models = job, method.fit(self.plan.stages[0])

    @cached_property
    def first(self) -> Model:
        """It has not seen the spare images."""
        return next(self._models)

    @cached_property
    def last(self) -> Model:
        return [self.first, *self._models][-1]

    @cached_property
    def engine(self) -> Engine:
        """For `last`."""
        job = self._job
        return engine_for(self.last.network, job.options.prediction_precision, job.device)

    def find_unseen(self, part: Part) -> Findings:
        """What `first` finds."""
        job, first = self._job, self.first
        engine = self.engine if first is self.last else uncompiled(first, job.options, job.device)
        return find_all(first, engine, part, job.deadline)

    def find(self, part: Part) -> Findings:
        return find_all(self.last, self.engine, part, self._job.deadline)
