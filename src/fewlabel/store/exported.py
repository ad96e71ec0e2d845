"""What the writers of files for other programs share."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fewlabel.runtime.manifest import Manifest


@dataclass(frozen=True)
class Exported:
    """The files that an export wrote."""

    files: list[Path]
    notes: list[str]  # what was checked, or changed


def usage(manifest: Manifest) -> dict[str, Any]:
    """Return what a program needs to know to feed the network and read its answers."""
    facts = {
        "task": manifest.task,
        "classes": manifest.classes,
        "preprocessing": manifest.preprocessing.model_dump(),
    }
    return facts | manifest.postprocess.usage(manifest.classes)
