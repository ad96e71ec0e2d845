"""The default detector's recipe: see augmented views once, then train a head on their maps."""

import math
import time
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch
from torch import nn

from fewlabel.backbones.to_onnx import to_onnx
from fewlabel.backbones.trunk import load_tensors, tensors_of
from fewlabel.data.dataset import Sample
from fewlabel.detect.dense_head import DenseHead
from fewlabel.detect.dense_network import DenseModule, Maps
from fewlabel.detect.dense_task import DenseDetection, SeenView, see
from fewlabel.detect.dense_views import DenseViews
from fewlabel.errors import FewlabelError
from fewlabel.parallel import thread_map
from fewlabel.progress import track
from fewlabel.recipes.detectors.dense_backbones import dense_outline, with_sharper_transformer
from fewlabel.recipes.detectors.dense_plan import closing_seconds, plan_dense
from fewlabel.recipes.detectors.dense_start import dense_geometry, first_head
from fewlabel.recipes.detectors.job import Job, Method, part_of, part_way
from fewlabel.recipes.plan import Stage, loss_curve
from fewlabel.runtime.manifest import DenseDetector, Manifest, Suppression
from fewlabel.runtime.model import Model
from fewlabel.runtime.network import Network, Tensors, prefixed
from fewlabel.training.schedule import Schedule
from fewlabel.training.task import Learner

_FIRST_SHARE = 0.65  # of the steps, before the held-out images join
_LATER_RATE = 0.5
_LATE_TAUGHT = 0.6  # views in the last steps, for each of a labeled image
_OVERLAP = 0.55
_OPINION_VIEWS, _OPINION_SHARE = 200, 0.25  # the latter of the steps
_LABELED, _TAUGHT, _OPINION = 2, 3, 4  # streams of chance


class Dense(Method):
    def __init__(self, job: Job) -> None:
        super().__init__(job)
        if job.options.backbone_lr:
            raise FewlabelError(
                "this detector's backbone stays frozen, so it has no --backbone-lr."
            )
        self._geometry = dense_geometry(job)
        self._outline = dense_outline(job, self._geometry)
        assert isinstance(self._outline.architecture, DenseDetector)
        self._architecture = self._outline.architecture
        # Kept for students: the views of `train` and `spare`, and how they were standardised.
        self._labeled: list[list[SeenView]] = []
        self._statistics: Tensors = {}

    def plan(self) -> Stage:
        return plan_dense(self.job, self._geometry, self._architecture)

    def fit(self, stage: Stage) -> Iterator[Model]:
        job, schedule, outline = self.job, stage.schedule, self._outline
        assert schedule
        head, is_blank = first_head(self._architecture, job.start, schedule.seed)
        end = job.deadline - closing_seconds(job, self._geometry, self._architecture)
        count = int(stage.settings["views"])
        until = part_way(end, 1.2 * stage.settings["view_share"])
        taught: list[SeenView] = []
        if job.taught:
            load_tensors(head.standardize, self._statistics)
            (taught,) = self._seen(outline, head, [job.taught], _TAUGHT, count, until)
        else:
            labeled = [job.train, job.spare]
            self._labeled = self._seen(outline, head, labeled, _LABELED, count, until, is_blank)
            self._statistics, self._schedule = tensors_of(head.standardize), schedule

        own, spare = self._labeled
        early, late = own + taught, own + spare + taught
        if taught and not job.options.extend:
            # The teacher never saw the spare images, so its boxes must not drown what they add.
            late = own + 2 * spare + taught[: round(_LATE_TAUGHT * len(own))]
        phases = [(early, _FIRST_SHARE, 1.0), (late, 1 - _FIRST_SHARE, _LATER_RATE)]
        losses: list[float] = []
        for number, (views, share, rate) in enumerate(phases if spare else [(early, 1.0, 1.0)]):
            name, deadline = f"{outline.key}-{number}", end if number else part_way(end, share)
            part = part_of(schedule, math.ceil(schedule.steps * share), rate)
            losses += self._train_head(head, views, part, name, deadline)
            yield self._model(outline, head, losses)

    def second_opinion(self, model: Model, deadline: float) -> Model:
        """The head, briefly tuned to a transformer that sees a larger image: slower, and better."""
        if not (outline := with_sharper_transformer(self._outline)):
            return model
        head, _ = first_head(self._architecture, model, self._schedule.seed)
        count = min(_OPINION_VIEWS, len(self._labeled[0]))
        until = part_way(deadline, 0.5)
        (views,) = self._seen(outline, head, [self.job.train], _OPINION, count, until)
        steps = math.ceil(self._schedule.steps * _OPINION_SHARE)
        schedule = part_of(self._schedule, steps, _LATER_RATE)
        self._train_head(head, views, schedule, model.network.key, deadline)
        return self._model(outline, head, [])

    def _train_head(
        self, head: DenseHead, views: list[SeenView], schedule: Schedule, name: str, deadline: float
    ) -> list[float]:
        learner = Learner(nn.Identity(), head.to(memory_format=torch.channels_last))
        task = DenseDetection(views, self._architecture.classes)
        return self._train(learner, task, schedule, name, deadline)

    def _seen(
        self,
        outline: Network,
        head: DenseHead,
        parts: list[list[Sample]],
        stream: int,
        count: int,
        until: float,
        set_statistics: bool = False,
    ) -> list[list[SeenView]]:
        """`count` views in all, of the first part's images and apart from them of any second's."""
        job, geometry, first = self.job, self._geometry, len(parts[0])
        strong = stream == _TAUGHT
        sources = [
            DenseViews(
                samples,
                job.classes,
                geometry,
                job.augmentation.choose(),
                job.window,
                strong,
                job.colour_profiles,
            )
            for samples in parts
            if samples
        ]
        shuffled = np.random.default_rng(job.options.seed).permutation(sum(map(len, parts)))
        order = np.resize(shuffled, count)
        if geometry.tiling:  # several views for each decoding of a large image
            order = order.repeat(4)[:count]
        order[0] = 0  # whatever a deadline cuts, there is a view to train on

        def make(number: int) -> tuple[np.ndarray, np.ndarray]:
            second = bool(order[number] >= first)
            random = np.random.default_rng([job.options.seed, stream, number])
            return sources[second].view(int(order[number]) - second * first, random)

        width, height = geometry.view
        rule = outline.preprocessing.model_copy(update={"width": width, "height": height})
        made = thread_map(make, range(count), threads=1 if job.device == "cpu" else 0)
        results = see(
            made, Maps(outline, rule), head, geometry.stride, job.device, job.bf16, set_statistics
        )
        seen: list[list[SeenView]] = [[] for _ in parts]
        for number, view in enumerate(track(results, "Embedding", count, "views")):
            seen[bool(order[number] >= first)].append(view)
            if number % 32 == 31 and time.monotonic() > until:
                break
        return seen

    def _model(self, outline: Network, head: DenseHead, losses: list[float]) -> Model:
        network = replace(
            outline, tensors={**outline.tensors, **prefixed("dense.", tensors_of(head))}
        )
        if outline.own_module is not None:
            network = replace(
                network, graph=to_onnx(DenseModule(network).eval(), network.preprocessing)
            )
        manifest = Manifest(
            task="detect",
            classes=tuple(self.job.classes),
            architecture=network.architecture,
            preprocessing=network.preprocessing,
            suppression=Suppression(overlap=_OVERLAP),
            tiling=self._geometry.tiling,
            training={"method": "dense", "losses": loss_curve(losses)},
        )
        return Model(manifest, network)
