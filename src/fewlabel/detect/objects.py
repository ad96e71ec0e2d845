"""What a detector is to find in an image."""

from fewlabel.data.annotation import Annotation
from fewlabel.data.dataset import Sample


def objects_of(sample: Sample) -> Annotation:
    """The boxes of a labeled image, without the difficult ones and the crowds."""
    assert sample.annotation is not None
    return sample.annotation[~sample.annotation.ignored]
