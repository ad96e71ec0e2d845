"""What a detector is to find in an image."""

from fewlabel.data.annotation import Annotation
from fewlabel.data.dataset import Sample


def boxes_of(sample: Sample) -> Annotation:
    """Return all boxes of a labeled image."""
    assert sample.annotation is not None
    return sample.annotation


def objects_of(sample: Sample) -> Annotation:
    """Return the boxes of a labeled image, without the difficult ones and the crowds."""
    return boxes_of(sample).objects
