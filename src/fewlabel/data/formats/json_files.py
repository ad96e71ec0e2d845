"""Telling COCO's JSON from Label Studio's, and from any other."""

import re
from collections.abc import Sequence
from pathlib import Path

from fewlabel.data.files import Folder
from fewlabel.data.formats.box_labels import BoxLabels
from fewlabel.data.formats.coco import has_boxes, read_coco
from fewlabel.data.formats.label_studio import holds_tasks, read_tasks
from fewlabel.data.formats.labeled_image import CREDIT
from fewlabel.data.formats.places import files_of_many
from fewlabel.data.text import EncodingError, load_json
from fewlabel.errors import FewlabelError

_USUAL_NAME = re.compile(r"coco|instances|annotation|^project-\d", re.IGNORECASE)


def read_json_folder(root: Folder, images: Sequence[Path]) -> list[BoxLabels]:
    """In each of the two formats. Other JSON files, and our own predictions, are passed over."""
    coco, tasks = BoxLabels("COCO"), BoxLabels("Label Studio")
    files = files_of_many(root, ".json", images)
    # The original keeps captions, keypoints and stuff beside its instances.
    for file in [file for file in files if file.name.startswith("instances")] or files:
        try:
            content = load_json(file)
        except FewlabelError as error:
            if isinstance(error, EncodingError) or _USUAL_NAME.search(file.name):
                coco.errors.append(error)
            continue
        if holds_tasks(content):
            read_tasks(content, file, root, tasks)
        elif has_boxes(content) and CREDIT not in str(content.get("info")):
            read_coco(content, file, root, coco)
    return [coco, tasks]


def read_json_file(file: Path) -> BoxLabels:
    if holds_tasks(content := load_json(file)):
        read_tasks(content, file, None, labels := BoxLabels("Label Studio"))
    elif has_boxes(content):
        read_coco(content, file, None, labels := BoxLabels("COCO"))
    else:
        raise FewlabelError(
            f"{file} is not a COCO file of boxes, nor Label Studio's export. COCO needs the lists "
            "'images', 'categories' and 'annotations', with a 'bbox' in each annotation."
        )
    return labels
