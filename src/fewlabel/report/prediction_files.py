"""What `predict -o` writes: a table, JSON lines, labels, counts, or pictures with the answers."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path

from fewlabel.data.writing.overwrite import replacing_files
from fewlabel.errors import FewlabelError
from fewlabel.runtime.model import Model
from fewlabel.runtime.prediction import Prediction
from fewlabel.text import with_article


def write_predictions(
    predictions: Iterable[Prediction],
    paths: Sequence[Path],
    model: Model,
    output: Path,
    format: str | None,
    overwrite: bool,
    run: str,
) -> None:
    """Write the predictions for `paths`. The output is checked before the first is made.

    `run` names the model and its options, so that pictures of an interrupted run are known again.
    """
    task = model.task
    by_suffix = {"": "pictures", ".jsonl": "jsonl", **task.suffixes}
    format = format or by_suffix.get("" if output.is_dir() else output.suffix.lower())
    if format is None:
        raise FewlabelError(f"cannot write {output}. Give a .csv, .json or .jsonl, or a folder.")
    if format == "pictures":
        from fewlabel.report.prediction_pictures import write_pictures

        write_pictures(predictions, paths, model.manifest, output, overwrite, run)
    elif format == "jsonl":
        with (
            replacing_files(output, overwrite=overwrite, inputs=paths) as (draft,),
            draft.open("w", encoding="utf-8") as file,
        ):
            file.writelines(json.dumps(p.as_json()) + "\n" for p in predictions)
    elif format in task.formats:
        task.write_predictions(predictions, paths, model, output, format, overwrite)
    else:
        formats = ", ".join(("pictures", "jsonl", *task.formats))
        raise FewlabelError(
            f"{with_article(task.model_noun)} has no format {format}. It writes {formats}."
        )
