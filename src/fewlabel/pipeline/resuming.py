"""The folder in which an unfinished run keeps its plan and checkpoints."""

from collections.abc import Callable
from pathlib import Path

from fewlabel.atomic_write import replacing
from fewlabel.cache import CacheEntry, digest, file_stamp
from fewlabel.cache.entries import RUNS
from fewlabel.data.dataset import Sample
from fewlabel.data.images.decode import attempt
from fewlabel.data.survey import content_digest
from fewlabel.distributed import from_rank_zero
from fewlabel.pipeline.config import Config
from fewlabel.pipeline.plan import Plan
from fewlabel.pipeline.splits import Splits
from fewlabel.runtime.model import Model

_VERSION = "3"  # a change to what a checkpoint holds needs a new one


def run_folder(
    splits: Splits, config: Config, base: Model | None, output: Path | None
) -> CacheEntry:
    """Return the run's folder. A changed image, label, group or option gives another."""
    backbone = config.backbone.backbone
    parts = [
        _VERSION,
        ascii((config.as_history(), config.task, config.backbone.weights, splits.classes)),
        digest(*map(_unlabeled_key, splits.unlabeled)),
        base.key if base else "",
        str(backbone if isinstance(backbone, str | Path) else type(backbone)),
        backbone.key if isinstance(backbone, Model) else "",
        str(output and output.resolve()),
    ]
    return CacheEntry(RUNS, digest(*parts, splits.train.key, splits.val.key, splits.test.key))


def _unlabeled_key(sample: Sample) -> str:
    """Identify an image without reading its file, since a run may use few of a large pool."""
    source = sample.source
    return file_stamp(source) if isinstance(source, Path) else str(attempt(content_digest, source))


def stored_plan(folder: Path, make: Callable[[], Plan]) -> Plan:
    """Return the folder's plan, or make and store one. A budget makes plans differ between runs."""
    path = folder / "plan.json"
    return _read_plan(path) or _write_plan(path, make())


@from_rank_zero
def _read_plan(path: Path) -> Plan | None:
    try:
        return Plan.model_validate_json(path.read_bytes())
    except (OSError, ValueError):
        return None


@from_rank_zero
def _write_plan(path: Path, plan: Plan) -> Plan:
    with replacing(path) as draft:
        draft.write_text(plan.model_dump_json())
    return plan
