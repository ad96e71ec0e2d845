"""The views from which the default detector learns."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fewlabel.boxes.sizes import box_lengths
from fewlabel.data.dataset import Sample
from fewlabel.data.images.bit_depth import Window
from fewlabel.tasks.detect.augmented_views import AugmentedViews, BoxAugmentation
from fewlabel.tasks.detect.methods.dense.input_geometry import LONGEST_IN_TILES, InputGeometry
from fewlabel.training.augment import Augmentation

_WHOLE_SHARE = 0.25  # of the views, where tiles leave large objects to the whole image


class DenseViews:
    def __init__(
        self,
        samples: Sequence[Sample],
        classes: Sequence[str],
        geometry: InputGeometry,
        augmentation: Augmentation,
        window: Window | None,
        strong: bool = False,
        colour_profiles: bool = True,
    ) -> None:
        policy = BoxAugmentation(least_visible=0.8, augmentation=augmentation)
        policy = policy.stronger() if strong else policy

        def views(of: Sequence[Sample], scale: float | None = None) -> AugmentedViews:
            size, stretch, crop = geometry.size, geometry.stretch, geometry.view
            return AugmentedViews(
                of,
                classes,
                size,
                policy,
                scale=scale,
                stretch=stretch,
                crop=crop,
                window=window,
                colour_profiles=colour_profiles,
            )

        self._whole = None
        if tiling := geometry.tiling:
            limit = LONGEST_IN_TILES / tiling.scale
            self._usual = views(
                [_with_boxes(s, limit, longer=False) for s in samples], tiling.scale
            )
            if tiling.whole_from:
                self._whole = views([_with_boxes(s, limit, longer=True) for s in samples])
        else:
            self._usual = views(samples)

    def view(self, index: int, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        if self._whole and random.random() < _WHOLE_SHARE:
            return self._whole.view(index, random)
        return self._usual.view(index, random)


def _with_boxes(sample: Sample, limit: float, longer: bool) -> Sample:
    annotation = sample.annotation
    assert annotation is not None
    return replace(sample, target=annotation[(box_lengths(annotation.boxes) > limit) == longer])
