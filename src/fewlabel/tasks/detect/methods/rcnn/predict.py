"""R-CNN's prediction: each proposal is warped, scored for each class, and moved."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from PIL import Image

from fewlabel.boxes.suppression import RawBoxes
from fewlabel.data.images.decode import Size, Source, UnreadableImage, attempt
from fewlabel.data.images.preprocess import PreparedImage, Preprocessing, decode_for
from fewlabel.parallel import thread_map
from fewlabel.runtime.engine import Engine, Outputs
from fewlabel.runtime.head import softmax
from fewlabel.runtime.model import Model
from fewlabel.tasks.detect.methods.rcnn.selective_search import search, shrunk
from fewlabel.tasks.detect.postprocess import BoxPostprocess, RegionProposals

SMALLEST_OBJECT = 8  # px, at the size of the search
_LARGEST_PICTURE = 2048  # px
_MOST_GROWTH = math.log(8)
_MOST_CANDIDATES = 4000  # pairs of a region and a class, in one image


@dataclass(frozen=True)
class RegionWarper:
    """From an image to the network's inputs. Boxes are corners, as fractions of the image."""

    preprocessing: Preprocessing
    regions: RegionProposals

    @property
    def picture_side(self) -> int:
        """Return the side of an image at which the smallest object fills a warp."""
        zoom = math.ceil(self.preprocessing.width / SMALLEST_OBJECT)
        return min(self.regions.side * zoom, _LARGEST_PICTURE)

    def picture(self, source: Source) -> tuple[Image.Image, Size]:
        """Decode the image that regions are cut from, and return it with its full size."""
        side = self.picture_side
        decoded = decode_for(source, self.preprocessing, (side, side))
        return shrunk(decoded.image, side), decoded.size

    def warp(self, picture: Image.Image, box: np.ndarray) -> Image.Image:
        """Resize the box and its context to the network's size; black beyond the image."""
        x1, y1, x2, y2 = box.tolist()
        dx, dy = self.regions.context * (x2 - x1), self.regions.context * (y2 - y1)
        width, height = picture.size
        left, top = round((x1 - dx) * width), round((y1 - dy) * height)
        right, bottom = round((x2 + dx) * width), round((y2 + dy) * height)
        piece = picture.crop((left, top, max(right, left + 1), max(bottom, top + 1)))
        size = (self.preprocessing.width, self.preprocessing.height)
        return piece.resize(size, Image.Resampling.BILINEAR, reducing_gap=2)

    def features(self, engine: Engine, picture: Image.Image, boxes: np.ndarray) -> np.ndarray:
        """Embed (N, 4) boxes as (N, D)."""

        def load(box: np.ndarray) -> PreparedImage:
            return PreparedImage(np.asarray(self.warp(picture, box)), picture.size)

        results = engine.run(boxes, load)
        return np.stack([found.arrays[0] for _, found in results if isinstance(found, Outputs)])


def deltas_between(regions: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Encode (N, 4) targets: the centre's shift in units of the sides, and the log growth."""
    centre, sides = _centre_and_sides(regions)
    new_centre, new_sides = _centre_and_sides(targets)
    return np.hstack([(new_centre - centre) / sides, np.log(new_sides / sides)])


def moved(regions: np.ndarray, deltas: np.ndarray) -> np.ndarray:
    """Apply deltas to regions: the inverse of `deltas_between`."""
    centre, sides = _centre_and_sides(regions)
    centre = centre + deltas[:, :2] * sides
    half = sides * np.exp(np.minimum(deltas[:, 2:], _MOST_GROWTH)) / 2
    return np.hstack([centre - half, centre + half])


def _centre_and_sides(boxes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return (boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2]


def candidates(
    boxes: np.ndarray, outputs: np.ndarray, scorer: str, threshold: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return a box (M, 4) and scores (M, C) for each likely pair of a region and a class.

    `outputs` (N, 5 * C) are the head's: each class's logit against the background, then each
    class's four deltas.
    """
    count = outputs.shape[1] // 5
    logits, deltas = outputs[:, :count], outputs[:, count:].reshape(-1, count, 4)
    if scorer == "softmax":
        confidences = softmax(np.pad(logits, ((0, 0), (0, 1))))[:, :-1]
    else:
        confidences = (1 + np.tanh(logits / 2)) / 2  # a sigmoid that cannot overflow
    likely = np.flatnonzero(confidences > threshold)
    best = likely[np.argsort(-confidences.flat[likely], kind="stable")[:_MOST_CANDIDATES]]
    rows, classes = np.divmod(best, count)
    scores = np.zeros((len(best), count), np.float32)
    scores[np.arange(len(best)), classes] = confidences[rows, classes]
    return moved(boxes[rows], deltas[rows, classes]).clip(0, 1), scores


def propose_by_regions(
    model: Model, engine: Engine, sources: Iterable[Source], threshold: float
) -> Iterator[tuple[Source, RawBoxes | UnreadableImage]]:
    """Yield each source's raw boxes, from the regions that a selective search proposes."""
    regions = BoxPostprocess.of(model).regions
    assert regions and model.head
    warper = RegionWarper(model.manifest.preprocessing, regions)

    def searched(source: Source) -> tuple[Image.Image, Size, np.ndarray]:
        picture, size = warper.picture(source)
        return picture, size, search(picture, regions.side)[: regions.proposals]

    for source, found in thread_map(lambda s: (s, attempt(searched, s)), sources):
        if isinstance(found, UnreadableImage):
            yield source, found
            continue
        picture, size, boxes = found
        outputs = model.head.logits(warper.features(engine, picture, boxes))
        boxes, scores = candidates(boxes, outputs, regions.scorer, threshold)
        yield source, RawBoxes(size, boxes * np.tile(size, 2), scores)
