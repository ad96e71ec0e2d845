"""The data checks of `inspect`, and which images they look at."""

from dataclasses import replace

from fewlabel.cache.digests import digest
from fewlabel.checks.duplicates import check_duplicates
from fewlabel.checks.images import FEWEST_CHECKED
from fewlabel.checks.records import Checks
from fewlabel.data.dataset import SPLITS, Dataset
from fewlabel.data.images.bit_depth import Window
from fewlabel.errors import DownloadError
from fewlabel.pipeline.splits import of_depth
from fewlabel.progress import log
from fewlabel.tasks import get_task


def check_data(dataset: Dataset, window: Window | None, most: int | None) -> Checks:
    """Check a surveyed dataset. `most` bounds the images that a backbone reads."""
    copies, task = check_duplicates(dataset), get_task(dataset.task)
    # Training images first. By content, so that the sample and its features outlast additions.
    labeled = [
        sample
        for split in SPLITS[:3]
        for sample in sorted(
            of_depth(dataset.split(split), window)[0], key=lambda s: digest(s.surveyed.digest)
        )
    ]
    samples = labeled[: task.checked_images(len(dataset.train)) if most is None else most]
    skipped = "Not checked for wrong labels or outliers"
    if most == 0:
        return replace(copies, notes=[f"{skipped}, as was asked."])
    if len(samples) < FEWEST_CHECKED:
        return replace(copies, notes=[f"{skipped}: that takes {FEWEST_CHECKED} labeled images."])
    log.info(f"Checking the labels of {len(samples):,} images. --check-images 0 skips this.")
    try:
        found = task.check_labels(samples, window, len(dataset.train))
    except DownloadError as error:  # its fix names options that `inspect` does not have
        return replace(copies, notes=[f"{skipped}: {error.cause}"])
    if len(samples) < len(labeled):
        found.notes.append(
            f"Labels and outliers were checked in {len(samples):,} of the {len(labeled):,} labeled "
            f"images, training images first. `--check-images {len(labeled)}` checks all."
        )
    return replace(found, duplicates=copies.duplicates, leaks=copies.leaks)
