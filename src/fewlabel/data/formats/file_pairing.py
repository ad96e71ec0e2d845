"""Which label file belongs to which image. Every path here is absolute."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from urllib.parse import unquote

from fewlabel.data.dataset import Split
from fewlabel.data.files import Folder, is_our_output, scan
from fewlabel.data.layout.image_locator import ImageLocator, upload_keys
from fewlabel.data.layout.split_names import means_images, split_mentioned, split_named, words
from fewlabel.errors import FewlabelError

_MASK_FOLDERS = ("segmentationclass", "segmentationobject", "masks")
_LABEL_WORDS = ("ann", "label", "coco", "json", "csv")
_SNIFFED = 20  # files


def absolute_path(path: Path) -> Path:
    """An absolute path without `..`, which keeps its links where it can."""
    return path.resolve() if ".." in path.parts else path.absolute()


def photos(root: Folder) -> list[Path]:
    """The images in and below a folder, without segmentation masks."""
    folders = [child for child in root.children if child.name.casefold() not in _MASK_FOLDERS]
    return [root.path / name for name in root.images] + [p for f in folders for p in photos(f)]


def files_in(root: Folder, *suffixes: str) -> list[Path]:
    files = ((folder, name) for folder in root.walk() for name in folder.other_files)
    return [folder.path / name for folder, name in files if name.lower().endswith(suffixes)]


def files_of_many(root: Folder, suffix: str, images: Sequence[Path]) -> list[Path]:
    """Without those that are named after one image."""
    files = files_in(root, suffix)
    sidecars = {name for image in images for name in (image.stem, image.name)} if files else ()
    return [file for file in files if file.stem not in sidecars]


def sniffed(files: Sequence[Path]) -> Sequence[Path]:
    """Return a few files from all over the list, which are enough to tell their format."""
    return files[:: len(files) // _SNIFFED + 1]


def name_key(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def pair_files(
    images: Sequence[Path], suffix: str, folder_names: Sequence[str], loose: Sequence[Path]
) -> dict[Path, list[Path]]:
    """The images of each label file, by stem.

    It lies beside them, or in a folder with one of `folder_names`, which is inside theirs or takes
    the place of `images` in their path. If none does, those among `loose` may lie anywhere.
    """

    @cache
    def near(folder: Path) -> dict[str, list[Path]]:
        places = _label_folders(folder, folder_names)
        return _by_stem(file for place in places for file in _listing(place, suffix))

    pairs = defaultdict(list)
    for image in images:
        if files := near(image.parent):
            for file in files.get(name_key(image.name)) or files.get(name_key(image.stem)) or []:
                pairs[file].append(image)
    if pairs or not loose:
        return pairs
    namesakes = _by_stem(images)
    uploads = defaultdict(list)
    for image in images:
        uploads[upload_keys(image.name)[0]].append(image)
    for file in loose:
        renamed = (image for key in upload_keys(file.stem)[1:] for image in uploads[key])
        spellings = map(name_key, (file.stem, unquote(file.stem)))  # a tool may keep an address's
        found = next((namesakes[key] for key in spellings if key in namesakes), renamed)
        if shared := {image: len({*image.parts} & {*file.parts}) for image in found}:
            pairs[file] = [image for image in shared if shared[image] == max(shared.values())]
    return pairs


def orphan_notes(pairs: dict[Path, list[Path]], files: Iterable[Path]) -> list[str]:
    """On those of `files` that lie among label files, yet have no image."""
    folders = {file.parent for file in pairs}
    orphans = [file for file in files if file.parent in folders and file not in pairs]
    if not orphans:
        return []
    return [f"No image was found for {len(orphans):,} of the label files, such as {orphans[0]}."]


def only_image(images: Sequence[Path]) -> Path:
    if len(images) > 1:
        raise FewlabelError(f"the image could be {images[0]} or {images[1]}. Rename one of them.")
    return images[0]


def locate(locator: ImageLocator, written: str, split: Split | None) -> Path:
    """A missing image stays in, so that the survey names it among the unreadable."""
    missing = locator.base / written.replace("\\", "/")
    return absolute_path(only_image(locator.find(written, split) or [missing]))


def locator_for(file: Path, root: Folder | None) -> ImageLocator:
    """Searches the nearest folder above a label file that holds images."""
    if root:
        above = [f for f in root.walk() if f.image_count and file.is_relative_to(f.path)]
        nearest = above[-1] if above else root
        return ImageLocator(nearest.path, nearest)
    for_labels = any(word.startswith(_LABEL_WORDS) for word in words(file.parent.name))
    apart = for_labels and not scan(file.parent).image_count
    return ImageLocator(file.parent.parent if apart else file.parent)


def split_of_file(file: Path, root: Folder | None) -> Split | None:
    """What its name or its folders say. A file that is given alone is not held out."""
    if root is None:
        return None
    folders = reversed(file.relative_to(root.path).parts[:-1])
    return split_mentioned(file.stem) or next(filter(None, map(split_named, folders)), None)


def _label_folders(folder: Path, names: Sequence[str]) -> list[Path]:
    parts = folder.parts
    last = [i for i, part in enumerate(parts) if means_images(part) or part == "raw"][-1:]
    mirrors = [(Path(*parts[:i], name), parts[i + 1 :]) for i in last for name in names]
    mirrors += [(folder / name, ()) for name in names]
    found = [
        top.joinpath(*rest) for top, rest in mirrors if top.is_dir() and not is_our_output(top)
    ]
    return [folder, *found]


def _listing(folder: Path, suffix: str) -> list[Path]:
    names = sorted(os.listdir(folder)) if folder.is_dir() else []  # noqa: PTH208 (much faster)
    return [folder / name for name in names if name.lower().endswith(suffix) and name[0] != "."]


def _by_stem(paths: Iterable[Path]) -> dict[str, list[Path]]:
    found = defaultdict(list)
    for path in paths:
        found[name_key(path.stem)].append(path)
    return found
