"""What a detector found in one image."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class Detections:
    """N boxes, each with one class. Lists and other dtypes are converted."""

    boxes: NDArray[np.float32]  # (N, 4): x1, y1, x2, y2
    confidences: NDArray[np.float32]  # (N,)
    class_ids: NDArray[np.int64]  # (N,)

    def __post_init__(self) -> None:
        boxes = np.asarray(self.boxes, np.float32)
        confidences = np.asarray(self.confidences, np.float32)
        class_ids = np.asarray(self.class_ids, np.int64)
        if boxes.shape == (0,):
            boxes = boxes.reshape(0, 4)
        count = confidences.size
        shapes = (boxes.shape, confidences.shape, class_ids.shape)
        if shapes != ((count, 4), (count,), (count,)):
            raise ValueError(f"Detections need the shapes (N, 4), (N,) and (N,), not {shapes}")
        if not (np.isfinite(boxes).all() and np.isfinite(confidences).all()):
            raise ValueError("Boxes and confidences must be finite")
        if (boxes[:, 2:] < boxes[:, :2]).any():
            raise ValueError("Boxes must be x1, y1, x2, y2 with x1 <= x2 and y1 <= y2")
        if (class_ids < 0).any() or (class_ids != self.class_ids).any():
            raise ValueError("Class ids must be whole numbers from 0")
        object.__setattr__(self, "boxes", boxes)
        object.__setattr__(self, "confidences", confidences)
        object.__setattr__(self, "class_ids", class_ids)

    def __len__(self) -> int:
        return len(self.boxes)

    def __getitem__(self, which: int | slice | list[int] | np.ndarray) -> "Detections":
        """Select by mask, indices or slice. A single index gives one detection."""
        rows = np.atleast_1d(np.arange(len(self))[which])
        return Detections(self.boxes[rows], self.confidences[rows], self.class_ids[rows])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Detections) and all(
            map(np.array_equal, vars(self).values(), vars(other).values())
        )

    def clipped(self, width: float, height: float) -> "Detections":
        """Return the same detections, with every corner moved inside the image."""
        limits = np.array([width, height, width, height], np.float32)
        return Detections(self.boxes.clip(0, limits), self.confidences, self.class_ids)
