"""Detecting in overlapping tiles, where objects would shrink away in the whole image."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np
from PIL import Image

from fewlabel.boxes.sizes import box_lengths
from fewlabel.boxes.suppression import RawBoxes, above_threshold
from fewlabel.data.images.decode import Decoded, Size, Source, UnreadableImage, attempt
from fewlabel.data.images.preprocess import (
    PreparedImage,
    Preprocessing,
    boxes_to_source,
    decode_for,
    fit_image,
)
from fewlabel.parallel import thread_map
from fewlabel.runtime.engine import Engine, Outputs
from fewlabel.runtime.model import Model
from fewlabel.tasks.detect.postprocess import BoxPostprocess, Tiling

_SLACK = 4  # px by which cores overlap, since two tiles place one object's centre differently


class TileSpan(NamedTuple):
    """A tile along one axis. It answers for the objects whose centres lie in its core."""

    start: int
    core_start: float
    core_end: float


def tile_spans(length: int, tile: int, overlap: int) -> list[TileSpan]:
    """Spread overlapping tiles evenly along one axis."""
    count = max(1, math.ceil((length - overlap) / (tile - overlap)))
    starts = np.linspace(0, max(0, length - tile), count).round().astype(int)
    seams = [-math.inf, *((starts[1:] + starts[:-1] + tile) / 2), math.inf]
    return [
        TileSpan(int(s), seams[i] - _SLACK, seams[i + 1] + _SLACK) for i, s in enumerate(starts)
    ]


def propose_in_tiles(
    model: Model, engine: Engine, sources: Iterable[Source], threshold: float
) -> Iterator[tuple[Source, RawBoxes | UnreadableImage]]:
    """Yield each source's raw boxes. The overlap lets one tile see each object whole."""
    rule, tiling = model.manifest.preprocessing, BoxPostprocess.of(model).tiling
    assert tiling

    def scaled(source: Source) -> Decoded:
        decoded = decode_for(source, rule)
        width, height = (max(1, round(side * tiling.scale)) for side in decoded.size)
        image = decoded.image.resize((width, height), Image.Resampling.BILINEAR)
        return replace(decoded, image=image)

    for source, decoded in thread_map(lambda s: (s, attempt(scaled, s)), sources, threads=1):
        if isinstance(decoded, UnreadableImage):
            yield source, decoded
            continue
        parts = list(_in_tiles(decoded, engine, (rule.width, rule.height), tiling, threshold))
        if tiling.whole_from:
            parts.append(_in_whole(decoded, engine, rule, tiling.whole_from, threshold))
        yield source, RawBoxes(decoded.size, *map(np.concatenate, zip(*parts, strict=True)))


def _in_tiles(
    decoded: Decoded, engine: Engine, tile: Size, tiling: Tiling, threshold: float
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield each tile's own boxes, in pixels of the full image, and their scores."""
    image = decoded.image
    axes = (tile_spans(n, side, tiling.overlap) for n, side in zip(image.size, tile, strict=True))
    for (x, y), outputs in engine.run(product(*axes), partial(_cut, image, tile)):
        assert isinstance(outputs, Outputs)
        boxes, scores = above_threshold(*outputs.arrays, threshold=threshold)
        corners = boxes.reshape(-1, 2, 2) * tile + (x.start, y.start)
        centres, low, high = corners.mean(1), (x.core_start, y.core_start), (x.core_end, y.core_end)
        own = ((centres >= low) & (centres < high)).all(1)
        if tiling.whole_from:  # a piece of a large object can look like all of it from afar
            own &= box_lengths(corners.reshape(-1, 4)) <= 1.5 * tiling.overlap
        yield (corners[own] * decoded.size / image.size).reshape(-1, 4), scores[own]


def _in_whole(
    decoded: Decoded, engine: Engine, rule: Preprocessing, longer_than: float, threshold: float
) -> tuple[np.ndarray, np.ndarray]:
    """Find the objects that are too long for a tile."""
    whole = PreparedImage(fit_image(decoded.image, rule), decoded.size)
    ((_, outputs),) = engine.run([whole], lambda prepared: prepared)
    assert isinstance(outputs, Outputs)
    boxes, scores = above_threshold(*outputs.arrays, threshold=threshold)
    boxes = boxes_to_source(boxes, decoded.size, rule)
    large = box_lengths(boxes) > longer_than
    return boxes[large], scores[large]


def _cut(image: Image.Image, tile: Size, place: tuple[TileSpan, ...]) -> PreparedImage:
    canvas = Image.new("RGB", tile, (128, 128, 128))
    canvas.paste(image, (-place[0].start, -place[1].start))
    return PreparedImage(np.asarray(canvas), tile)
