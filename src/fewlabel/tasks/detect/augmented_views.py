"""Random views of images with boxes: zoomed, shifted, mirrored, and four in a mosaic."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from PIL import Image

from fewlabel.data.dataset import Sample
from fewlabel.data.images.bit_depth import Window
from fewlabel.data.images.decode import Size
from fewlabel.data.images.preprocess import Preprocessing
from fewlabel.tasks.detect.pseudo_labels.pseudo_boxes import uncertainties_of
from fewlabel.training.augment import Augmentation
from fewlabel.training.images import MEMORY, training_image

# The columns of a target, after its x1, y1, x2, y2.
CLASS, STATE, UNCERTAINTY = 4, 5, 6
PADDING, OBJECT, IGNORED = 0, 1, 2

_GREY = (128, 128, 128)


@dataclass(frozen=True)
class BoxAugmentation:
    zoom: float = 1.3  # the most, in or out
    mosaic: float = 0.25  # the share of views
    least_visible: float = 0.4  # of a box's area; less is neither an object nor background
    augmentation: Augmentation = Augmentation()  # noqa: RUF009 (frozen)

    def stronger(self) -> "BoxAugmentation":
        """For a student, which gains on its teacher where its task is the harder."""
        return replace(self, zoom=1.4, mosaic=0.3)


class AugmentedViews:
    """`scale` is that of tiles. Without one, each image is scaled to fit `size`.

    A view has that size too, or the smaller one of `crop`.
    """

    def __init__(
        self,
        samples: Sequence[Sample],
        classes: Sequence[str],
        size: Size,
        policy: BoxAugmentation,
        *,
        scale: float | None = None,
        stretch: bool = False,
        crop: Size | None = None,
        window: Window | None = None,
        colour_profiles: bool = True,
    ) -> None:
        self.size, self._samples, self._policy = crop or size, samples, policy
        self._tiled, self._window = scale is not None, window
        self._colour_profiles = colour_profiles
        sizes = np.array([(s.surveyed.width, s.surveyed.height) for s in samples])
        fits = size / sizes if stretch else (size / sizes).min(1, keepdims=True)
        self._sizes = np.maximum(1, sizes * (scale or fits))  # at a zoom of 1
        # Kept with room to zoom in, where the file has the pixels.
        self._kept_sizes = np.maximum(1, np.minimum(sizes, self._sizes * policy.zoom)).astype(int)
        room = max(2, MEMORY // (4 * int(self._kept_sizes.prod(1).max())))
        self._image = lru_cache(maxsize=room)(self._load)
        index = {name: position for position, name in enumerate(classes)}
        self._targets = [_targets(s, index, size) for s, size in zip(samples, sizes, strict=True)]

    def __len__(self) -> int:
        return len(self._samples)

    def view(self, index: int, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """(H, W, 3) uint8, and the (M, 7) targets in its pixels."""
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
        rule = Preprocessing(
            width=width,
            height=height,
            interpolation="bilinear",
            window=self._window,
            colour_profiles=self._colour_profiles,
        )
        return Image.fromarray(training_image(self._samples[index], rule))


def _targets(sample: Sample, index: dict[str, int], size: np.ndarray) -> np.ndarray:
    """With the corners as fractions of the image."""
    annotation = sample.annotation
    assert annotation is not None
    class_ids = [index[label] for label in annotation.labels]
    states = np.where(annotation.ignored, IGNORED, OBJECT)
    columns = [annotation.boxes / np.tile(size, 2), class_ids, states, uncertainties_of(annotation)]
    return np.column_stack(columns).astype(np.float32)
