"""The default detector's recipe: see augmented views once, then train a head on their maps."""

import math
import time
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch
from torch import nn

from fewlabel.backbones.to_onnx import to_onnx
from fewlabel.backbones.trunk import tensors_of
from fewlabel.detect.dense_head import DenseHead
from fewlabel.detect.dense_network import DenseModule, Maps
from fewlabel.detect.dense_task import DenseDetection, SeenView, see
from fewlabel.detect.dense_views import DenseViews
from fewlabel.detect.geometry import choose_geometry
from fewlabel.devices import trains_in_bf16
from fewlabel.errors import FewlabelError
from fewlabel.parallel import thread_map
from fewlabel.progress import track
from fewlabel.recipes.dense_backbones import dense_outline
from fewlabel.recipes.detector_job import Job
from fewlabel.recipes.plan import Stage
from fewlabel.runtime.manifest import DenseDetector, Manifest, Suppression
from fewlabel.runtime.model import Model
from fewlabel.runtime.network import prefixed
from fewlabel.training.augment import Augmentation
from fewlabel.training.checkpoint import Checkpoint
from fewlabel.training.loop import train
from fewlabel.training.schedule import Schedule
from fewlabel.training.task import Learner

MAP_BYTES = 2 << 30
_PASSES = 16  # over the views
_FIRST_SHARE = 0.65  # of the steps, before the held-out images join
_RATES = {"muon": 0.01, "adamw": 0.015, "sgd": 0.02}
_OVERLAP = 0.55
# Seconds on the reference machine.
_VIEW_SECONDS, _CELL_SECONDS, _COMPILE_SECONDS = 1 / 90e9, 4.5e-6, 8


