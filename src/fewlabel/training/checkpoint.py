"""The state of an unfinished run. Its file's name holds its digest, so damage is seen."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from fewlabel.cache import file_digest
from fewlabel.outputs import replacing


@dataclass(frozen=True)
class Checkpoint:
    folder: Path  # named after the data, the options and the starting weights

    def load(self) -> dict[str, Any] | None:
        for path in sorted(self.folder.glob("*-*.pt"), reverse=True):
            if path.stem.endswith(file_digest(path)):
                return torch.load(path, map_location="cpu", weights_only=True)
        return None

    def save(self, step: int, state: dict[str, Any]) -> None:
        unnamed = self.folder / "new.pt"
        # Through a Python file, a full disk is an OSError like any other.
        with replacing(unnamed) as draft, draft.open("wb") as file:
            torch.save(state, file)
        newest = unnamed.replace(self.folder / f"{step:09}-{file_digest(unnamed)}.pt")
        for path in self.folder.iterdir():
            if path != newest:
                path.unlink()
