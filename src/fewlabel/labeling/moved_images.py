"""Finding the images of saved answers after their folder was renamed or moved."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from pathlib import Path

from fewlabel.cache import file_digest

_ENOUGH = 0.9  # of a vanished folder's answers must be found, where only names can tell


def find_moved(
    answered: Collection[str],
    images: Mapping[str, Path],
    folder: Path,
    table: Path,
    digests: Mapping[str, str],
) -> dict[str, str]:
    """Return the new name of each answered image that is now among the `images` of `folder`.

    It has the same path inside the folder, and the same content if its digest is known.
    """
    lost = [name for name in answered if name not in images]
    inside = {
        path.relative_to(folder).as_posix(): name
        for name, path in images.items()
        if name not in answered and path.is_relative_to(folder)
    }
    by_old_folder: dict[str, dict[str, str]] = defaultdict(dict)
    for name in lost:
        parts = name.replace("\\", "/").split("/")
        for depth in range(len(parts)):
            if new := inside.get("/".join(parts[depth:])):
                by_old_folder["/".join(parts[:depth])][name] = new
    if not by_old_folder:
        return {}
    old_folder, found = max(by_old_folder.items(), key=lambda entry: len(entry[1]))
    within = [name for name in lost if name.replace("\\", "/").startswith(old_folder)]

    def is_same(old: str, new: str) -> bool:
        if (path := table.parent / old).exists():  # another folder's image keeps its answer
            return path.samefile(images[new])
        if old in digests:
            return digests[old] == file_digest(images[new])
        return len(found) >= _ENOUGH * len(within)

    return {old: new for old, new in found.items() if is_same(old, new)}
