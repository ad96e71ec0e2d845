"""Which task a run has: the one that was asked for, or else the one that its data tells."""

from fewlabel.data.dataset import Dataset
from fewlabel.errors import FewlabelError
from fewlabel.progress import log
from fewlabel.tasks import get_task


def check_task(dataset: Dataset, asked: str | None) -> None:
    """Refuse labels that do not fit the task that was asked for."""
    if asked not in (None, dataset.task):
        raise FewlabelError(
            f"--task {asked} needs data that has {get_task(asked).label_phrase}, but this data has "
            f"{get_task(dataset.task).label_phrase}. Give other data, or leave --task out."
        )


def announce_task(name: str, asked: str | None) -> None:
    """Say which task the run takes, and why."""
    if asked:
        log.info(f"Task: {name}.")
    else:
        log.info(f"Task: {name}, since the data has {get_task(name).label_phrase}.")
