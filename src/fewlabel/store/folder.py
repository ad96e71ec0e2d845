"""The model folder.

New files are written to `.new/`, which is renamed `.ready/` once all are on the disk, and then
moved up. A reader looks in `.ready/` first, so at any moment it sees one whole model.
"""

import json
import os
import shutil
from pathlib import Path

import pydantic
import safetensors
import safetensors.numpy

from fewlabel.errors import FewlabelError
from fewlabel.outputs import flush, writing
from fewlabel.runtime.exemplars import Exemplars
from fewlabel.runtime.head import Head
from fewlabel.runtime.manifest import FORMAT, Manifest, Towers
from fewlabel.runtime.model import HEAD, Model
from fewlabel.runtime.network import Network, prefixed, under
from fewlabel.store.migration import migrate

MANIFEST, WEIGHTS, GRAPH = "model.json", "model.safetensors", "graph.onnx"
REPORT, PSEUDO_LABELS = "report.html", "pseudo_labels.csv"
MAX_BYTES = 2_000_000_000  # of weights; what one ONNX file can hold
_NEW, _READY = ".new", ".ready"
_EXEMPLARS, _LEARNED = "exemplars.", "learned_images"


def is_model(folder: Path) -> bool:
    return _current(folder, MANIFEST).is_file()


def check_destination(folder: Path, overwrite: bool) -> None:
    """Refuse before the work is done, not after."""
    if _is_ours(folder):
        if not overwrite:
            raise FewlabelError(
                f"{folder} holds a model. Choose another name, or pass --overwrite."
            )
    elif folder.exists() and (
        not folder.is_dir() or any(not p.name.startswith(".") for p in folder.iterdir())
    ):
        raise FewlabelError(f"{folder} exists and is not a model folder. Choose another name.")
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise FewlabelError(f"cannot write in {nearest}. Choose another place.")


def save_model(model: Model, folder: Path, overwrite: bool = False) -> None:
    check_destination(folder, overwrite)
    exemplars = prefixed(_EXEMPLARS, model.exemplars.tensors() if model.exemplars else {})
    tensors = model.weights | exemplars | {_LEARNED: model.learned}
    description = json.dumps(model.manifest.model_dump(), indent=2, ensure_ascii=False) + "\n"
    # A file name that is not UTF-8 leaves surrogates, which JSON can spell only as escapes.
    files = {MANIFEST: description.encode(errors="backslashreplace")}
    files[WEIGHTS] = safetensors.numpy.save(tensors)
    if model.network.graph is not None:
        files[GRAPH] = model.network.graph
    files |= model.papers

    _move_up(folder)
    staging = folder / _NEW
    shutil.rmtree(staging, ignore_errors=True)
    staging.mkdir(parents=True)
    try:
        with writing(folder, staging):
            for name, content in files.items():
                (staging / name).write_bytes(content)
                flush(staging / name)
            staging.rename(folder / _READY)
    finally:
        shutil.rmtree(staging, ignore_errors=True)
    _move_up(folder)
    for name in {GRAPH, REPORT, PSEUDO_LABELS} - files.keys():
        (folder / name).unlink(missing_ok=True)


def load_model(folder: Path) -> Model:
    manifest = _read_manifest(folder)
    architecture = manifest.architecture
    towers = Network(architecture, manifest.preprocessing, {}).towers
    try:
        if _current(folder, WEIGHTS).stat().st_size > MAX_BYTES:
            raise FewlabelError(f"the weights in {folder} are over the limit of 2 GB.")
        tensors = safetensors.numpy.load_file(_current(folder, WEIGHTS))
        learned = tensors.pop(_LEARNED)
        kept = under(_EXEMPLARS, tensors)
        exemplars = Exemplars(**kept) if kept else None
        own = any(tower.source == "module" for tower in towers)
        graph = _current(folder, GRAPH).read_bytes() if own else None
        head = Head.from_tensors(under(HEAD, tensors)) if isinstance(architecture, Towers) else None
    except (OSError, KeyError, TypeError, safetensors.SafetensorError) as error:
        raise FewlabelError(
            f"{folder} is incomplete or damaged ({error}). Copy it again."
        ) from error
    is_classifier = manifest.task == "classify"
    if head and (
        not head.layers or (is_classifier and len(head.layers[-1][1]) != len(manifest.classes))
    ):
        raise FewlabelError(f"the classes in {folder / MANIFEST} do not fit the model's weights.")
    body = {name: t for name, t in tensors.items() if not name.startswith((HEAD, _EXEMPLARS))}
    paths = (_current(folder, name) for name in (REPORT, PSEUDO_LABELS))
    papers = {path.name: path.read_bytes() for path in paths if path.is_file()}
    network = Network(architecture, manifest.preprocessing, body, graph)
    return Model(manifest, network, head, learned, papers, exemplars)


def _is_ours(folder: Path) -> bool:
    """Other programs write a `model.json` too."""
    return is_model(folder) and b'"preprocessing"' in _current(folder, MANIFEST).read_bytes()


def _read_manifest(folder: Path) -> Manifest:
    path = _current(folder, MANIFEST)
    if not path.is_file():
        cause = f"has no {MANIFEST}" if folder.exists() else "does not exist"
        raise FewlabelError(f"{folder} {cause}. Give the folder that `train` or `import` wrote.")
    try:
        content = json.loads(path.read_bytes())
        if isinstance(content, dict) and content.get("format", FORMAT) not in (1, 2, FORMAT):
            raise FewlabelError(f"{folder} has the format {content['format']}. Upgrade fewlabel.")
        return Manifest.model_validate(migrate(content))
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))
        raise FewlabelError(f"{path} is not valid: {place} {first['msg']}.") from error
    except ValueError as error:
        raise FewlabelError(f"{path} is not valid JSON: {error}.") from error


def _current(folder: Path, name: str) -> Path:
    ready = folder / _READY / name
    return ready if ready.exists() else folder / name


def _move_up(folder: Path) -> None:
    if (ready := folder / _READY).is_dir():
        for path in ready.iterdir():
            path.replace(folder / path.name)
        ready.rmdir()
