"""Detecting in overlapping tiles, where objects would shrink away in the whole image."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np
from PIL import Image

from fewlabel.data.images import Decoded, Size, Source, UnreadableImage, attempt, decode
from fewlabel.data.preprocess import Prepared, boxes_to_source, fit_image
from fewlabel.parallel import thread_map
from fewlabel.runtime.engine import Engine, Outputs
from fewlabel.runtime.model import Model
from fewlabel.runtime.proposals import Proposed, likely

_SLACK = 4  # px by which cores overlap, since two tiles place one object's centre differently


class Span(NamedTuple):
    """A tile along one axis. It answers for the objects whose centres lie in its core."""

    start: int
    core_start: float
    core_end: float


def spans(length: int, tile: int, overlap: int) -> list[Span]:
    count = max(1, math.ceil((length - overlap) / (tile - overlap)))
    starts = np.linspace(0, max(0, length - tile), count).round().astype(int)
    seams = [-math.inf, *((starts[1:] + starts[:-1] + tile) / 2), math.inf]
    return [Span(int(s), seams[i] - _SLACK, seams[i + 1] + _SLACK) for i, s in enumerate(starts)]


def propose_in_tiles(
    model: Model, engine: Engine, sources: Iterable[Source], threshold: float
) -> Iterator[tuple[Source, Proposed | UnreadableImage]]:
    """The overlap is wider than an object, so the tile that answers for one sees it whole."""
    rule, tiling = model.manifest.preprocessing, model.manifest.tiling
    assert tiling
    tile = (rule.width, rule.height)

    def scaled(source: Source) -> Decoded:
        decoded = decode(source, window=rule.window)
        width, height = (max(1, round(side * tiling.scale)) for side in decoded.size)
        return replace(
            decoded, image=decoded.image.resize((width, height), Image.Resampling.BILINEAR)
        )

    for source, decoded in thread_map(lambda s: (s, attempt(scaled, s)), sources, threads=1):
        if isinstance(decoded, UnreadableImage):
            yield source, decoded
            continue
        image, parts = decoded.image, []
        axes = (spans(n, side, tiling.overlap) for n, side in zip(image.size, tile, strict=True))
        for (x, y), outputs in engine.run(product(*axes), partial(_cut, image, tile)):
            assert isinstance(outputs, Outputs)
            boxes, scores = likely(*outputs.arrays, threshold=threshold)
            corners = boxes.reshape(-1, 2, 2) * tile + (x.start, y.start)
            centres = corners.mean(1)
            own = (
                (centres >= (x.core_start, y.core_start)) & (centres < (x.core_end, y.core_end))
            ).all(1)
            if tiling.whole_from:  # a piece of a large object can look like all of it from afar
                own &= np.ptp(corners, axis=1).max(1) <= 1.5 * tiling.overlap
            parts.append((corners[own] * decoded.size / image.size, scores[own]))
        if tiling.whole_from:
            ((_, outputs),) = engine.run(
                [image], lambda whole: Prepared(fit_image(whole, rule), tile)
            )
            assert isinstance(outputs, Outputs)
            boxes, scores = likely(*outputs.arrays, threshold=threshold)
            corners = boxes_to_source(boxes, decoded.size, rule).reshape(-1, 2, 2)
            large = np.ptp(corners, axis=1).max(1) > tiling.whole_from
            parts.append((corners[large], scores[large]))
        corners, scores = map(np.concatenate, zip(*parts, strict=True))
        yield source, Proposed(decoded.size, corners.reshape(-1, 4), scores)


def _cut(image: Image.Image, tile: Size, place: tuple[Span, ...]) -> Prepared:
    canvas = Image.new("RGB", tile, (128, 128, 128))
    canvas.paste(image, (-place[0].start, -place[1].start))
    return Prepared(np.asarray(canvas), tile)
