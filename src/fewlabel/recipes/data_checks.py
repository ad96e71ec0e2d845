"""The data checks of `inspect`: which images they look at, and through which backbone."""

from dataclasses import replace

import numpy as np

from fewlabel.backbones.embedding import Embedder
from fewlabel.backbones.request import Request, load_backbone
from fewlabel.cache import digest
from fewlabel.checks.images import FEWEST_IMAGES, check_images
from fewlabel.checks.patch_probe import check_patches
from fewlabel.checks.patches import PatchEmbedder
from fewlabel.checks.records import Checks
from fewlabel.checks.sketch import Sketch
from fewlabel.checks.twins import check_twins
from fewlabel.classify.weighting import parts_of
from fewlabel.data.dataset import SPLITS, Dataset, Sample
from fewlabel.data.images import Window
from fewlabel.data.related import find_related
from fewlabel.data.splits import split_groups
from fewlabel.errors import DownloadError, FewlabelError
from fewlabel.neighbours import Axes
from fewlabel.parallel import batched
from fewlabel.progress import log
from fewlabel.recipes.costs import CONVNEXT, DINO, PAIR
from fewlabel.recipes.intake import of_depth

# A backbone, and the images that it reads in under a minute on the reference machine. The first
# two are rungs of the default recipe, so that `train` finds their features in the cache.
_FEW, _MANY = (Request(PAIR, 224), 1200), (Request(CONVNEXT, 128), 5000)
_BOXES = (Request(DINO, 308), 250)
_PATCH_WIDTH = 128
_PATCH_CHUNK = 250  # images whose patches are held at full width


def check_data(dataset: Dataset, window: Window | None, most: int | None) -> Checks:
    """Of a surveyed dataset. `most` bounds the images that a backbone reads."""
    twins = check_twins(dataset)
    detects = dataset.task == "detect"
    request, usual = _BOXES if detects else _FEW if len(dataset.train) <= _FEW[1] else _MANY
    # Training images first. By content, so that the sample and its features outlast additions.
    labeled = [
        sample
        for split in SPLITS[:3]
        for sample in sorted(
            of_depth(dataset.split(split), window)[0], key=lambda s: digest(s.surveyed.digest)
        )
    ]
    samples = labeled[: usual if most is None else most]
    skipped = f"Not checked for wrong labels{', missing boxes' * detects} or outliers"
    if most == 0:
        return replace(twins, notes=[f"{skipped}, as was asked."])
    if len(samples) < FEWEST_IMAGES:
        return replace(twins, notes=[f"{skipped}: that takes {FEWEST_IMAGES} labeled images."])
    log.info(f"Checking the labels of {len(samples):,} images. --check-images 0 skips this.")
    try:
        backbone = load_backbone(request, window)
    except FewlabelError as error:
        # A download's fix names options that `inspect` does not have.
        cause = error.cause if isinstance(error, DownloadError) else error
        return replace(twins, notes=[f"{skipped}: {cause}"])
    if detects:
        found = _check_boxes(PatchEmbedder.of(backbone), samples)
    else:
        classes, ids = np.unique(np.array([s.label for s in samples], object), return_inverse=True)
        sketch = Sketch.of(Embedder(backbone).embed(samples), ids, parts_of(backbone.towers))
        found = check_images(sketch, samples, ids, classes.tolist())
    if len(samples) < len(labeled):
        found.notes.append(
            f"Labels and outliers were checked in {len(samples):,} of the {len(labeled):,} labeled "
            f"images, training images first. `--check-images {len(labeled)}` checks all."
        )
    return replace(found, duplicates=twins.duplicates, leaks=twins.leaks)


def _check_boxes(embedder: PatchEmbedder, samples: list[Sample]) -> Checks:
    side, axes, maps = embedder.side, None, []
    for chunk in batched(samples, _PATCH_CHUNK):
        patches = embedder.embed(chunk).reshape(len(chunk) * side**2, -1)
        axes = axes or Axes.fit(patches, _PATCH_WIDTH)
        maps.append(axes.project(patches).reshape(len(chunk), side, side, -1))
    groups = split_groups(samples, find_related(samples))
    return check_patches(np.concatenate(maps), samples, groups)
