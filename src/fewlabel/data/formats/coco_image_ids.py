"""The ids that a COCO dataset gives its images, so that COCO's tools can score our output."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from fewlabel.data.read import read_dataset
from fewlabel.errors import FewlabelError


def coco_image_ids(paths: Sequence[Path]) -> dict[Path, int]:
    """Read the id of each resolved path, from a file beside the images or in `annotations/`."""
    folders = {path.absolute().parent for path in paths}
    if len(folders) != 1:  # the ids of several files would clash
        return {}
    (folder,) = folders
    apart = (
        p for p in folder.parent.glob("annotations/instances*.json") if p.stem.endswith(folder.name)
    )
    for file in (*sorted(folder.glob("*.json")), *apart):
        with suppress(FewlabelError):  # not COCO
            samples = read_dataset([file]).samples()
            pairs = ((s.source, s.annotation.image_id) for s in samples if s.annotation is not None)
            return {
                path.resolve(): i for path, i in pairs if isinstance(path, Path) and i is not None
            }
    return {}
