"""Random views of images with boxes: zoomed, shifted, mirrored, and four in a mosaic."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from PIL import Image

from fewlabel.boxes.sizes import box_lengths
from fewlabel.data.dataset import Sample
from fewlabel.data.images.decode import Size
from fewlabel.data.images.preprocess import Preprocessing
from fewlabel.tasks.detect.postprocess import LONGEST_IN_TILES, Tiling
from fewlabel.tasks.detect.pseudo_labels.pseudo_boxes import uncertainties_of
from fewlabel.tasks.detect.targets import boxes_of
from fewlabel.training.augment import Augmentation
from fewlabel.training.images import MEMORY, training_image

# The columns of a target, after its x1, y1, x2, y2.
CLASS, STATE, UNCERTAINTY = 4, 5, 6
PADDING, OBJECT, IGNORED = 0, 1, 2

_GREY = (128, 128, 128)
_WHOLE_SHARE = 0.25  # of the views, where tiles leave large objects to the whole image


@dataclass(frozen=True)
class BoxAugmentation:
    """How strongly the views of an image differ."""

    zoom: float = 1.3  # the most, in or out
    mosaic: float = 0.25  # the share of views
    least_visible: float = 0.4  # of a box's area; less is neither an object nor background
    augmentation: Augmentation = Augmentation()  # noqa: RUF009 (frozen)

    def stronger(self) -> "BoxAugmentation":
        """Return the policy of a student, which gains on its teacher by a harder task."""
        return replace(self, zoom=1.4, mosaic=0.3)


class AugmentedViews:
    """Random views of a model's input size, or of the smaller size of `crop`.

    Each image is first scaled as the model will see it: to fit its input, or for `tiling`.
    """

    def __init__(
        self,
        samples: Sequence[Sample],
        classes: Sequence[str],
        rule: Preprocessing,
        policy: BoxAugmentation,
        tiling: Tiling | None = None,
        crop: Size | None = None,
    ) -> None:
        self._whole: AugmentedViews | None = None  # for the objects that no tile holds
        if tiling:
            limit = LONGEST_IN_TILES / tiling.scale
            if tiling.whole_from:
                large = [_with_boxes(sample, limit, longer=True) for sample in samples]
                self._whole = AugmentedViews(large, classes, rule, policy, crop=crop)
            samples = [_with_boxes(sample, limit, longer=False) for sample in samples]
        size = rule.width, rule.height
        self.size, self._samples, self._policy = crop or size, samples, policy
        self._tiled, self._rule = tiling is not None, rule
        sizes = np.array([(s.surveyed.width, s.surveyed.height) for s in samples])
        fits = size / sizes if rule.fit == "stretch" else (size / sizes).min(1, keepdims=True)
        self._sizes = np.maximum(1, sizes * (tiling.scale if tiling else fits))  # at a zoom of 1
        # Kept with room to zoom in, where the file has the pixels.
        self._kept_sizes = np.maximum(1, np.minimum(sizes, self._sizes * policy.zoom)).astype(int)
        room = max(2, MEMORY // (4 * int(self._kept_sizes.prod(1).max())))
        self._image = lru_cache(maxsize=room)(self._load)
        index = {name: position for position, name in enumerate(classes)}
        self._targets = [_targets(s, index, size) for s, size in zip(samples, sizes, strict=True)]

    def __len__(self) -> int:
        return len(self._samples)

    def view(self, index: int, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Return a random view as (H, W, 3) uint8, and the (M, 7) targets in its pixels."""
        if self._whole and random.random() < _WHOLE_SHARE:
            return self._whole.view(index, random)
        width, height = self.size
        panes, indices = [(0, 0, width, height)], [index]
        if not self._tiled and random.random() < self._policy.mosaic:
            x, y = (random.uniform(0.25, 0.75, 2) * self.size).astype(int).tolist()
            panes = [(0, 0, x, y), (x, 0, width, y), (0, y, x, height), (x, y, width, height)]
            indices = random.permutation([index, *random.integers(len(self), size=3)]).tolist()
        canvas = Image.new("RGB", self.size, _GREY)
        pairs = zip(indices, panes, strict=True)
        targets = np.concatenate([self._paste(canvas, i, pane, random) for i, pane in pairs])
        return np.asarray(self._policy.augmentation.recolour(canvas, random)), targets

    def _paste(
        self, canvas: Image.Image, index: int, pane: tuple[int, ...], random: np.random.Generator
    ) -> np.ndarray:
        image, targets = self._image(index), self._targets[index].copy()
        reach = math.log(self._policy.zoom)
        zoom = np.exp(random.uniform(-reach, reach) + random.uniform(-reach, reach, 2) / 4)
        size = np.maximum(1, self._sizes[index] * zoom).astype(int)
        corner, room = np.array(pane[:2]), np.subtract(pane[2:], pane[:2])
        shown = np.minimum(size, room)
        start = random.random(2) * (size - shown)
        if len(targets) and random.random() < 0.7:  # or a sparse image would show mostly ground
            chosen = targets[random.integers(len(targets)), :4].reshape(2, 2) * size
            start = start.clip(*np.sort([chosen[1] - shown, chosen[0]], axis=0))
            start = start.clip(0, size - shown)
        place = corner + (random.random(2) * (room - shown)).astype(int)
        region = (np.array([start, start + shown]) / size).clip(0, 1) * image.size
        piece = image.resize(shown.tolist(), Image.Resampling.BILINEAR, region.ravel().tolist())

        corners = targets[:, :4].reshape(-1, 2, 2) * size - start
        if self._policy.augmentation.flips and random.random() < 0.5:
            piece = piece.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
            corners[:, :, 0] = shown[0] - corners[:, ::-1, 0]
        canvas.paste(piece, tuple(place.tolist()))
        clipped = corners.clip(0, shown)
        whole, left = (np.diff(c, axis=1)[:, 0] for c in (corners, clipped))
        targets[:, :4] = (clipped + place).reshape(-1, 4)
        targets[left.prod(1) < self._policy.least_visible * whole.prod(1), STATE] = IGNORED
        return targets[left.min(1) >= 1]

    def _load(self, index: int) -> Image.Image:
        width, height = self._kept_sizes[index].tolist()
        resize = {"width": width, "height": height, "fit": "stretch", "interpolation": "bilinear"}
        rule = self._rule.model_copy(update=resize)
        return Image.fromarray(training_image(self._samples[index], rule))


def _targets(sample: Sample, index: dict[str, int], size: np.ndarray) -> np.ndarray:
    """Return an image's (M, 7) targets, with the corners as fractions of the image."""
    annotation = boxes_of(sample)
    class_ids = [index[label] for label in annotation.labels]
    states = np.where(annotation.ignored, IGNORED, OBJECT)
    columns = [annotation.boxes / np.tile(size, 2), class_ids, states, uncertainties_of(annotation)]
    return np.column_stack(columns).astype(np.float32)


def _with_boxes(sample: Sample, limit: float, longer: bool) -> Sample:
    annotation = boxes_of(sample)
    return replace(sample, target=annotation[(box_lengths(annotation.boxes) > limit) == longer])
