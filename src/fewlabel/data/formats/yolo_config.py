"""What describes a YOLO dataset: data.yaml, Darknet's .data, or a plain list of names."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from fewlabel.data.dataset import Split
from fewlabel.data.files import Folder, scan
from fewlabel.data.formats.box_labels import distinct
from fewlabel.data.formats.places import files_in, photos, plain
from fewlabel.data.split_names import means_images, split_mentioned, split_named
from fewlabel.data.text import read_lines, read_text
from fewlabel.errors import FewlabelError

CONFIG_SUFFIXES = (".yaml", ".yml", ".data")
_NAMES_FILES = ("classes.txt", "labels.txt", "names.txt", "_darknet.labels")
_LARGEST = 1_000_000  # bytes; other programs keep their data in .data files


@dataclass(frozen=True)
class Config:
    path: Path
    names: list[str]
    entries: list[tuple[Split, str]] = field(default_factory=list)  # folders or lists, as written
    base: str = ""  # of the entries
    keypoints: bool = False  # follow the box in each row

    def images(self, entry: str, local: bool) -> list[Path] | None:
        """Those of a folder or a list. None if it is not there."""
        place = find(str(Path(self.base, entry)), self.path.parent, local)
        if place is None:
            return None
        return photos(scan(place)) if place.is_dir() else listed_images(place, local)


def is_names_file(path: Path) -> bool:
    return path.name.lower() in _NAMES_FILES or path.suffix.lower() == ".names"


def config_among(files: list[Path]) -> Config | None:
    """Files with splits come before lists of names, and data.yaml before its variants."""
    described = [file for file in files if file.suffix.lower() in CONFIG_SUFFIXES]
    usual = [file for file in files if file.name == "data.yaml"]
    for rivals in (usual, described, list(filter(is_names_file, files))):
        if configs := [config for file in rivals if (config := read_config(file))]:
            if other := next((c for c in configs if c.names != configs[0].names), None):
                raise FewlabelError(
                    f"{configs[0].path} and {other.path} name the classes differently. Give the "
                    "right .yaml or .data file as DATA, or move the wrong file away."
                )
            return configs[0]
    return None


def nearest_config(folder: Path, root: Folder) -> Config | None:
    """For a folder of label files: LabelImg keeps a list of names in each.

    Where `root` is only a split, the search goes on above it.
    """
    top = root.path
    while split_mentioned(top.name) or means_images(top.name):
        top = top.parent
    places = [place for place in (folder, *folder.parents) if place.is_relative_to(top)]
    listings = [sorted(place.glob("[!.]*.*")) for place in places]
    return next(filter(None, map(config_among, [*listings, files_in(root, "")])), None)


def read_config(path: Path) -> Config | None:
    """None if the file is about something else."""
    if not path.is_file() or path.stat().st_size > _LARGEST:
        return None
    if is_names_file(path):
        return Config(path, distinct(names)) if (names := read_lines(path)) else None
    if not re.search(r"\bnames\W*[:=]", read_text(path, quiet=True)):
        return None
    content = _darknet_data(path) if path.suffix.lower() == ".data" else _yaml(path)
    if not isinstance(content, dict) or not content.get("names"):
        return None
    entries = [
        (split, entry)
        for key, value in content.items()
        if (split := split_named(str(key)))
        for entry in (value if isinstance(value, list) else [value])
        if isinstance(entry, str) and entry
    ]
    names = distinct(_names(content["names"], path))
    return Config(path, names, entries, str(content.get("path") or ""), "kpt_shape" in content)


def _yaml(path: Path) -> Any:
    import yaml

    try:
        return yaml.safe_load(read_text(path))
    except (yaml.YAMLError, ValueError) as error:
        raise FewlabelError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from None


def _darknet_data(path: Path) -> dict[str, str]:
    pairs = (line.partition("=") for line in read_lines(path) if line[0] not in "#;")
    return {key.strip(): value.partition(" #")[0].strip() for key, _, value in pairs}


def _names(names: Any, path: Path) -> list[str]:
    if isinstance(names, str):
        if (file := find(names, path.parent, local=True)) is None:
            raise FewlabelError(f"{path}: the file of names, {names}, was not found.")
        return read_lines(file)
    if isinstance(names, dict) and all(re.fullmatch(r"\d{1,5}", str(key)) for key in names):
        by_id = {int(key): name for key, name in names.items()}
        names = [by_id.get(index, str(index)) for index in range(max(by_id) + 1)]
    if not isinstance(names, list):
        raise FewlabelError(f"{path}: 'names' must list the classes, or map numbers to them.")
    for index, name in enumerate(names):
        if type(name) not in (str, int, float):  # YAML reads `no` and `off` as False
            raise FewlabelError(f"{path}: class {index} reads as {name}. Put its name in quotes.")
    return [str(name).strip() for name in names]


def listed_images(file: Path, local: bool) -> list[Path]:
    """A missing image stays in, so that the survey names it among the unreadable."""
    folder = file.parent
    return [find(line, folder, local) or plain(folder / line) for line in read_lines(file)]


def find(written: str, folder: Path, local: bool) -> Path | None:
    """A path that may start on another machine, or in the folder from which a trainer was run.

    With `local`, what lies in `folder` comes before the original from which it was copied.
    """
    return next(map(plain, filter(os.path.exists, _readings(written, folder, local))), None)


def _readings(written: str, folder: Path, local: bool) -> Iterator[Path]:
    path = Path(written.replace("\\", "/"))
    parts = [part for part in path.parts if part not in ("..", path.anchor)]
    if not path.is_absolute():
        yield folder.joinpath(*parts)  # Roboflow writes ../train for a folder beside the file
    if not local:
        yield folder / path
    for start in range(len(parts)):
        yield folder.joinpath(*parts[start:])
    yield folder / path
    for start in range(len(parts) - 1):
        yield folder.parent.joinpath(*parts[start:])
