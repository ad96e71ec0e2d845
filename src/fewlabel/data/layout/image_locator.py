"""Finding the image that a cell of a label file means."""

import os
import re
import unicodedata
from collections import defaultdict
from functools import cached_property
from itertools import chain
from pathlib import Path
from urllib.parse import unquote

from fewlabel.data.dataset import Split
from fewlabel.data.files import Folder, is_image_name, scan
from fewlabel.data.layout.split_names import split_mentioned

_Key = tuple[str, ...]


class ImageLocator:
    """Takes a path as written if it exists, and otherwise searches under `base`."""

    def __init__(self, base: Path, scanned: Folder | None = None) -> None:
        self.base = base
        self._scanned = scanned

    def find(self, written: str, split: Split | None = None) -> list[Path]:
        """The images that fit. Among several, one in a folder of `split` is preferred."""
        written = _path_in_address(written).replace("\\", "/")
        if os.path.isfile(self.base / written):  # noqa: PTH113 (Path raises for overlong names)
            return [self.base / written]
        key = _key(written.split("/"))
        by_ending, by_whole = self._index
        # The cell may lack leading folders, or carry those of another machine.
        endings = (by_whole[key[i:]] for i in range(len(key)) if key[i:] in by_whole)
        found = by_ending.get(key) or next(endings, []) or self._before_upload(written)
        if len(found) > 1:
            name = written.rpartition("/")[2]
            found = [path for path in found if name in (path.name, path.stem)] or found
            found = [path for path in found if self.split_of(path) == (split or "train")] or found
        return found

    def missing(self, written: str) -> Path:
        """Return the path that stands for an image which was not found."""
        return self.base / _path_in_address(written).replace("\\", "/")

    def split_of(self, image: Path) -> Split | None:
        """The split that the folders between `base` and the image name."""
        folders = image.parts[len(self.base.parts) : -1] if image.is_relative_to(self.base) else ()
        return next(filter(None, map(split_mentioned, folders)), None)

    def _before_upload(self, written: str) -> list[Path]:
        _, *earlier = upload_keys(written.rpartition("/")[2])
        return next((self._uploads[key] for key in earlier if key in self._uploads), [])

    @cached_property
    def _uploads(self) -> dict[str, list[Path]]:
        found = defaultdict(list)
        for path in chain.from_iterable(self._index[1].values()):
            found[upload_keys(path.name)[0]].append(path)
        return found

    @cached_property
    def _index(self) -> tuple[dict[_Key, list[Path]], dict[_Key, list[Path]]]:
        by_ending, by_whole = defaultdict(list), defaultdict(list)
        for path in (self._scanned or scan(self.base)).all_images():
            key = _key(list(path.parts[len(self.base.parts) :]))
            by_whole[key].append(path)
            for start in range(len(key)):
                by_ending[key[start:]].append(path)
        return by_ending, by_whole


def _path_in_address(written: str) -> str:
    """Return the path in a web address, or in Label Studio's address of a local file."""
    if local := re.search(r"/data/local-files/?\?d=([^&]+)", written):
        return unquote(local[1])
    address = re.match(r"https?://[^/]+/([^?#]+)", written)
    return unquote(address[1]) if address else written


def upload_keys(name: str) -> list[str]:
    """An image's name without what an upload changes; then what it was, if it looks uploaded.

    Label Studio puts eight hex digits before it, and drops or replaces all but plain characters.
    """
    stem = _key([unquote(name)])[0]
    keys = [stem, *re.findall(r"^[0-9a-f]{8}(?:-|__)(.+)", stem)]
    return [re.sub(r"[^-\w.]", "", _key([key])[0].replace(" ", "_")) for key in keys]


def _key(parts: list[str]) -> _Key:
    """A path without what spreadsheets and file systems change: case, suffix, leading zeros."""
    *folders, name = (unicodedata.normalize("NFC", part).casefold() for part in parts)
    stem = name.rpartition(".")[0] if is_image_name(name) else name
    folders = [folder for folder in folders if folder not in ("", ".")]
    return (*folders, stem.lstrip("0") if stem.isdigit() else stem)
