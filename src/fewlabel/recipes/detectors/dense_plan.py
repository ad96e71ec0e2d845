"""How many views the default detector sees, and for how many steps."""

import math

import numpy as np

from fewlabel.detect.geometry import Geometry, tiles_in
from fewlabel.recipes.detectors.job import Job
from fewlabel.recipes.plan import Stage
from fewlabel.runtime.manifest import DenseDetector
from fewlabel.training.schedule import Schedule

_MAP_BYTES = 2 << 30
_PASSES = 16  # over the views
_MOST_TAUGHT_VIEWS = 800
_STUDENT_SHARE = 0.75  # of the steps, since it starts from its teacher
_RATES = {"muon": 0.01, "adamw": 0.015, "sgd": 0.02}
# Seconds on the reference machine.
_VIEW_SECONDS, _CELL_SECONDS, _COMPILE_SECONDS = 1 / 90e9, 4.5e-6, 8


def plan_dense(job: Job, geometry: Geometry, architecture: DenseDetector) -> Stage:
    """A student's views are those of the taught images: it has the labeled ones' already."""
    options, view_share = job.options, math.prod(geometry.view) / math.prod(geometry.size)
    batch_size, per_image = max(2, options.batch_size or 8), min(_tiles(job, geometry), 4)
    scenes = (len(job.train) + len(job.spare)) * per_image
    most = _MAP_BYTES / (2 * architecture.map_values * view_share)
    fewer = min(400 + 3 * scenes, most)
    # Where there are images enough, a new view teaches more than an old one seen again.
    views = min(fewer + 4 * max(0, scenes - 50), most)
    shown = options.epochs * views if options.epochs else _PASSES * fewer
    if job.taught:
        views = min(200 + 2 * len(job.taught) * per_image, _MOST_TAUGHT_VIEWS, most / 2)
        shown *= 1 if options.epochs or options.extend else _STUDENT_SHARE
    view_seconds = _image_seconds(job, architecture) * view_share
    shown_seconds = _CELL_SECONDS * math.prod(geometry.view) / geometry.stride**2 / job.speed
    work = views * view_seconds + shown * shown_seconds
    closing = closing_seconds(job, geometry, architecture)
    share = float(np.clip((job.seconds_left - closing) / work, 0.02, 1))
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
        f"tiles, at {geometry.tiling.scale:.2f} of full size" if geometry.tiling else "the input"
    )
    return Stage(
        method="dense",
        backbone=architecture.name,
        size=max(geometry.size),
        why=f"Small objects are {geometry.small_side:.0f} px in {where}; "
        f"the stride is {geometry.stride}.",
        seconds=work * share + closing,
        schedule=schedule,
        settings={
            "views": max(16, round(views * share)),
            "view_share": views * view_seconds / work,
        },
    )


def closing_seconds(job: Job, geometry: Geometry, architecture: DenseDetector) -> float:
    """For compiling, choosing the threshold and scoring."""
    compiling = _COMPILE_SECONDS if job.tested or not job.spare else 1
    return compiling + job.scored * _tiles(job, geometry) * _image_seconds(job, architecture)


def _image_seconds(job: Job, architecture: DenseDetector) -> float:
    return _VIEW_SECONDS * architecture.multiply_adds / job.speed


def _tiles(job: Job, geometry: Geometry) -> float:
    """In a typical image."""
    return float(
        np.median([tiles_in(s, geometry.tiling, geometry.size[0]) for s in job.train + job.spare])
    )
