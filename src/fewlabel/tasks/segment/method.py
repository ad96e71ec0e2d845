"""Training a segmenter: embed augmented views once, then train a head on some of their pixels."""

import copy
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from fewlabel.backbones.loading import load_backbone
from fewlabel.backbones.to_onnx import to_onnx
from fewlabel.backbones.torch_engine import TorchEngine
from fewlabel.backbones.trunk import tensors_of
from fewlabel.data.dataset import Sample
from fewlabel.data.files import spaced_sample
from fewlabel.data.masks.mask import UNLABELED
from fewlabel.data.splits import FOLDS, assign_folds
from fewlabel.devices import autocast
from fewlabel.errors import FewlabelError
from fewlabel.pipeline.budget import Budget
from fewlabel.pipeline.costs import DINO, MOBILENET
from fewlabel.pipeline.plan import Plan, Stage, loss_curve
from fewlabel.pipeline.run import RunContext
from fewlabel.pipeline.self_training import class_thresholds
from fewlabel.pipeline.subset import Subset
from fewlabel.progress import track
from fewlabel.runtime.engine import Engine
from fewlabel.runtime.model import Model
from fewlabel.runtime.network import prefixed
from fewlabel.tasks.segment.candidate import SegmenterCandidate
from fewlabel.tasks.segment.choices import choose_augmentation, choose_input
from fewlabel.tasks.segment.manifest import MaskPostprocess, PixelClassifier
from fewlabel.tasks.segment.network import (
    FeatureMaps,
    Segmenter,
    features_at,
    headless_network,
    new_head,
)
from fewlabel.tasks.segment.objective import BLOCK, PixelObjective, Scaling, logits_of
from fewlabel.tasks.segment.predict import detail_of
from fewlabel.tasks.segment.views import View, Views, draw_pixels
from fewlabel.training.objective import Learner
from fewlabel.training.schedule import Schedule

_LEAST_VIEWS, _MOST_VIEWS = 20, 300
_PIXELS_IN_VIEW, _MOST_PIXELS = 5000, 400_000
_EPOCHS, _BATCH = 3, 8
_RATES = {"adamw": (0.01, 0.05), "sgd": (0.1, 1e-4)}
_SURE, _LEAST_SURE = 0.9, 0.5  # of a pseudo-label
# Seconds on the reference machine.
_VIEW_SECONDS, _LIGHT_VIEW_SECONDS, _BLOCK_SECONDS, _CLOSING_SECONDS = 0.17, 0.08, 4e-4, 6


