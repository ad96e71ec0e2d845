"""The folder in which an unfinished run keeps its plan and checkpoints."""

from collections.abc import Callable
from pathlib import Path

from fewlabel.atomic_write import replacing
from fewlabel.cache import CacheEntry, digest, file_stamp
from fewlabel.cache.entries import RUNS
from fewlabel.data.dataset import Sample
from fewlabel.data.images.decode import attempt
from fewlabel.data.survey import content_digest
from fewlabel.pipeline.config import Config
from fewlabel.pipeline.plan import Plan
from fewlabel.pipeline.splits import Splits
from fewlabel.runtime.model import Model

_VERSION = "3"  # a change to what a checkpoint holds needs a new one


def run_folder(
    splits: Splits, config: Config, base: Model | None, output: Path | None
) -> CacheEntry:
    """Name the folder, so that any change to an image, a label, a group or an option gives another."""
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
    """Files are not read here, since a run may use few of a large pool."""
    source = sample.source
    return file_stamp(source) if isinstance(source, Path) else str(attempt(content_digest, source))


def stored_plan(folder: Path, make: Callable[[], Plan]) -> Plan:
    """A budget makes a plan depend on the machine's pace, so a resumed run must not plan again."""
    path = folder / "plan.json"
    try:
        return Plan.model_validate_json(path.read_bytes())
    except (OSError, ValueError):
        plan = make()
    with replacing(path) as draft:
        draft.write_text(plan.model_dump_json())
    return plan
