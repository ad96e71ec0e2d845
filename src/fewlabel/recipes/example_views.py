"""A few augmented views like those that a model was trained on, for people to look at."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fewlabel.data.annotation import Annotation
from fewlabel.data.dataset import Sample
from fewlabel.detect.dense_views import DenseViews
from fewlabel.detect.geometry import choose_geometry
from fewlabel.detect.views import OBJECT, STATE, Variety, Views
from fewlabel.recipes.options import Options
from fewlabel.recipes.outcome import PseudoLabel
from fewlabel.runtime.manifest import DenseDetector, Manifest
from fewlabel.training.augment import Augmentation
from fewlabel.training.pictures import Pictures

_IMAGES, _VIEWS = 3, 6
_FROM_PIXELS = ("finetune", "self-train", "distill")


def is_probe(manifest: Manifest) -> bool:
    """Whether it is a classifier that learned from fixed features alone."""
    return manifest.task == "classify" and manifest.training.get("method") not in _FROM_PIXELS


def as_taught(manifest: Manifest, pseudo_labels: Sequence[PseudoLabel]) -> list[Sample]:
    """Their images, a detector's with those of the teacher's boxes that are not faint."""
    if manifest.suppression is None:
        return [pseudo.sample for pseudo in pseudo_labels]
    by_image = defaultdict(list)
    for pseudo in pseudo_labels:
        if pseudo.confidence >= manifest.suppression.threshold:
            by_image[id(pseudo.sample)].append(pseudo)
    samples = []
    for given in by_image.values():
        names = tuple(manifest.classes[pseudo.class_id] for pseudo in given)
        boxes = Annotation(np.array([pseudo.box for pseudo in given]), names)
        samples.append(replace(given[0].sample, annotation=boxes))
    return samples


def example_views(
    manifest: Manifest, samples: Sequence[Sample], options: Options
) -> list[tuple[np.ndarray, np.ndarray]]:
    """The pixels of each view, and the boxes in it. A probe and an R-CNN give none."""
    if not samples or manifest.regions or not manifest.training.get("augmentation"):
        return []
    random, rule = np.random.default_rng(options.seed), manifest.preprocessing
    few = [samples[row] for row in random.permutation(len(samples))[:_IMAGES]]
    turns = [view * len(few) // _VIEWS for view in range(_VIEWS)]
    augmentation = Augmentation.model_validate(manifest.training["augmentation"])
    size, classes = (rule.width, rule.height), sorted({name for s in few for name in s.labels})
    if manifest.task == "classify":
        pictures = Pictures(few, rule)
        return [(augmentation.apply(pictures[i], size, random), np.zeros((0, 4))) for i in turns]
    views: DenseViews | Views
    if isinstance(manifest.architecture, DenseDetector) and any(s.labels for s in few):
        geometry = choose_geometry(samples, options.size, light=bool(options.teacher))
        views = DenseViews(
            few, classes, geometry, augmentation, rule.window, colour_profiles=rule.colour_profiles
        )
    else:
        variety = Variety(augmentation=augmentation)
        views = Views(
            few,
            classes,
            size,
            variety,
            stretch=rule.fit == "stretch",
            window=rule.window,
            colour_profiles=rule.colour_profiles,
        )
    made = (views.view(turn, random) for turn in turns)
    return [(pixels, targets[targets[:, STATE] == OBJECT, :4]) for pixels, targets in made]
