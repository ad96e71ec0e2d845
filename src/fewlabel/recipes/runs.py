"""The folder in which an unfinished run keeps its plan and checkpoints."""

from collections.abc import Callable
from pathlib import Path

from fewlabel.cache import Entry, digest, file_stamp
from fewlabel.cache.entries import RUNS
from fewlabel.data.dataset import Sample
from fewlabel.data.images import attempt
from fewlabel.data.survey import content_digest
from fewlabel.outputs import replacing
from fewlabel.recipes.intake import Intake
from fewlabel.recipes.options import Options
from fewlabel.recipes.plan import Plan
from fewlabel.runtime.model import Model

_VERSION = "2"  # a change to what a checkpoint holds needs a new one


def run_folder(intake: Intake, options: Options, output: Path | None) -> Entry:
    """Any change to an image, a label, a group or an option gives another folder."""
    backbone = options.backbone
    parts = [
        _VERSION,
        options.model_dump_json(exclude={"backbone", "extend", "teacher"}),
        digest(*map(_unlabeled_key, intake.unlabeled)),
        options.elder.key if options.elder else "",
        str(backbone if isinstance(backbone, str | Path) else type(backbone)),
        backbone.key if isinstance(backbone, Model) else "",
        repr(intake.classes),
        str(output and output.resolve()),
    ]
    for part in (intake.train, intake.val, intake.test):
        rows = zip(part.samples, part.groups.tolist(), strict=True)
        parts.append(digest(*(_sample_key(sample, group) for sample, group in rows)))
    return Entry(RUNS, digest(*parts))


def _unlabeled_key(sample: Sample) -> str:
    """Files are not read here, since a run may use few of a large pool."""
    source = sample.source
    return file_stamp(source) if isinstance(source, Path) else str(attempt(content_digest, source))


def _sample_key(sample: Sample, group: int) -> str:
    boxes = sample.annotation
    places = () if boxes is None else (boxes.boxes.tobytes(), boxes.ignored.tobytes())
    return digest(f"{sample.surveyed.digest} {group} {sample.labels}", *places)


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