class PixelMethod:
    """Trains a head on all labeled images and, to cross-validate it, one more for each fold."""

    def __init__(self, run: RunContext, labeled: Subset, cross_validates: bool) -> None:
        self.run, self.labeled = run, labeled
        samples, request = labeled.samples, replace(run.backbone_request, size=None)
        if run.teacher and not run.config.backbone.size:
            rule, postprocess = run.teacher.manifest.preprocessing, MaskPostprocess.of(run.teacher)
            size = (rule.width, rule.height)
        else:
            size, postprocess = choose_input(samples, run.classes, run.config.backbone.size)
        if request.backbone is None:
            light = run.teacher or not request.pretrained
            request = replace(request, backbone=MOBILENET if light else f"{MOBILENET}+{DINO}")
        backbone = load_backbone(request, run.splits.window)
        self._network = headless_network(backbone, size, len(run.classes))
        self._maps = FeatureMaps(self._network).eval().requires_grad_(False)
        channels = tuple(one.shape[1] for one in self._maps(torch.zeros(1, *size[::-1], 3)))
        architecture = self._network.architecture.model_copy(update={"channels": channels})
        assert isinstance(architecture, PixelClassifier)
        self._architecture = architecture
        self._views = Views(
            self._network.preprocessing, postprocess, choose_augmentation(run, samples)
        )
        few = (self._views.load(sample, run.classes)[0] for sample in spaced_sample(samples, 5))
        detail = float(np.mean(list(map(detail_of, few))))
        self._postprocess = postprocess.model_copy(update={"detail": detail})
        self.folds = assign_folds(np.zeros(len(labeled)), labeled.groups, FOLDS, run.seed)
        self._heads = self.folds.max() + 2 if cross_validates and self.folds.any() else 1
        self._plan = run.plan(lambda: Plan(stages=(self._stage(),), device=run.device))

    def _stage(self) -> Stage:
        run, options, rule = self.run, self.run.config.optimizer, self._views.rule
        area = sum(s.surveyed.width * s.surveyed.height for s in self.labeled.samples)
        tiles = area * self._postprocess.scale**2 / (rule.width * rule.height)
        inputs = max(len(self.labeled), tiles if self._postprocess.tiled else 0)
        views, batch_size = (
            min(_LEAST_VIEWS + 2 * inputs, _MOST_VIEWS),
            options.batch_size or _BATCH,
        )
        blocks = (options.epochs or _EPOCHS) * min(views * _PIXELS_IN_VIEW, _MOST_PIXELS) / BLOCK
        is_light = not any(source.tower.taps for source in self._architecture.sources)
        view_seconds = (_LIGHT_VIEW_SECONDS if is_light else _VIEW_SECONDS) / run.speed
        scored = len(run.splits.scored) or min(len(self.labeled), 30)
        closing = scored * inputs / len(self.labeled) * view_seconds
        work = views * view_seconds + blocks * self._heads**0.5 * _BLOCK_SECONDS / run.speed
        share = float(np.clip((run.budget.seconds_left - closing) / work, 0.05, 1))
        steps = math.ceil(blocks * share / batch_size)
        why = "Images are seen whole."
        if self._postprocess.tiled:
            why = "Images are cut into tiles, so that their thinnest regions stay visible."
        return Stage(
            method="pixels",
            backbone=self._architecture.name,
            size=max(rule.width, rule.height),
            why=why,
            seconds=work * share + closing + _CLOSING_SECONDS,
            schedule=options.schedule(_RATES, 0, steps=steps, batch_size=batch_size, seed=run.seed),
            settings={"views": math.ceil(views * share), "closing": closing},
        )

    def fit(self, budget: Budget) -> SegmenterCandidate:
        """Train on the labeled images."""
        (stage,) = self._plan.stages
        assert stage.schedule
        budget, count = budget.reserving(stage.settings["closing"]), int(stage.settings["views"])
        self._in_view = min(_PIXELS_IN_VIEW, _MOST_PIXELS // count)
        embedding, features, targets = budget.share(0.7), [], []
        for row, view, random in track(self._labeled_views(count), "Embedding", count, "views"):
            spots = draw_pixels(view.mask, self._in_view, random)
            ids = np.tile(view.mask[spots[:, 1], spots[:, 0], None], self._heads)
            ids[:, 1 + self.folds[row] : 2 + self.folds[row]] = UNLABELED
            features.append(self._features(view, spots + 0.5).half())
            targets.append(ids)
            if embedding.is_spent:
                break
        if not sum(map(len, targets)):
            raise FewlabelError("the labeled pixels are too few to learn from. Draw thicker lines.")
        some = torch.cat([part[::10] for part in features]).float()
        self._scaling = Scaling.of(some, self._architecture.channels)
        self._pixels = PixelObjective(
            np.vstack([*map(self._scaling, features)]), np.vstack(targets)
        )
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(self.run.seed)
            heads = nn.ModuleList(new_head(self._architecture) for _ in range(self._heads))
        return self._trained(heads, self._pixels, stage.schedule, "labels", budget)

    def fit_student(
        self, teacher: SegmenterCandidate, pool: Sequence[Sample]
    ) -> tuple[SegmenterCandidate, int]:
        """Go on training with pseudo-labels, and return the student and the images that it used.

        Each head labels for itself, so that no fold learns of its own images through the pool.
        """
        (stage,) = self._plan.stages
        assert stage.schedule
        budget = self.run.budget.reserving(stage.settings["closing"])
        embedding, features, chances = budget.share(0.7), [], []
        for number, sample in enumerate(track(pool, "Pseudo-labeling", len(pool), "images")):
            random = np.random.default_rng([self.run.seed, 3, number])
            plain = self._views.random(*self._views.load(sample, []), random, plain=True)
            changed = self._views.random(plain.image, plain.mask, random)
            points = (
                draw_pixels(changed.mask, len(self._pixels.targets) // len(pool) + 1, random) + 0.5
            )
            same = points @ changed.to_source[:, :2].T + changed.to_source[:, 2]
            pair = [
                self._scaling(self._features(*one)) for one in ((plain, same), (changed, points))
            ]
            with torch.no_grad():
                logits = [logits_of(teacher.heads, torch.tensor(one).float()) for one in pair]
            chances.append((logits[0] + logits[1]).div(2).softmax(2).max(2))
            features.append(pair[1])
            if embedding.is_spent:
                break
        sure, ids = (torch.cat(column).numpy() for column in zip(*chances, strict=True))
        for own_sure, own_ids in zip(sure.T, ids.T, strict=True):
            limits = class_thresholds(own_sure, own_ids, len(self.run.classes), _SURE, _LEAST_SURE)
            own_ids[own_sure < limits[own_ids]] = UNLABELED
        pixels = PixelObjective(
            np.vstack([self._pixels.features, *features]), np.vstack([self._pixels.targets, ids])
        )
        schedule = stage.schedule.scaled(stage.schedule.steps, 0.5)
        return self._trained(copy.deepcopy(teacher.heads), pixels, schedule, "pool", budget), len(
            features
        )

    def engine_of(self, head: nn.Module) -> Engine:
        """Return an uncompiled engine for one of a candidate's heads."""
        module = Segmenter(self._maps, self._scaling.folded_into(head), self._architecture.channels)
        precision = "bf16" if self.run.bf16 else "float32"
        return TorchEngine(module.eval(), self._views.rule, precision, self.run.device)

    def _labeled_views(self, count: int) -> Iterator[tuple[int, View, np.random.Generator]]:
        """Yield views with their image's row. The images of the rarest classes come first."""
        samples, seed = self.labeled.samples, self.run.seed
        sizes = Counter(label for sample in samples for label in sample.labels)
        lots = np.random.default_rng(seed).random(len(samples))
        rarest = np.array([min(map(sizes.__getitem__, s.labels), default=np.inf) for s in samples])
        order = np.argsort(lots * rarest)[: min(count, np.isfinite(rarest).sum())]
        for place, row in enumerate(order.tolist()):
            image, mask = self._views.load(samples[row], self.run.classes)
            for number in range(place, count, len(order)):
                random = np.random.default_rng([seed, 2, number])
                plain = number == place and (count > len(order) or number % 2 == 0)
                yield row, self._views.random(image, mask, random, plain), random

    def _features(self, view: View, points: np.ndarray) -> Tensor:
        """Return the features (N, D) at points in pixels of a view."""
        device = self.run.device
        with autocast(device, self.run.bf16):
            maps = self._maps.to(device)(torch.tensor(np.asarray(view.image), device=device)[None])
        return features_at(maps, torch.tensor(points / view.image.size).float().to(device)).cpu()

    def _trained(
        self,
        heads: nn.ModuleList,
        pixels: PixelObjective,
        schedule: Schedule,
        name: str,
        budget: Budget,
    ) -> SegmenterCandidate:
        run, learner = self.run, Learner(nn.Identity(), heads)
        losses = run.train_network(learner, pixels, schedule, name, budget)
        head = prefixed("pixels.", tensors_of(self._scaling.folded_into(heads[0])))
        tensors = {**self._network.tensors, **head}
        network = replace(self._network, architecture=self._architecture, tensors=tensors)
        if network.own_module is not None:
            network = replace(network, graph=to_onnx(network.build_module(), network.preprocessing))
        history = {
            "method": "pixels",
            "plan": self._plan.model_dump(mode="json"),
            "losses": loss_curve(losses),
            "augmentation": self._views.augmentation.model_dump(mode="json"),
        }
        precision = run.config.run.prediction_precision
        model = Model.of(
            run.splits.task, run.classes, network, self._postprocess, history, None, precision
        )
        return SegmenterCandidate(self, model, heads)
