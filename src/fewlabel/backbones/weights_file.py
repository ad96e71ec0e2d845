"""A backbone's weights from a local file."""

import json
import re
from pathlib import Path

import safetensors.torch
import torch

from fewlabel.backbones.zoo import TORCHVISION, State, is_known
from fewlabel.errors import FewlabelError


def read_state(path: Path) -> State:
    """Read the tensors of a state dict or a checkpoint. The file never runs code."""
    content: object
    try:
        if path.suffix == ".safetensors":
            content = safetensors.torch.load_file(path)
        else:
            content = torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # torch raises whatever the unpickler meets
        raise FewlabelError(
            f"{path} is damaged, or holds more than tensors, and such a file could run code. "
            "Save the weights with torch.save(model.state_dict(), FILE)."
        ) from error
    for key in ("state_dict", "model_state_dict", "model"):
        if isinstance(content, dict) and isinstance(content.get(key), dict):
            content = content[key]
    entries = content.items() if isinstance(content, dict) else ()
    state = {str(k).removeprefix("module."): v for k, v in entries if isinstance(v, torch.Tensor)}
    if not state:
        raise FewlabelError(f"{path} holds no state dict.")
    return state


def architecture_of(path: Path) -> str:
    """Name a file's network, from timm's `config.json` beside it or from its own name."""
    config = path.with_name("config.json")
    if config.is_file() and path.stem in ("model", "pytorch_model"):
        try:
            settings = json.loads(config.read_bytes())
        except ValueError as error:
            raise FewlabelError(f"{config} is not valid JSON: {error}.") from error
        if name := settings.get("architecture"):
            tag = settings.get("pretrained_cfg", {}).get("tag")
            return f"{name}.{tag}" if tag else name
    if is_known(path.stem):
        return path.stem
    download = re.fullmatch(r"(\w+)-(\w+-)?[0-9a-f]{8}", path.stem)  # as torchvision names them
    if download and is_known(download[1]):
        return TORCHVISION + download[1]
    raise FewlabelError(
        f"cannot tell which network {path.name} is for. Name it: --backbone NAME --weights {path}"
    )
