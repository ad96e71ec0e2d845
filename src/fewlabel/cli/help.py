"""The layout of each command's `--help`: its options in groups, and then its examples."""

from typing import Any

from typer.core import TyperCommand

# An option that is in none of these groups is listed first, under "Options".
GROUPS = {
    "Reading the data": "every group missing_labels label_column label_pattern encoding",
    "For one kind of model": "recall false_alarms scorer iou across_classes",
    "The network": "backbone student weights pretrained head size normalize",
    "Training": "temperature teacher_weight label_weight rounds epochs batch_size optimizer lr "
    "backbone_lr flips colour",
    "Time and hardware": "budget precision device seed",
}
_MOST_UNGROUPED = 10  # a shorter list reads better whole

EXAMPLES = {
    "train": (
        "train photos -o model",
        "train photos --unlabeled more-photos --budget 2m -o model",
    ),
    "distill": ("distill model photos more-photos -o student",),
    "demo": ("demo -o my-demo",),
    "predict": ("predict model new-photos", "predict model new-photos -o answers.csv"),
    "explain": ("explain model new-photos -o explained",),
    "evaluate": ("evaluate model test-photos -o report.html",),
    "inspect": ("inspect photos -o report.html", "inspect model"),
    "suggest": ("suggest photos -n 20", "suggest photos -n 20 --model model -o batch"),
    "label": ("label photos -o labels.csv --classes cat,dog",),
    "import": ("import yolov4-tiny.cfg yolov4-tiny.weights --names coco.names -o detector",),
    "export": ("export model -o model.onnx",),
    "cache": ("cache", "cache --clear"),
}


class GroupedCommand(TyperCommand):
    """A command whose help has groups and examples. Typer's own groups need rich, which is slow.

    Contexts and formatters are untyped, since only some versions of typer take them from click.
    """

    def format_options(self, ctx: Any, formatter: Any) -> None:
        parameters = self.get_params(ctx)
        titles = {name: title for title, names in GROUPS.items() for name in names.split()}
        if len(parameters) <= _MOST_UNGROUPED:
            titles = {}
        sections: dict[str, list[tuple[str, str]]] = {
            title: [] for title in ("Arguments", "Options", *GROUPS)
        }
        for parameter in parameters:
            other = "Arguments" if parameter.param_type_name == "argument" else "Options"
            if row := parameter.get_help_record(ctx):
                sections[titles.get(parameter.name or "", other)].append(row)
        for title, rows in sections.items():
            if rows:
                with formatter.section(title):
                    formatter.write_dl(rows)

    def format_epilog(self, ctx: Any, formatter: Any) -> None:
        with formatter.section("Examples"):
            for example in EXAMPLES.get(self.name or "", ()):
                formatter.write(f"  fewlabel {example}\n")  # unwrapped, so that it can be pasted
