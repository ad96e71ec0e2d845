"""The user's options as a request for a backbone."""

from collections.abc import Sequence
from pathlib import Path

from fewlabel.backbones.request import Request
from fewlabel.data.dataset import Sample
from fewlabel.data.images import Window
from fewlabel.data.statistics import channel_statistics
from fewlabel.errors import FewlabelError
from fewlabel.recipes.options import Options
from fewlabel.runtime.model import Model
from fewlabel.store.folder import is_model, load_model


def given_backbone(options: Options) -> object:
    """A model folder as its `Model`, a weights file as its path, and anything else as it is."""
    backbone = options.backbone
    if not isinstance(backbone, str | Path):
        return backbone
    path = Path(backbone).expanduser()
    if is_model(path):
        return load_model(path)
    if path.is_file():
        return path
    if isinstance(backbone, Path):
        raise FewlabelError(
            f"the backbone {backbone} is neither a weights file nor a model folder."
        )
    return backbone


def backbone_request(options: Options, samples: Sequence[Sample], window: Window | None) -> Request:
    """Its `backbone` is None where the user left the choice to the recipe."""
    backbone = given_backbone(options)
    statistics = channel_statistics(samples, window) if options.normalize == "dataset" else None
    return Request(
        backbone.network if isinstance(backbone, Model) else backbone,
        options.size,
        options.weights,
        options.pretrained,
        options.seed,
        statistics,
    )
