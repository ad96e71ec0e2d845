"""What a user can ask of `train`."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import pydantic
from pydantic import ConfigDict, Field, PositiveInt, field_validator

from fewlabel.classify.probe import HeadKind
from fewlabel.data.read_options import MissingLabels, ReadOptions
from fewlabel.errors import FewlabelError
from fewlabel.runtime.manifest import Precision, Record
from fewlabel.runtime.model import Model
from fewlabel.training.schedule import Optimizer

MethodName = Literal["auto", "probe", "finetune", "pseudo-label", "self-train", "yolo", "rcnn"]
Rate = Annotated[float, Field(ge=0, allow_inf_nan=False)]

TEACHING = ("pseudo-label", "self-train")
_NUMBER = r"(\d+(?:\.\d+)?)\s*"
# The last unit may be left out, and is then the next smaller one: 1h30 is 1h30m.
_DURATION = re.compile(
    rf"(?:{_NUMBER}h\s*)?(?:{_NUMBER}(?:min|m)\s*)?(?:{_NUMBER}(s)?)?", re.IGNORECASE
)
_FINETUNE_ONLY = ("lr", "backbone_lr", "epochs", "batch_size", "optimizer")


class Options(Record):
    """None leaves a choice to the recipe."""

    model_config = ConfigDict(extra="forbid")

    method: MethodName = "auto"
    pool: bool = True
    rounds: Annotated[int, Field(ge=1, le=20)] | None = None
    extend: Any = None  # a model folder, then its `Model`
    recall: dict[str, Annotated[float, Field(gt=0, lt=1)]] = Field(default_factory=dict)
    teacher: Any = None  # the `Model` that `distill` was given
    temperature: Annotated[float, Field(gt=0, le=100)] | None = None
    teacher_weight: Rate | None = None
    label_weight: Rate | None = None
    backbone: Any = None
    weights: Path | None = None
    pretrained: bool = True
    head: HeadKind = "linear"
    scorer: Literal["svm", "softmax"] | None = None
    size: Annotated[int, Field(ge=8, le=2048)] | None = None
    normalize: Literal["backbone", "dataset"] = "backbone"
    lr: Rate | None = None
    backbone_lr: Rate | None = None
    epochs: Annotated[float, Field(gt=0, allow_inf_nan=False)] | None = None
    batch_size: PositiveInt | None = None
    optimizer: Optimizer | None = None
    flips: bool | None = None
    colour: bool | None = None
    budget: Annotated[float, Field(gt=0, allow_inf_nan=False)] | None = None  # seconds
    precision: Precision = "auto"
    device: str = "auto"
    group: str | None = None
    missing_labels: MissingLabels = "unlabeled"
    label_column: str | None = None
    label_pattern: str | None = None
    encoding: str | None = None
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0

    @field_validator("budget", mode="before")
    @classmethod
    def _duration(cls, value: object) -> object:
        if not isinstance(value, str):
            return value
        if not (found := _DURATION.fullmatch(value.strip())) or not found[0]:
            raise ValueError("write a time such as 90s, 2m or 1h30m")
        hours, minutes, seconds, unit = found.groups()
        if hours and not minutes and not unit:
            minutes, seconds = seconds, None
        return 3600 * float(hours or 0) + 60 * float(minutes or 0) + float(seconds or 0)

    @property
    def finetune_settings(self) -> list[str]:
        """The flags that were given and that only fine-tuning uses."""
        return [_flag(name) for name in _FINETUNE_ONLY if getattr(self, name) is not None]

    @property
    def network_settings(self) -> list[str]:
        """The flags that were given and that make or train a network."""
        names = ("backbone", "pretrained", "size", "normalize", "head")
        changed = [n for n in names if getattr(self, n) != type(self).model_fields[n].default]
        return [*map(_flag, changed), *self.finetune_settings]

    @property
    def prediction_precision(self) -> Precision:
        """What the model stores. Not every machine has bf16, so that is left to each."""
        return "auto" if self.precision == "bf16" else self.precision

    @property
    def reading(self) -> ReadOptions:
        return ReadOptions(
            self.group, self.missing_labels, self.label_column, self.label_pattern, self.encoding
        )

    @property
    def elder(self) -> Model | None:
        """The model that is extended or distilled, whose classes keep their ids."""
        return self.extend or self.teacher

    def as_history(self) -> dict[str, Any]:
        """Without the paths of the machine that trained."""
        return self.model_dump(mode="json", exclude={"backbone", "weights", "extend", "teacher"})

    def check_task(self, task: str) -> None:
        if self.elder and self.elder.manifest.task != task:
            needed = "boxes" if self.elder.manifest.task == "detect" else "a class for each image"
            raise FewlabelError(f"the labels that go with this model are {needed}.")
        own = ("yolo", "rcnn") if task == "detect" else ("probe", "finetune")
        if self.method not in ("auto", *own, *TEACHING):
            labels = "boxes" if task == "detect" else "a class for each image"
            raise FewlabelError(
                f"this data has {labels}, so the method is auto, {own[0]}, {own[1]}, "
                "pseudo-label or self-train."
            )
        if (
            task == "classify"
            and self.method == "pseudo-label"
            and (flags := self.finetune_settings)
        ):
            raise FewlabelError(f"{flags[0]} has no effect on a probe. Use --method self-train.")
        if task == "detect" and self.head != "linear":
            raise FewlabelError("--head is for classifiers.")
        if task == "detect" and self.recall:
            raise FewlabelError("--recall is for classifiers. A detector has --threshold.")

    @field_validator("recall", mode="before")
    @classmethod
    def _shares(cls, value: object) -> object:
        if not isinstance(value, list):
            return value or {}
        if not all("=" in text for text in value):
            raise ValueError("write a class and its share, such as defect=0.95")
        return dict(text.rsplit("=", 1) for text in value)

    @classmethod
    def checked(cls, **values: Any) -> Self:
        try:
            options = cls(**values)
        except pydantic.ValidationError as error:
            first = error.errors()[0]
            cause = first["msg"].removeprefix("Value error, ").replace("Input should", "it should")
            flag = _flag(str(first["loc"][0]))
            raise FewlabelError(f"{flag} cannot be {first['input']!r}: {cause}.") from error
        if options.method == "probe" and (flags := options.finetune_settings):
            raise FewlabelError(f"{flags[0]} has no effect on a probe. Use --method finetune.")
        if options.method in TEACHING and not options.pool:
            raise FewlabelError(f"{options.method} learns from the pool. Leave --no-pool out.")
        if options.teacher_weight == 0 and options.label_weight == 0:
            raise FewlabelError("with both weights at 0 there is nothing to learn.")
        if options.extend and options.extend.manifest.task == "backbone":
            raise FewlabelError("this model has no classes to extend. Give it as --backbone.")
        if options.scorer and options.method != "rcnn":
            raise FewlabelError("--scorer is for --method rcnn.")
        if options.weights and not (options.pretrained and options.backbone):
            raise FewlabelError("--weights needs --backbone NAME, and excludes --no-pretrained.")
        if options.weights and not options.weights.is_file():
            raise FewlabelError(f"the weights file {options.weights} does not exist.")
        return options


def _flag(name: str) -> str:
    return "--no-pretrained" if name == "pretrained" else f"--{name.replace('_', '-')}"
