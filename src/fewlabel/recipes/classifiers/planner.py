"""The classifier's recipe: which backbone, size and method, from the training data alone."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fewlabel.backbones.request import Request, is_cached
from fewlabel.progress import log
from fewlabel.recipes.classifiers.pupils import Pupil
from fewlabel.recipes.classifiers.schedules import tuning_schedule
from fewlabel.recipes.costs import (
    CONVNEXT,
    DINO,
    KNOWN,
    MOBILENET,
    PAIR,
    RESNET,
    Cost,
    fit_seconds,
    known_cost,
    machine_speed,
    typical_side,
    typical_speed,
)
from fewlabel.recipes.intake import Intake
from fewlabel.recipes.options import Options
from fewlabel.recipes.plan import NOISY, Plan, Stage
from fewlabel.runtime.network import Network

_LADDER = ((PAIR, 224), (PAIR, 154), (CONVNEXT, 128), (MOBILENET, 160), (MOBILENET, 96))

_EMBEDDING_SECONDS = 170  # of the reference machine, for the training images of a default run
_STAGE_SECONDS = 150  # the same, for a later stage or a default fine-tune
_POOL_SECONDS = 175  # the same, for embedding every image of a run that has a pool
_FEWEST_IN_POOL, _MOST_IN_POOL = 1000, 200_000
_FEATURE_BYTES = 1 << 30
_LARGE = 448
_TORCH_IMPORT_SECONDS = 5


@dataclass(frozen=True)
class Planner:
    intake: Intake
    options: Options
    own: Network | None  # the backbone that the user chose
    device: str
    seconds: float  # left of the budget

    def plan(self) -> Plan:
        options = self.options
        wants_finetune = options.finetune_settings or not options.pretrained
        # Random weights give no features to teach from.
        from_nothing = options.method == "self-train" and not options.pretrained
        if (
            options.method == "finetune"
            or (options.method == "auto" and wants_finetune)
            or from_nothing
        ):
            share = 0.4 if self.intake.unlabeled else 1
            stages = [self._finetune(share * self.seconds, "Every layer trains.")]
        elif options.method == "auto":
            stages = self._escalation(self._probe())
        else:
            stages = [self._probe()]
        return Plan(
            stages=tuple(stages),
            images=self._most_images(stages[0].backbone),
            device=self.device,
            speed=self._speed,
            pool=self._pool(stages[0]) if self.intake.unlabeled else None,
        )

    def _pool(self, first: Stage) -> Stage:
        """As many unlabeled images as the time allows, by default or by the budget."""
        intake, options = self.intake, self.options
        embed, width = self._cost(first.backbone, first.size).embed, self._width(first.backbone)
        on_pixels = options.method == "self-train" or first.method == "finetune"
        left = self.seconds - first.seconds
        if options.budget and on_pixels:
            room = 0.35 * left * self._speed / embed
        elif options.budget:  # some may be cached, so it is the deadline that ends their embedding
            room = self.seconds * max(self._speed, self._typical_speed) / embed
        else:
            seconds = _POOL_SECONDS / (1 + on_pixels) * self._typical_speed
            others = len(intake.train) + (len(intake.test) or len(intake.val))
            room = max(_FEWEST_IN_POOL, seconds / embed - others)
        most = min(_FEATURE_BYTES / 2 / (4 * (width + 4 * len(intake.classes))), _MOST_IN_POOL)
        images = int(min(len(intake.unlabeled), max(20, room), most))
        embedding = images * embed / self._speed
        if on_pixels:
            rounds = options.rounds or (2 if options.method == "self-train" else 1)
            if first.schedule:
                stage = first.self_trained(rounds)
            else:
                pupil = Pupil(options, intake.train.samples, intake.window)
                count, pace = images + len(intake.train), (self.device, self._speed)
                stage = pupil.stage("self-train", NOISY, count, *pace, left - embedding, rounds)
            settings = stage.settings | {"images": images}
            return stage.model_copy(
                update={"seconds": stage.seconds + embedding, "settings": settings}
            )
        classic = options.method == "pseudo-label"
        fitting = 1 + 4e-7 * width * min(images + len(intake.train), 8000)
        return Stage(
            method="pseudo-label" if classic else "spread",
            backbone=first.backbone,
            size=first.size,
            why="The confident images join the labels."
            if classic
            else "Labels spread between images that look alike.",
            seconds=max(0, min(embedding + fitting, left)),
            settings={"images": images, "rounds": options.rounds or 2 - classic, "fit": fitting},
        )

    def _probe(self) -> Stage:
        size, count = self.options.size, len(self.intake.train)
        if self.own:
            name, size = self.own.architecture.name, self.own.preprocessing.width
            return self._probe_stage(name, size, "The backbone stays frozen.")
        # Images of about 100 to 200 px gain little from enlarging. Smaller ones gain much.
        native = max(154, 14 * round(self._side / 14)) if 96 <= self._side < 224 else 224
        ladder = list(_LADDER)
        why = "Two backbones make fewer errors than one."
        if self.options.method in ("probe", "self-train"):
            ladder[:2], why = [(DINO, native), (DINO, 154)], "The backbone stays frozen."
        for backbone, rung_size in ladder:
            stage = self._probe_stage(backbone, size or rung_size, why)
            usual = count * self._cost(backbone, rung_size).embed / self._typical_speed
            if self.options.budget:
                if stage.seconds <= 0.85 * self.seconds:
                    break
            elif usual <= _EMBEDDING_SECONDS or backbone == CONVNEXT:
                break
            why = "A lighter backbone suits " + (
                "the budget." if self.options.budget else "so many images."
            )
        return stage

    def _escalation(self, probe: Stage) -> list[Stage]:
        stages = [probe]
        chooses_size = self.options.size is None and not self.own
        if len(self.intake.train) < 20:  # too few to see whether anything helps
            return stages
        if chooses_size and self._side >= 1.5 * _LARGE:
            closer = self._probe_stage(DINO, _LARGE, "The images may hold finer detail.")
            usual = len(self.intake.train) * self._cost(DINO, _LARGE).embed / self._typical_speed
            affordable = probe.seconds + closer.seconds <= 0.85 * self.seconds
            stages += [closer] * (
                affordable and bool(self.options.budget or usual <= _STAGE_SECONDS)
            )
        counts = np.bincount(self.intake.train.ids(self.intake.classes))
        if len(self.intake.train) >= 200 and np.median(counts) >= 40:
            left = self.seconds - sum(stage.seconds for stage in stages)
            tuned = self._finetune(left, "Frozen features may not suit these images.")
            assert tuned.schedule
            views = tuned.schedule.steps * tuned.schedule.batch_size
            # Fewer passes do not catch up with a probe.
            if views >= 3 * len(self.intake.train) and tuned.seconds <= left:
                stages.append(tuned)
        return stages

    def _probe_stage(self, backbone: str, size: int, why: str) -> Stage:
        seconds = self._probe_seconds(backbone, size)
        return Stage(method="probe", backbone=backbone, size=size, why=why, seconds=seconds)

    def _probe_seconds(self, backbone: str, size: int) -> float:
        intake, cost = self.intake, self._cost(backbone, size)
        count = self._most_images(backbone)
        scored = len(intake.test) or len(intake.val)
        fitting = fit_seconds(count, self._width(backbone), len(intake.classes))
        seconds = (count + scored) * cost.embed / self._speed + fitting * (1 if scored else 4)
        if not self.own and is_cached(Request(backbone, size)):
            return seconds + 1 + cost.parameters * 3e-8
        return seconds + cost.compile + _TORCH_IMPORT_SECONDS * (not self.own)

    def _finetune(self, seconds: float, why: str) -> Stage:
        options, intake = self.options, self.intake
        if self.own:
            backbone, size = self.own.architecture.name, self.own.preprocessing.width
        else:
            backbone = CONVNEXT if options.pretrained and self.device != "cpu" else RESNET
            largest = 224 if self.device != "cpu" or self._side >= 320 else 128
            size = options.size or int(np.clip(32 * round(self._side / 20), 64, largest))
        cost, count = self._cost(backbone, size), len(intake.train)
        batch_size = options.batch_size or (32 if count >= 200 else 16)
        batch_size = max(2, min(batch_size, count))
        if options.epochs:
            views = options.epochs * count
        else:
            affordable = _STAGE_SECONDS * self._typical_speed / cost.train
            views = float(
                np.clip(affordable, 2 * count, (20 if options.pretrained else 60) * count)
            )
        scoring = (len(intake.test) or len(intake.val) or count / 5) * cost.embed / self._speed
        around = cost.compile + (
            self._probe_seconds(backbone, size) if options.pretrained else scoring
        )
        room = max(0.9 * seconds - around, seconds / 4) * self._speed / cost.train
        if options.epochs and room < views:
            log.warning(
                f"The budget has room for {room / count:.1f} of the {options.epochs:g} epochs."
            )
        views = min(views, room)

        schedule = tuning_schedule(options, views, batch_size, self.own, options.pretrained)
        seconds = around + views * cost.train / self._speed
        return Stage(
            method="finetune",
            backbone=backbone,
            size=size,
            why=why,
            seconds=seconds,
            schedule=schedule,
        )

    def _most_images(self, backbone: str) -> int:
        values = self._width(backbone) + len(self.intake.classes)  # features and scores
        return min(len(self.intake.train), _FEATURE_BYTES // (4 * values))

    def _cost(self, backbone: str, size: int) -> Cost:
        if self.own:
            return Cost.of(self.own)
        return known_cost(backbone, size)

    def _width(self, backbone: str) -> int:
        return self.own.width if self.own else KNOWN[backbone][2]

    @cached_property
    def _side(self) -> float:
        return typical_side(self.intake.train.samples)

    @cached_property
    def _speed(self) -> float:
        return machine_speed(self.device, self.options.precision)

    @property
    def _typical_speed(self) -> float:
        return typical_speed(self.device, self._speed)
