"""What is in a dataset, or in a model."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np

from fewlabel.api.models import Predictor, as_path, as_predictor
from fewlabel.boxes.sizes import box_sides
from fewlabel.data.dataset import SPLITS, Role
from fewlabel.data.images import Size, Window
from fewlabel.data.read import Data, as_sources, read_dataset
from fewlabel.data.statistics import Triple, channel_statistics
from fewlabel.data.survey import Survey, Unreadable, fit_window, survey
from fewlabel.runtime.manifest import Manifest
from fewlabel.store.folder import is_model

if TYPE_CHECKING:
    from fewlabel.backbones.layers import Layer


@dataclass(frozen=True)
class BoxSummary:
    most: int  # in one image
    sides: tuple[float, ...]  # the least, median and greatest root of a box's area, in pixels
    clipped: int
    dropped: int


@dataclass(frozen=True)
class DataSummary:
    roles: list[Role]
    classes: dict[str, dict[str, int]]  # the images, or boxes, of each class in each split
    unlabeled: int
    sizes: dict[str, Size]  # the smallest, median and largest image
    mean: Triple | None  # on the 0..1 scale, of the training images if there are any
    std: Triple | None
    window: Window | None  # of images with more than 8 bits
    unreadable: list[Unreadable]
    boxes: BoxSummary | None


@dataclass(frozen=True)
class ModelSummary:
    manifest: Manifest
    layers: "list[Layer]"
    parameters: int
    multiply_adds: int  # for one image


def inspect(
    subject: Predictor | Data | Sequence[Data],
    *,
    group: str | None = None,
    missing_labels: Literal["unlabeled", "background"] = "unlabeled",
) -> DataSummary | ModelSummary:
    if isinstance(subject, Predictor) or (
        isinstance(subject, str | os.PathLike) and is_model(as_path(subject))
    ):
        return _inspect_model(as_predictor(subject))
    surveyed = survey(read_dataset(as_sources(subject), group=group, missing_labels=missing_labels))
    dataset = surveyed.dataset
    counts = {
        split: Counter(label for s in dataset.split(split) for label in s.labels)
        for split in SPLITS[:3]
    }
    names = dict.fromkeys([*dataset.classes, *sorted(counts["test"])])
    classes = {name: {split: c[name] for split, c in counts.items() if c} for name in names}
    sizes = [(sample.surveyed.width, sample.surveyed.height) for sample in dataset.samples()]
    sizes.sort(key=lambda size: size[0] * size[1])
    ranks = {"smallest": 0, "median": len(sizes) // 2, "largest": -1} if sizes else {}
    measured = dataset.train or list(dataset.samples())
    window = fit_window(measured)
    mean, std = channel_statistics(measured, window) if measured else (None, None)
    return DataSummary(
        dataset.roles,
        classes,  # type: ignore[arg-type]
        len(dataset.unlabeled),
        {name: sizes[rank] for name, rank in ranks.items()},
        mean,
        std,
        window,
        surveyed.unreadable,
        _box_summary(surveyed),
    )


def _box_summary(surveyed: Survey) -> BoxSummary | None:
    found = [sample.annotation.boxes for sample in surveyed.dataset.samples() if sample.annotation]
    if not found:
        return None
    sides = tuple(np.quantile(box_sides(np.concatenate(found)), [0, 0.5, 1]).tolist())
    return BoxSummary(max(map(len, found)), sides, surveyed.clipped_boxes, surveyed.dropped_boxes)


def _inspect_model(predictor: Predictor) -> ModelSummary:
    from fewlabel.backbones.layers import Layer
    from fewlabel.store.modules import layers_of

    model = predictor.model
    layers = layers_of(model.network)
    for index, (weight, bias) in enumerate(model.head.layers if model.head else ()):
        layers.append(
            Layer(f"head.{2 * index}", "Linear", bias.shape, weight.size + bias.size, weight.size)
        )
    parameters = sum(layer.parameters for layer in layers)
    return ModelSummary(model.manifest, layers, parameters, sum(x.multiply_adds for x in layers))
