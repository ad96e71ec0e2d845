"""What the default detector takes over from the model that it starts from."""

import math

import torch

from fewlabel.backbones.trunk import load_tensors, tensors_of
from fewlabel.runtime.model import Model
from fewlabel.runtime.network import under
from fewlabel.tasks.detect.architecture import DenseDetector
from fewlabel.tasks.detect.methods.dense.head import DenseHead
from fewlabel.tasks.detect.methods.dense.input_geometry import InputGeometry, choose_geometry
from fewlabel.tasks.detect.postprocess import BoxPostprocess
from fewlabel.tasks.detect.run import DetectorRun

_ENOUGH = 0.85  # of the size that the boxes ask for
_ENOUGH_PIXELS = 19  # or this, for the side of a small object


def dense_geometry(run: DetectorRun) -> InputGeometry:
    """Choose the input. An extended model keeps its size, unless the objects are too small."""
    samples, start = run.labeled + run.holdout, run.start
    geometry = choose_geometry(samples, run.config.backbone.size, light=bool(run.teacher))
    if not start or run.config.backbone.size or geometry.tiling or BoxPostprocess.of(start).tiling:
        return geometry
    old = start.manifest.preprocessing
    ratio = math.sqrt(old.width * old.height / math.prod(geometry.size))
    if ratio < _ENOUGH and ratio * geometry.small_side < _ENOUGH_PIXELS:
        return geometry
    return choose_geometry(samples, round(ratio * max(geometry.size)))


def initial_head(
    architecture: DenseDetector, start: Model | None, seed: int
) -> tuple[DenseHead, bool]:
    """Return `start`'s head with room for new classes, or a blank one, and whether it is blank."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        head = DenseHead(architecture.channels, architecture.classes, architecture.width)
    old = start.network.architecture if start else None
    if not (start and isinstance(old, DenseDetector) and old.channels == architecture.channels):
        return head, True
    tensors, blank = under("dense.", start.network.tensors), tensors_of(head)
    for name in filter(lambda name: name.startswith("output"), blank):
        # The classes' rows come first, and the old classes' first among them.
        blank[name][: old.classes] = tensors[name][: old.classes]
        blank[name][architecture.classes :] = tensors[name][old.classes :]
        tensors[name] = blank[name]
    load_tensors(head, tensors)
    return head, False
