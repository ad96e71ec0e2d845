"""From what the user gives as DATA to one dataset."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from itertools import islice
from pathlib import Path

from PIL import Image

from fewlabel.data.dataset import Dataset, Sample
from fewlabel.data.files import find_images
from fewlabel.data.formats.exports import find_lost_images, is_lost
from fewlabel.data.formats.recognise import read_box_file
from fewlabel.data.groups import assign_groups
from fewlabel.data.images import Source
from fewlabel.data.layout import read_data_folder
from fewlabel.data.locator import Locator
from fewlabel.data.merging import merge
from fewlabel.data.read_options import ReadOptions
from fewlabel.data.sheet import TABLE_SUFFIXES, read_sheet
from fewlabel.data.table import read_table
from fewlabel.errors import FewlabelError

Data = str | os.PathLike[str] | Mapping[str, Sequence[Source | str]]

_ADVICE = {
    (".xlsx", ".xls", ".ods", ".numbers"): "Save it as CSV.",
    (".zip", ".tar", ".gz", ".tgz", ".7z", ".rar"): "Unpack it first.",
    (".xml", ".names"): "Give the folder that holds the images and their labels.",
}


def read_dataset(
    sources: Sequence[Data],
    options: ReadOptions | None = None,
    *,
    pool: Sequence[Sample] = (),
) -> Dataset:
    """Read folders, label files and mappings of class to images, and merge them by class name.

    The `pool` is not added, but the images of an export that comes without them are sought in it.
    """
    options = options or ReadOptions()
    if not sources:
        raise FewlabelError("no data was given. Give a folder per class, or a CSV file.")
    parts = [_read_one(source, options) for source in sources]
    _refuse_mixed_tasks(parts)
    places = [None if isinstance(s, Mapping) else Path(s).expanduser() for s in sources]
    _reconcile(parts, places, pool)
    return merge(parts, places)


def _read_one(source: Data, options: ReadOptions) -> Dataset:
    if isinstance(source, Mapping):
        place, dataset = "the mapping of classes", _read_mapping(source)
    elif isinstance(source, str | os.PathLike):
        place, dataset = str(source), _read_path(Path(source).expanduser(), options)
    else:
        kind = type(source).__name__
        raise FewlabelError(f"data is a path or a mapping of class to images, not a {kind}.")
    if not dataset.roles:
        raise FewlabelError(f"no images in {place}. JPEG, PNG, TIFF, WebP, BMP and HEIC are read.")
    if options.group and all(sample.group is None for sample in dataset.samples()):
        assign_groups(dataset, options.group)
    return dataset


def _read_path(path: Path, options: ReadOptions) -> Dataset:
    if path.is_dir():
        return read_data_folder(path, options)
    if not path.exists():
        raise FewlabelError(f"{path} does not exist. Give a folder of images or a CSV file.")
    if boxes := read_box_file(path, options):
        return boxes
    suffix = path.suffix.lower()
    if suffix in (*TABLE_SUFFIXES, ".txt"):
        return read_table(read_sheet(path), Locator(path.parent), path.parent, options)
    advice = next((f" {text}" for suffixes, text in _ADVICE.items() if suffix in suffixes), "")
    raise FewlabelError(f"{path} is neither a folder of images nor a file of labels.{advice}")


def _read_mapping(classes: Mapping[str, Sequence[Source | str]]) -> Dataset:
    samples = []
    for key, images in classes.items():
        label = str(key)
        alone = isinstance(images, str | os.PathLike | Image.Image)
        for index, image in enumerate([images] if alone else images):
            if isinstance(image, str | os.PathLike):
                paths = find_images([Path(image).expanduser()])
                samples += [Sample(path, path.as_posix(), label) for path in paths]
            else:
                samples.append(Sample(image, f"{label}/{index}", label))  # type: ignore[arg-type]
    dataset = Dataset()
    dataset.add("given from Python", "train", samples)
    return dataset


def _refuse_mixed_tasks(parts: list[Dataset]) -> None:
    """Images without any labels go with either task."""
    places = {p.task: p.roles[0].place for p in parts if p.labeled}
    if len(places) > 1:
        raise FewlabelError(
            f"{places['detect']} has boxes, but {places['classify']} has a class for each image. "
            "One model learns one task, so give data of one kind."
        )


def is_among(samples: Iterable[Sample]) -> Callable[[Sample], bool]:
    """A test of whether a sample is the very file of one of these, by whatever path."""
    files = [sample.source for sample in samples if isinstance(sample.source, Path)]
    names, real = {file.name for file in files}, cache(lambda: set(map(os.path.realpath, files)))

    def test(sample: Sample) -> bool:
        file = sample.source
        return isinstance(file, Path) and file.name in names and os.path.realpath(file) in real()

    return test


def _reconcile(parts: list[Dataset], places: list[Path | None], pool: Sequence[Sample]) -> None:
    """An export's images may lie in other DATA, and a file that one labels is not unlabeled."""
    unlabeled = [*(sample for part in parts for sample in part.unlabeled), *pool]
    for part, place in zip(parts, places, strict=True):
        if place and part.task == "detect" and any(map(is_lost, part.samples())):
            _drop_from_pool(part, find_lost_images(part, place, unlabeled))
    if len(parts) > 1 or parts[0].task == "detect":
        is_labeled = is_among(sample for part in parts for sample in part.labeled)
        for part in parts:
            _drop_from_pool(part, is_labeled)


def _drop_from_pool(part: Dataset, unwanted: Callable[[Sample], bool]) -> None:
    samples, roles = iter(part.unlabeled), part.roles
    part.unlabeled, part.roles = [], []
    for role in roles:
        if role.role == "unlabeled":
            rest = [sample for sample in islice(samples, role.count) if not unwanted(sample)]
            part.add(role.place, "unlabeled", rest)
        else:
            part.roles.append(role)


def as_sources(data: Data | Sequence[Data]) -> Sequence[Data]:
    """One DATA, or several."""
    return data if isinstance(data, Sequence) and not isinstance(data, str) else [data]
