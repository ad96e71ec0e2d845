"""A few augmented views like those that a detector was trained on, for its report."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from fewlabel.data.annotation import Annotation
from fewlabel.data.dataset import Sample
from fewlabel.pipeline.result import TrainingResult
from fewlabel.pipeline.run import RunContext
from fewlabel.report.page import Figure
from fewlabel.report.training_blocks import example_images, view_figure
from fewlabel.tasks.detect.architecture import DenseDetector
from fewlabel.tasks.detect.augmented_views import OBJECT, STATE, AugmentedViews, BoxAugmentation
from fewlabel.tasks.detect.methods.dense.input_geometry import LEAST_VISIBLE, choose_geometry
from fewlabel.tasks.detect.postprocess import BoxPostprocess
from fewlabel.training.augment import Augmentation


def example_views(run: RunContext, result: TrainingResult) -> list[Figure]:
    """Draw the views with their boxes. R-CNN, which learns warped regions, gives none."""
    manifest, postprocess = result.model.manifest, BoxPostprocess.of(result.model)
    samples = run.splits.train.samples or _pseudo_labeled(result, postprocess.suppression.threshold)
    if postprocess.regions or not samples:
        return []
    rule, random = manifest.preprocessing, np.random.default_rng(run.seed)
    augmentation = Augmentation.model_validate(manifest.training["augmentation"])
    few, turns = example_images(samples, random)
    classes = sorted({name for sample in few for name in sample.labels})
    policy, crop = BoxAugmentation(augmentation=augmentation), None
    if isinstance(manifest.architecture, DenseDetector) and classes:
        policy = replace(policy, least_visible=LEAST_VISIBLE)
        crop = choose_geometry(samples, run.config.backbone.size, light=bool(run.teacher)).view
    views = AugmentedViews(few, classes, rule, policy, postprocess.tiling, crop)
    made = (views.view(turn, random) for turn in turns)
    return [view_figure(pixels, boxes[boxes[:, STATE] == OBJECT, :4]) for pixels, boxes in made]


def _pseudo_labeled(result: TrainingResult, threshold: float) -> list[Sample]:
    """Return the pool's images, with those of the teacher's boxes that are not faint."""
    by_image = defaultdict(list)
    for label in result.pseudo_labels:
        if label.confidence >= threshold:
            by_image[id(label.sample)].append(label)
    classes, samples = result.model.manifest.classes, []
    for labels in by_image.values():
        names = tuple(classes[label.class_id] for label in labels)
        boxes = Annotation(np.array([label.box for label in labels]), names)
        samples.append(replace(labels[0].sample, target=boxes))
    return samples
