"""The table of tasks. Nothing outside this package asks which task it has."""

from functools import cache
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from fewlabel.errors import FewlabelError

if TYPE_CHECKING:
    from fewlabel.tasks.base import Task

# A task is imported when it is first used, so that none slows the start of another.
TASKS = {
    "classify": "fewlabel.tasks.classify.task:Classification",
    "multilabel": "fewlabel.tasks.multilabel.task:MultilabelClassification",
    "detect": "fewlabel.tasks.detect.task:ObjectDetection",
    "anomaly": "fewlabel.tasks.anomaly.task:AnomalyDetection",
    "segment": "fewlabel.tasks.segment.task:SemanticSegmentation",
}


def check_task_name(name: str) -> None:
    """Refuse a name that is not in the table."""
    if name not in TASKS:
        raise FewlabelError(f"'{name}' is not a task. The tasks are {', '.join(TASKS)}.")


@cache
def get_task(name: str) -> "Task":
    """Return the task of this name."""
    check_task_name(name)
    return resolve_name(TASKS[name])()
