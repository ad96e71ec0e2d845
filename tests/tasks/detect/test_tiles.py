import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from fewlabel.data.images.preprocess import Preprocessing
from fewlabel.data.images.tiles import tile_spans
from fewlabel.runtime.engine import Outputs
from fewlabel.runtime.manifest import Manifest, Towers
from fewlabel.runtime.model import Model
from fewlabel.tasks.detect.postprocess import BoxPostprocess, Tiling
from fewlabel.tasks.detect.predict import detections


@given(st.integers(1, 3000), st.integers(0, 64), st.floats(0, 1))
def test_some_tile_answers_for_an_object_and_sees_it_whole(length, overlap, place):
    side = min(overlap, length)
    start = place * (length - side)
    tiles = tile_spans(length, 128, overlap, 4)
    owners = [t for t in tiles if t.core_start <= start + side / 2 < t.core_end]
    assert any(t.start - 1 <= start and start + side <= t.start + 129 for t in owners)


class FindsWhiteSquares:
    """A perfect detector, which also reports the halves that a tile's edge cuts off."""

    def run(self, items, load):
        for item in items:
            places = ndimage.find_objects(ndimage.label(load(item).pixels[..., 0] > 200)[0])
            boxes = np.array([[x.start, y.start, x.stop, y.stop] for y, x in places]).reshape(-1, 4)
            yield item, Outputs((128, 128), [boxes / 128, np.ones((len(boxes), 1))])


@pytest.mark.parametrize("scale", [1, 0.5])
def test_objects_on_seams_count_once(scale):
    corners = [(x, y) for x in range(2, 970, 34) for y in range(4, 670, 38)]
    image = np.zeros((700, 1000), np.uint8)
    for x, y in corners:
        image[y : y + 20, x : x + 20] = 255
    manifest = Manifest(
        task="detect",
        classes=("cell",),
        architecture=Towers(towers=()),
        preprocessing=Preprocessing(width=128, height=128),
        postprocess=BoxPostprocess(tiling=Tiling(scale=scale, overlap=32)),
    )
    ((_, (found, *_)),) = detections(Model(manifest, None), FindsWhiteSquares(), [image])
    assert len(corners) > 500
    boxes = sorted(found.boxes.round().tolist())
    assert boxes == [[x, y, x + 20, y + 20] for x, y in corners]
