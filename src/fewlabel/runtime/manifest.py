"""The content of `model.json`."""

from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, model_validator

from fewlabel.data.preprocess import Preprocessing

FORMAT = 3  # `store.migration` converts the earlier ones
MAX_SIDE = 4096  # of a network's input

Precision = Literal["auto", "float32", "bf16", "int8"]
Pooling = Literal["class", "mean", "max"]
WeightsField = Literal[  # of `darknet.layout.WeightsRecord`
    "major", "minor", "revision", "seen", "seen_bytes", "batchnorm_bias", "layer_count"
]


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class DarknetSource(Record):
    """What it takes, beside the tensors, to write Darknet's files again."""

    cfg: str  # a character for each byte, since comments come in any encoding
    weights: dict[WeightsField, Any]

    @property
    def text(self) -> str:
        return self.cfg.encode("latin-1").decode(errors="surrogateescape")


class Tower(Record):
    """One backbone, from images to a vector of features."""

    source: Literal["timm", "torchvision", "darknet", "module"]
    name: str
    size: tuple[int, int]  # width and height; a tower may look at a smaller image than the model
    channels: int = 3
    taps: tuple[tuple[int, Pooling], ...] = ()  # the blocks that a transformer is read at
    widths: tuple[int, ...] = ()  # of the features: one for each tap, or one in all
    multiply_adds: int = 0  # for one image
    head_name: str | None = None  # the layer of the original network that a linear head replaces
    head_shape: tuple[int, ...] = ()  # of that layer's weight
    darknet: DarknetSource | None = None


class Towers(Record):
    """Backbones side by side, whose joined features feed a head."""

    kind: Literal["towers"] = "towers"
    towers: tuple[Tower, ...]

    @property
    def name(self) -> str:
        return "+".join(tower.name for tower in self.towers)


class DarknetModel(Record):
    """A whole Darknet network, with its own heads."""

    kind: Literal["darknet"] = "darknet"
    name: str
    darknet: DarknetSource


class MapSource(Record):
    tower: Tower
    modules: tuple[str, ...] = ()  # whose outputs are read; none for a transformer
    block: int = -1  # at which a transformer is read
    scale: float = 1  # of the image that a transformer sees


class DenseDetector(Record):
    """An anchor-free head on the maps of frozen backbones."""

    kind: Literal["dense"] = "dense"
    sources: tuple[MapSource, ...]
    stride: int
    width: int  # of the head
    classes: int
    channels: tuple[int, ...] = ()  # of each map
    map_values: int = 0  # for one image
    multiply_adds: int = 0  # of the backbones

    @property
    def name(self) -> str:
        return "+".join(source.tower.name for source in self.sources)


Architecture = Annotated[Towers | DarknetModel | DenseDetector, Field(discriminator="kind")]


class Suppression(Record):
    """How a detector's boxes are thinned; see `boxes.suppression.suppress`."""

    threshold: float = 0.25
    overlap: float = 0.45
    distance_exponent: float | None = None


class Tiling(Record):
    """Images are scaled, then cut into tiles of the network's size."""

    scale: Annotated[float, Field(gt=0, le=2)]
    overlap: int  # px, after scaling
    whole_from: float | None = None  # objects longer than this, in source px, need the whole image


class Regions(Record):
    """R-CNN: proposals are warped to the network's size, and its head scores and moves them."""

    proposals: Annotated[int, Field(gt=0, le=10_000)]  # the most for one image
    side: Annotated[
        int, Field(gt=0, le=MAX_SIDE)
    ]  # the longer side at which the image is searched, in px
    context: float  # the margin round a warped region, as a share of its size
    scorer: Literal["svm", "softmax"]


class Score(Record):
    """How good a model is, and how that is known."""

    metric: str
    value: float | None  # None where there are too few labels to tell
    interval: tuple[float, float] | None  # 95%
    images: int
    source: str  # which images were scored, and by which model
    worst_class: str | None = None
    worst_recall: float | None = None


class Promise(Record):
    """A class is the answer wherever its probability reaches the threshold."""

    class_id: int
    recall: float  # that was asked for
    threshold: float
    examples: int  # held out, of the class
    needed: int  # with fewer examples, the recall is not promised
    false_alarms: float | None = None  # the share of other held-out images called this class
    usual_false_alarms: float | None = None  # the same, without the threshold
    contested: bool = False  # another class's threshold takes examples that this one needs

    def unchecked(self) -> Self:
        """For another model, which keeps the threshold, though nothing shows that it holds."""
        unknown = {"false_alarms": None, "usual_false_alarms": None, "contested": False}
        return self.model_copy(update=unknown | {"examples": 0})


class Caution(Record):
    """When a classifier is unsure, and which classes it must not miss."""

    least_confidence: float = 0.5
    farthest: float | None = None  # from the model's exemplars
    promises: tuple[Promise, ...] = ()

    def decide(self, probabilities: np.ndarray) -> np.ndarray:
        """The likeliest of the classes that reach their threshold, or else the likeliest of all."""
        thresholds = np.full(probabilities.shape[-1], np.inf)
        for promise in self.promises:
            thresholds[promise.class_id] = promise.threshold
        # A bonus of 1 would tie a tiny probability with a certain one, once they are rounded.
        return (probabilities + 2 * (probabilities >= thresholds)).argmax(-1)


class Manifest(Record):
    format: int = FORMAT
    task: Literal["classify", "detect", "backbone"]
    classes: tuple[str, ...]
    architecture: Architecture
    preprocessing: Preprocessing
    precision: Precision = "auto"  # of prediction, unless the user says otherwise
    suppression: Suppression | None = None
    tiling: Tiling | None = None
    regions: Regions | None = None
    caution: Caution = Caution()
    category_ids: dict[str, int] = {}  # COCO's, by class
    training: dict[str, Any] = {}
    score: Score | None = None

    @model_validator(mode="after")
    def _within_limits(self) -> Self:
        sides = [self.preprocessing.width, self.preprocessing.height]
        if isinstance(self.architecture, Towers):
            sides += [side for tower in self.architecture.towers for side in tower.size]
        if max(sides) > MAX_SIDE:
            raise ValueError(f"an input of {max(sides):,} px is over the limit of {MAX_SIDE:,}")
        if self.tiling and not 0 <= self.tiling.overlap <= min(sides) / 2:
            raise ValueError("tiles overlap by at most half of their size")
        if not all(0 <= p.class_id < len(self.classes) for p in self.caution.promises):
            raise ValueError("a promise names a class that the model lacks")
        return self
