import numpy as np
import pytest
from PIL import Image, ImageDraw

from fewlabel.data.annotation import Annotation
from fewlabel.data.dataset import ImageInfo, Sample
from fewlabel.tasks.detect.turns import lie_at_any_angle

ARROW = np.array([(0, -14), (10, 0), (3, 0), (3, 14), (-3, 14), (-3, 0), (-10, 0)])
BAR = np.array([(-3, -14), (3, -14), (3, 14), (-3, 14)])
ANY = (0, 360)


def samples(kinds, images=12):
    """Each image has four shapes. `kinds` gives each class its outline and its range of angles."""
    random, made = np.random.default_rng(0), []
    for number in range(images):
        image = Image.fromarray(random.integers(90, 130, (64, 256, 3), dtype=np.uint8))
        labels, boxes = [list(kinds)[n % len(kinds)] for n in range(4)], []
        for place, label in enumerate(labels):
            outline, angles = kinds[label]
            turn = np.exp(1j * np.radians(random.uniform(*angles)))
            points = (outline @ [1, 1j]) * turn + (32 + 64 * place + 32j)
            corners = np.column_stack([points.real, points.imag])
            ImageDraw.Draw(image).polygon(corners.ravel().tolist(), fill="white")
            boxes.append([*corners.min(0), *corners.max(0)])
        info = ImageInfo(str(number), 256, 64, False)
        made.append(Sample(np.asarray(image), str(number), Annotation(boxes, labels), info=info))
    return made


@pytest.mark.parametrize(
    ("kinds", "expected"),
    [
        ({"arrow": (ARROW, ANY), "bar": (BAR, ANY)}, True),
        ({"arrow": (ARROW, ANY)}, True),
        ({"arrow": (ARROW, (-15, 15))}, False),
        ({"up": (ARROW, (-60, 60)), "down": (ARROW, (120, 240))}, False),
        ({"standing": (BAR, (-35, 35)), "lying": (BAR, (55, 125))}, False),
    ],
)
def test_views_are_turned_only_where_no_class_has_a_direction(kinds, expected):
    assert lie_at_any_angle(samples(kinds), None, seed=0) is expected


def test_a_few_objects_show_nothing():
    assert not lie_at_any_angle(samples({"arrow": (ARROW, ANY)}, images=3), None, seed=0)
