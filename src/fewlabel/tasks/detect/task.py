"""The object detection task."""

from typing import Any

from fewlabel.data.dataset import Dataset, Sample
from fewlabel.errors import FewlabelError
from fewlabel.runtime.model import Model
from fewlabel.tasks.base import BACKBONE_OPTIONS, OPTIMIZER_OPTIONS, Imported, Task
from fewlabel.tasks.detect.architecture import DenseDetector
from fewlabel.tasks.detect.output import DetectedObjects
from fewlabel.tasks.detect.postprocess import BoxPostprocess
from fewlabel.tasks.detect.predict import detect
from fewlabel.tasks.detect.targets import objects_of

_FROM_LABELS = BACKBONE_OPTIONS | OPTIMIZER_OPTIONS
_WITH_POOL = _FROM_LABELS | {"rounds"}
_CHECKED_IMAGES = 250


class ObjectDetection(Task):
    model_noun = "detector"
    label_phrase = "boxes"
    label_noun = ("box", "boxes")
    postprocess = BoxPostprocess
    output = DetectedObjects
    architectures = (DenseDetector,)
    methods = {
        "auto": _WITH_POOL,
        "yolo": _WITH_POOL,
        "rcnn": _FROM_LABELS | {"scorer"},
        "pseudo-label": _WITH_POOL,
        "self-train": _WITH_POOL,
    }
    jobs = {"extend": _FROM_LABELS, "distill": _FROM_LABELS}
    method_descriptions = {
        "dense": "A detection head on the frozen feature maps of {}",
        "yolo": "A YOLO detector, {}",
        "rcnn": "An R-CNN on {}",
    }
    frozen_methods = ("dense",)
    formats = ("csv", "counts", "coco", "voc", "yolo", "crops")
    suffixes = {".csv": "csv", ".json": "coco"}
    labeling_view = "boxes"

    predict = staticmethod(detect)
    options: Any = Imported("run", "detector_options")
    validator: Any = Imported("run", "detector_validator")
    train: Any = Imported("train", "train_detector")
    evaluate: Any = Imported("held_out", "evaluate_detector")
    uncertainty: Any = Imported("uncertainty", "BoxUncertainty")
    online_model: Any = Imported("online", "OnlineDetector")
    write_predictions: Any = Imported("export", "write_boxes")
    write_batch_files: Any = Imported("export", "write_tool_imports")
    finish_onnx: Any = Imported("onnx_graph", "append_suppression")
    label_statistics: Any = Imported("box_statistics", "box_statistics")
    check_labels: Any = Imported("checks.patch_probe", "check_box_labels")
    report_sections: Any = Imported("report", "detector_blocks")
    example_views: Any = Imported("example_views", "example_views")

    def classes(
        self, dataset: Dataset, samples: list[Sample], old: list[str], when: str
    ) -> list[str]:
        if not any(map(objects_of, samples)):
            raise FewlabelError(f"there is no box on a readable image to train on{when}.")
        names = sorted({label for sample in samples for label in sample.labels})
        # A declared class keeps its id even with no box, so that the ids stay the user's.
        return list(dict.fromkeys([*old, *dataset.declared, *names]))

    def class_names(self, model: Model) -> list[str]:
        """Number a repeated name, as files of boxes do."""
        from fewlabel.data.formats.parsed_labels import unique_names

        return unique_names(model.manifest.classes)

    def checked_images(self, training_images: int) -> int:
        return _CHECKED_IMAGES
