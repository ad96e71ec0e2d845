"""Using a model: loading, predicting, saving and exporting."""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import get_args

import numpy as np
from PIL import Image

from fewlabel.backbones.engines import open_engine
from fewlabel.backbones.feature_cache import with_cached_features
from fewlabel.data.dataset import Sample
from fewlabel.data.files import find_images
from fewlabel.data.images.decode import Source
from fewlabel.data.layout.mask_files import find_pictures
from fewlabel.devices import choose_device
from fewlabel.distributed import sharded_map
from fewlabel.errors import FewlabelError
from fewlabel.runtime.cascade import CascadeEngine
from fewlabel.runtime.engine import Engine
from fewlabel.runtime.manifest import Manifest, Precision
from fewlabel.runtime.model import Model
from fewlabel.runtime.prediction import Prediction, predictions
from fewlabel.store.exported import Exported
from fewlabel.store.folder import load_model, save_model
from fewlabel.store.private_folder import REPORT

PathLike = str | os.PathLike[str]
Images = PathLike | Source | Iterable[PathLike | Source]


class Predictor:
    """A model that is ready to answer. `load`, `train` and `import_darknet` give one."""

    def __init__(
        self, model: Model, precision: Precision | None = None, device: str = "cpu"
    ) -> None:
        if precision not in (None, *get_args(Precision)):
            raise FewlabelError(f"the precision is one of {', '.join(get_args(Precision))}.")
        self.model = model
        self.precision = precision or model.manifest.precision
        self.device = choose_device(device)

    @property
    def manifest(self) -> Manifest:
        return self.model.manifest

    @property
    def classes(self) -> tuple[str, ...]:
        return self.manifest.classes

    @cached_property
    def engine(self) -> Engine:
        self.model.require_head()
        engine = open_engine(self.model.network, self.precision, self.device)
        engine = with_cached_features(self.model, engine)
        if light := self.model.light_model:
            first = open_engine(light.network, light.manifest.precision, self.device)
            return CascadeEngine(light, first, engine)
        return engine

    def predict(self, images: Images, *, threshold: float | None = None) -> list[Prediction]:
        """Return a prediction for each image of files, folders, Pillow images or arrays."""
        return list(self.stream(images, threshold=threshold))

    def stream(self, images: Images, *, threshold: float | None = None) -> Iterator[Prediction]:
        """Yield what `predict` returns, one at a time."""
        return self.answers(sources_of(images), threshold)

    def answers(self, sources: Iterable[Source], threshold: float | None) -> Iterator[Prediction]:
        """Yield a prediction for each single image. In a process group, each computes a part."""
        work = partial(predictions, self.model, self.engine, threshold=threshold)
        return sharded_map(work, sources)

    def __getstate__(self) -> dict[str, object]:
        return {name: vars(self)[name] for name in ("model", "precision", "device")}

    def save(self, folder: PathLike, *, overwrite: bool = False) -> None:
        """Write the model folder, and beside it whatever shows or names the training images."""
        model, artifacts = self.model, self.model.artifacts
        if artifacts.report is None and REPORT in artifacts.private:  # as in format 2
            from fewlabel.report.model_page import model_page

            report = model_page(model.manifest).without_images().html()
            model = replace(model, artifacts=replace(artifacts, report=report))
        save_model(model, as_path(folder), overwrite)

    def __repr__(self) -> str:
        name = self.manifest.architecture.name
        return f"Predictor({self.manifest.task}, {name}, {len(self.classes)} classes)"


def load(folder: PathLike, *, precision: Precision | None = None, device: str = "cpu") -> Predictor:
    """Open a model folder. Without a `precision`, the model's own is used."""
    return Predictor(load_model(as_path(folder)), precision, device)


def export(
    model: PathLike | Predictor,
    output: PathLike,
    *,
    suppress: bool = False,
    overwrite: bool = False,
) -> Exported:
    """Write `.onnx`, `.pth` or Darknet's `.weights`, by the suffix of `output`."""
    path, loaded = as_path(output), as_predictor(model).model
    suffix = path.suffix.lower()
    if suffix == ".onnx":
        from fewlabel.store.onnx_file import export_onnx

        return export_onnx(loaded, path, suppress=suppress, overwrite=overwrite)
    if suppress:
        raise FewlabelError("--suppress is for .onnx files.")
    if suffix in (".pth", ".pt"):
        from fewlabel.store.state_dict_file import export_state_dict

        return export_state_dict(loaded, path, overwrite=overwrite)
    if suffix == ".weights":
        from fewlabel.store.darknet_files import export_darknet

        return export_darknet(loaded, path, overwrite=overwrite)
    raise FewlabelError(f"cannot tell the format of {path}. End it in .onnx, .pth or .weights.")


def as_path(path: PathLike) -> Path:
    """Return a path with its `~` expanded."""
    return (path if isinstance(path, Path) else Path(path)).expanduser()


def paths_among(*arguments: object) -> list[Path]:
    """Return the arguments that are paths, and the paths in those that are lists."""
    lists = (one if isinstance(one, list | tuple) else [one] for one in arguments)
    items = (item for each in lists for item in each)
    return [as_path(item) for item in items if isinstance(item, str | os.PathLike)]


def as_backbone(backbone: object) -> object:
    """Return a predictor's model, and anything else as it is."""
    return backbone.model if isinstance(backbone, Predictor) else backbone


def as_predictor(model: PathLike | Predictor) -> Predictor:
    """Return a predictor as it is, or load one from a folder."""
    return model if isinstance(model, Predictor) else load(model)


def samples_of(images: Images) -> list[Sample]:
    """Return the images as unlabeled samples, whatever their folders are called."""
    samples = [
        Sample(source, source.as_posix() if isinstance(source, Path) else f"image {index}", None)
        for index, source in enumerate(sources_of(images, find_pictures))
    ]
    if len(samples) == 1 and isinstance(path := samples[0].source, Path) and not path.exists():
        raise FewlabelError(f"{path} does not exist. Give a folder of images.")
    if not samples:
        place = f" in {images}" if isinstance(images, str | os.PathLike) else ""
        raise FewlabelError(f"there are no images{place}.")
    return samples


def sources_of(
    images: Images, find: Callable[[Path], Iterable[Path]] = lambda path: find_images([path])
) -> Iterator[Source]:
    """Yield single images. `find` lists those of a path, and a 4-D array is a batch."""
    is_array = isinstance(images, np.ndarray) and images.ndim != 4
    alone = is_array or isinstance(images, str | os.PathLike | Image.Image)
    for image in [images] if alone else images:  # type: ignore[union-attr]
        if isinstance(image, str | os.PathLike):
            yield from find(as_path(image))
        else:
            yield image  # type: ignore[misc]
