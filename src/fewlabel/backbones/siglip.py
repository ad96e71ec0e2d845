"""SigLIP 2 base (Apache-2.0): where its weights lie, and those of its image tower."""

import numpy as np

from fewlabel.backbones.hub_tensors import HubFile
from fewlabel.data.channel_statistics import Triple
from fewlabel.distributed.collectives import from_rank_zero
from fewlabel.progress import log
from fewlabel.runtime.manifest import Pooling

SIGLIP = "vit_base_patch16_siglip_224.v2_webli"  # timm's name for the image tower
# Its embedding, which names are compared with, and two middle blocks, which know textures.
SIGLIP_TAPS: tuple[tuple[int, Pooling], ...] = ((11, "class"), (8, "mean"), (5, "mean"))

_REPOSITORY, _REVISION = "timm/ViT-B-16-SigLIP2", "eee10eff6dd8cabae2d7f379d4e8cfcd352030aa"
WEIGHTS = HubFile(_REPOSITORY, _REVISION, "open_clip_model.safetensors")
TOKENIZER = HubFile(_REPOSITORY, _REVISION, "tokenizer.json")

_IMAGE_TENSORS = "visual.trunk."
# All but the table of tokens, which is half of the file. A run needs only a few of its rows.
TEXT_TENSORS = ("text.transformer.", "text.positional_", "text.ln_final.", "text.text_projection.")

_IMAGE_MEGABYTES, _TEXT_MEGABYTES = 372, 377  # the latter with its tokenizer


@from_rank_zero
def announce_download(with_text: bool) -> None:
    """Say how much must be fetched in all. Raise `DownloadError` if the image tower cannot be."""
    if WEIGHTS.has_tensors((_IMAGE_TENSORS,)):
        return
    WEIGHTS.check_reachable()
    text = f", and {_TEXT_MEGABYTES} MB to read the class names" if with_text else ""
    log.info(f"The first run downloads SigLIP 2: {_IMAGE_MEGABYTES} MB for images{text}.")


def image_weights(mean: Triple, std: Triple) -> dict[str, np.ndarray]:
    """Return timm's state dict of the image tower, for images normalised by `mean` and `std`.

    SigLIP was trained on pixels in -1..1. The difference is folded into its first layer, which is
    exact because that layer pads nothing. So it can share its input with other backbones.
    """
    tensors = WEIGHTS.tensors((_IMAGE_TENSORS,))
    state = {name.removeprefix(_IMAGE_TENSORS): tensor for name, tensor in tensors.items()}
    gain = 2 * np.array(std, np.float32)[:, None, None]
    shift = 2 * np.array(mean, np.float32)[:, None, None] - 1
    weight, bias = state["patch_embed.proj.weight"], state["patch_embed.proj.bias"]
    state["patch_embed.proj.weight"] = weight * gain
    state["patch_embed.proj.bias"] = bias + (weight * shift).sum((1, 2, 3))
    return state
