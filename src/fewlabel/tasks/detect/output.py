"""What a detector says of an image."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from PIL import Image

from fewlabel.boxes.detections import Detections
from fewlabel.data.images.decode import Box
from fewlabel.runtime.prediction import Output


@dataclass(frozen=True)
class Detection:
    """One object that a detector found."""

    label: str
    confidence: float
    box: tuple[float, float, float, float]  # x1, y1, x2, y2 in pixels of the upright image
    class_id: int


@dataclass(frozen=True)
class DetectedObjects(Output):
    """All objects that a detector found in one image."""

    detections: tuple[Detection, ...]  # the surest first
    unsure: bool = False  # the image is unlike the training images

    @classmethod
    def of(cls, found: Detections, classes: Sequence[str], unsure: bool = False) -> Self:
        rows = zip(
            found.class_ids.tolist(), found.confidences.tolist(), found.boxes.tolist(), strict=True
        )
        return cls(
            tuple(Detection(classes[i], sure, tuple(box), i) for i, sure, box in rows), unsure
        )

    @classmethod
    def from_json(cls, row: dict[str, Any]) -> Self:
        return cls(
            tuple(Detection(**one | {"box": tuple(one["box"])}) for one in row["detections"]),
            row["unsure"],
        )

    def as_json(self) -> dict[str, Any]:
        return {
            "detections": [vars(detection) for detection in self.detections],
            "unsure": self.unsure,
        }

    def as_arrays(self) -> Detections:
        names = ("box", "confidence", "class_id")
        return Detections(
            *(np.array([getattr(d, name) for d in self.detections]) for name in names)
        )

    def labeled_boxes(self) -> list[tuple[str, Box]]:
        return [(detection.label, detection.box) for detection in self.detections]

    def fields_shown(self) -> list[str]:
        counts = Counter(detection.label for detection in self.detections)
        found = ", ".join(f"{count} {label}" for label, count in counts.items()) or "nothing"
        return [found, "unsure"] if self.unsure else [found]

    def draw(self, image: Image.Image) -> Image.Image:
        from fewlabel.report.drawing import DrawnLabel, draw_labels

        tags = [DrawnLabel(d.label, d.confidence, d.class_id, d.box) for d in self.detections]
        if self.unsure:
            tags.insert(0, DrawnLabel("unsure: unlike the training images", None, None))
        return draw_labels(image, tags)