class Dense:
    def __init__(self, job: Job) -> None:
        options = job.options
        if options.backbone_lr:
            raise FewlabelError(
                "this detector's backbone stays frozen, so it has no --backbone-lr."
            )
        self._job, self._samples = job, job.train + job.spare
        self._geometry = choose_geometry(self._samples, options.size)
        self._outline = dense_outline(job, self._geometry)
        assert isinstance(self._outline.architecture, DenseDetector)
        self._architecture = self._outline.architecture
        self._view_share = math.prod(self._geometry.view) / math.prod(self._geometry.size)
        self._bf16 = trains_in_bf16(job.device, options.precision)

    def plan(self) -> Stage:
        job, geometry, options = self._job, self._geometry, self._job.options
        batch_size, count = max(2, options.batch_size or 8), len(self._samples)
        view_bytes = 2 * self._architecture.map_values * self._view_share
        scenes, most = count * min(self._tiles, 4), MAP_BYTES / view_bytes
        fewer = min(400 + 3 * scenes, most)
        # Where there are images enough, a new view teaches more than an old one seen again.
        views = min(fewer + 4 * max(0, scenes - 50), most)
        shown = options.epochs * views if options.epochs else _PASSES * fewer
        view_seconds = self._image_seconds * self._view_share
        shown_seconds = _CELL_SECONDS * math.prod(geometry.view) / geometry.stride**2 / job.speed
        work = views * view_seconds + shown * shown_seconds
        share = float(np.clip((job.seconds_left - self._closing_seconds) / work, 0.02, 1))
        optimizer = options.optimizer or "muon"
        schedule = Schedule(
            steps=math.ceil(shown * share / batch_size),
            batch_size=batch_size,
            lr=_RATES[optimizer] if options.lr is None else options.lr,
            backbone_lr=0,
            optimizer=optimizer,
            weight_decay=1e-4 if optimizer == "sgd" else 0.05,
            warmup=0.03,
            seed=options.seed,
        )
        where = (
            f"tiles, at {geometry.tiling.scale:.2f} of full size"
            if geometry.tiling
            else "the input"
        )
        return Stage(
            method="dense",
            backbone=self._architecture.name,
            size=max(geometry.size),
            why=f"Small objects are {geometry.small_side:.0f} px in {where}; "
            f"the stride is {geometry.stride}.",
            seconds=work * share + self._closing_seconds,
            schedule=schedule,
            settings={
                "views": max(16, round(views * share)),
                "view_share": views * view_seconds / work,
            },
        )

    def fit(self, stage: Stage) -> Iterator[Model]:
        job, architecture, schedule = self._job, self._architecture, stage.schedule
        assert schedule
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(schedule.seed)
            head = DenseHead(architecture.channels, architecture.classes, architecture.width)
        end = job.deadline - self._closing_seconds
        seen = self._seen(
            head, int(stage.settings["views"]), _part_way(end, 1.2 * stage.settings["view_share"])
        )
        head.to(memory_format=torch.channels_last)

        phases = [(seen[0], _FIRST_SHARE, 1.0), (seen[0] + seen[1], 1 - _FIRST_SHARE, 0.5)]
        for number, (views, share, rate) in enumerate(phases if seen[1] else [(seen[0], 1.0, 1.0)]):
            changes = {"steps": math.ceil(schedule.steps * share), "lr": schedule.lr * rate}
            train(
                Learner(nn.Identity(), head),
                DenseDetection(views, architecture.classes),
                schedule.model_copy(update=changes),
                device=job.device,
                bf16=self._bf16,
                checkpoint=Checkpoint(job.folder / f"{self._outline.key}-{number}"),
                deadline=end if number else _part_way(end, share),
            )
            yield self._model(head)

    def _seen(
        self, head: DenseHead, count: int, until: float
    ) -> tuple[list[SeenView], list[SeenView]]:
        """The views of the training images, and apart from them those of the spare ones."""
        job, geometry = self._job, self._geometry
        augmentation = Augmentation(flips=job.options.flips, colour=job.options.colour)
        sources = [
            DenseViews(samples, job.classes, geometry, augmentation, job.window)
            for samples in (job.train, job.spare)
            if samples
        ]
        order = np.resize(
            np.random.default_rng(job.options.seed).permutation(len(self._samples)), count
        )
        if geometry.tiling:  # several views for each decoding of a large image
            order = order.repeat(4)[:count]
        order[0] = 0  # whatever a deadline cuts, there is a view to train on

        def make(number: int) -> tuple[np.ndarray, np.ndarray]:
            spare = bool(order[number] >= len(job.train))
            random = np.random.default_rng([job.options.seed, 2, number])
            return sources[spare].view(int(order[number]) - spare * len(job.train), random)

        width, height = geometry.view
        maps = Maps(
            self._outline,
            self._outline.preprocessing.model_copy(update={"width": width, "height": height}),
        )
        made = thread_map(make, range(count), threads=1 if job.device == "cpu" else 0)
        results = see(made, maps, head, geometry.stride, job.device, self._bf16)
        seen: tuple[list[SeenView], list[SeenView]] = ([], [])
        for number, view in enumerate(track(results, "Embedding", count, "views")):
            seen[bool(order[number] >= len(job.train))].append(view)
            if number % 32 == 31 and time.monotonic() > until:
                break
        return seen

    def _model(self, head: DenseHead) -> Model:
        outline = self._outline
        network = replace(
            outline, tensors={**outline.tensors, **prefixed("dense.", tensors_of(head))}
        )
        if outline.own_module is not None:
            network = replace(
                network, graph=to_onnx(DenseModule(network).eval(), network.preprocessing)
            )
        manifest = Manifest(
            task="detect",
            classes=tuple(self._job.classes),
            architecture=network.architecture,
            preprocessing=network.preprocessing,
            suppression=Suppression(overlap=_OVERLAP),
            tiling=self._geometry.tiling,
            training={"method": "dense"},
        )
        return Model(manifest, network)

    @property
    def _image_seconds(self) -> float:
        return _VIEW_SECONDS * self._architecture.multiply_adds / self._job.speed

    @property
    def _tiles(self) -> float:
        """In a typical image."""
        if not (tiling := self._geometry.tiling):
            return 1
        area = np.median(
            [sample.surveyed.width * sample.surveyed.height for sample in self._samples]
        )
        return max(1, float(area) * (tiling.scale / (self._geometry.size[0] - tiling.overlap)) ** 2)

    @property
    def _closing_seconds(self) -> float:
        """For compiling, choosing the threshold and scoring."""
        job = self._job
        compiling = _COMPILE_SECONDS if job.tested or not job.spare else 1
        return compiling + job.scored * self._tiles * self._image_seconds


def _part_way(end: float, share: float) -> float:
    now = time.monotonic()
    return now + share * (end - now)
