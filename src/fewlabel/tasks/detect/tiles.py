"""Detecting in overlapping tiles, where objects would shrink away in the whole image."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import product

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
from fewlabel.data.images.tiles import cut_tile, tile_spans
from fewlabel.parallel import thread_map
from fewlabel.runtime.engine import Engine, Outputs
from fewlabel.runtime.model import Model
from fewlabel.tasks.detect.postprocess import BoxPostprocess, Tiling

_SLACK = 4  # px by which cores overlap, since two tiles place one object's centre differently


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
        tiles = list(_in_tiles(decoded, engine, (rule.width, rule.height), tiling, threshold))
        parts = [(tile.boxes, tile.scores) for tile in tiles]
        described = [tile.features for tile in tiles if tile.features is not None]
        features = np.mean(described, axis=0) if described else None
        if tiling.whole_from:
            parts.append(_in_whole(decoded, engine, rule, tiling.whole_from, threshold))
        boxes, scores = map(np.concatenate, zip(*parts, strict=True))
        yield source, RawBoxes(decoded.size, boxes, scores, features)


def _in_tiles(
    decoded: Decoded, engine: Engine, tile: Size, tiling: Tiling, threshold: float
) -> Iterator[RawBoxes]:
    """Yield each tile's own boxes, in pixels of the full image, and their scores."""
    image = decoded.image
    axes = (
        tile_spans(n, side, tiling.overlap, _SLACK)
        for n, side in zip(image.size, tile, strict=True)
    )
    for (x, y), outputs in engine.run(product(*axes), partial(cut_tile, image, tile)):
        assert isinstance(outputs, Outputs)
        boxes, scores = above_threshold(*outputs.arrays[:2], threshold=threshold)
        corners = boxes.reshape(-1, 2, 2) * tile + (x.start, y.start)
        centres, low, high = corners.mean(1), (x.core_start, y.core_start), (x.core_end, y.core_end)
        own = ((centres >= low) & (centres < high)).all(1)
        if tiling.whole_from:  # a piece of a large object can look like all of it from afar
            own &= box_lengths(corners.reshape(-1, 4)) <= 1.5 * tiling.overlap
        boxes = (corners[own] * decoded.size / image.size).reshape(-1, 4)
        yield RawBoxes(decoded.size, boxes, scores[own], *outputs.arrays[2:])


def _in_whole(
    decoded: Decoded, engine: Engine, rule: Preprocessing, longer_than: float, threshold: float
) -> tuple[np.ndarray, np.ndarray]:
    """Find the objects that are too long for a tile."""
    whole = PreparedImage(fit_image(decoded.image, rule), decoded.size)
    ((_, outputs),) = engine.run([whole], lambda prepared: prepared)
    assert isinstance(outputs, Outputs)
    boxes, scores = above_threshold(*outputs.arrays[:2], threshold=threshold)
    boxes = boxes_to_source(boxes, decoded.size, rule)
    large = box_lengths(boxes) > longer_than
    return boxes[large], scores[large]
