"""The state of an unfinished run. Its file's name holds its digest, so damage is seen."""

import io
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from fewlabel.atomic_write import replacing
from fewlabel.cache import digest, file_digest


@dataclass(frozen=True)
class Checkpoint:
    folder: Path  # named after the data, the options and the starting weights

    def load(self) -> dict[str, Any] | None:
        for path in sorted(self._saved(), reverse=True):
            if path.stem.endswith(file_digest(path)):
                return torch.load(path, map_location="cpu", weights_only=True)
        return None

    def save(self, step: int, state: dict[str, Any]) -> None:
        content = io.BytesIO()  # written by Python, a full disk is an OSError like any other
        torch.save(state, content)
        newest = self.folder / f"{step:09}-{digest(content.getbuffer())}.pt"
        with replacing(newest) as draft:
            draft.write_bytes(content.getbuffer())
        for path in self._saved():
            if path != newest:
                path.unlink(missing_ok=True)

    def _saved(self) -> list[Path]:
        return list(self.folder.glob("[0-9]*-*.pt"))
