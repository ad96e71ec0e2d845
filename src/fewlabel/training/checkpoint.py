"""The state of an unfinished run. Its file's name holds its digest, so damage is seen."""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from fewlabel.atomic_write import replacing
from fewlabel.cache import digest, file_digest
from fewlabel.distributed import from_rank_zero
from fewlabel.training.objective import Learner
from fewlabel.training.optimizers import Optimizers


@dataclass(frozen=True)
class Checkpoint:
    """The newest saved state of one training. Of several processes, only rank 0 has the file."""

    folder: Path  # named after the data, the options and the starting weights

    @from_rank_zero
    def load(self) -> dict[str, Any] | None:
        """Return the newest state that is undamaged."""
        for path in sorted(self._saved(), reverse=True):
            if path.stem.endswith(file_digest(path)):
                return torch.load(path, map_location="cpu", weights_only=True)
        return None

    @from_rank_zero
    def save(
        self,
        learner: Learner,
        losses: list[float],
        steps: int,
        optimizers: Optimizers | None = None,
        history: Sequence[dict[str, float]] = (),
    ) -> None:
        """Save the state after `len(losses)` of so many steps, and delete older ones."""
        state = {"learner": learner.state_dict(), "losses": losses, "steps": steps}
        state["history"] = list(history)
        if optimizers:
            state["optimizers"] = optimizers.state_dict()
        content = io.BytesIO()  # written by Python, a full disk is an OSError like any other
        torch.save(state, content)
        newest = self.folder / f"{len(losses):09}-{digest(content.getbuffer())}.pt"
        with replacing(newest) as draft:
            draft.write_bytes(content.getbuffer())
        for path in self._saved():
            if path != newest:
                path.unlink(missing_ok=True)

    def _saved(self) -> list[Path]:
        return list(self.folder.glob("[0-9]*-*.pt"))
