"""How long things take, as seconds on a reference machine and then on this one.

The reference is 2 cores with bf16. Default plans are made for it, so that they, and the scores,
are the same everywhere. Only a budget, and the estimate that is printed, use this machine's pace.
"""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from fewlabel.backbones.accelerate import SMALLEST_PRUNED
from fewlabel.backbones.siglip import SIGLIP
from fewlabel.data.dataset import Sample
from fewlabel.distributed import from_rank_zero
from fewlabel.runtime.network import Network
from fewlabel.runtime.sessions import has_bf16

DINO = "vit_small_patch14_dinov2.lvd142m"
CONVNEXT = "convnext_tiny.fb_in22k"
MOBILENET = "mobilenetv3_large_100.ra_in1k"
RESNET = "resnet18.a1_in1k"
PAIR = f"{DINO}+{CONVNEXT}"
TEXT_PAIR = f"{SIGLIP}+{CONVNEXT}"  # which can also read class names

# Multiply-adds at 224 px, parameters and features, so that planning loads none of them.
KNOWN = {
    TEXT_PAIR: (20.0e9, 121e6, 3072),
    PAIR: (8.4e9, 50e6, 3456),
    DINO: (6.1e9, 22e6, 2688),
    CONVNEXT: (4.5e9, 28e6, 768),
    RESNET: (1.8e9, 11e6, 512),
    MOBILENET: (0.22e9, 4e6, 1280),
}

_PRUNED_AWAY = 1.9e9  # of SigLIP's multiply-adds at 224 px
_REFERENCE_GFLOPS = 135.0  # of NumPy's float32 matrix product
_GPU_SPEED = 40.0


@dataclass(frozen=True)
class Cost:
    """What a backbone at one size asks of the machine."""

    multiply_adds: float
    pixels: int
    parameters: float

    @classmethod
    def of(cls, network: Network) -> Self:
        return cls(
            sum(tower.multiply_adds for tower in network.towers),
            network.preprocessing.width * network.preprocessing.height,
            sum(tensor.size for tensor in network.tensors.values()),
        )

    @property
    def is_light(self) -> bool:
        return self.multiply_adds < 15_000 * self.pixels

    @property
    def embed(self) -> float:
        """Return the seconds to embed an image. A light network mostly moves activations."""
        return self.multiply_adds / 180e9 + self.pixels * 3e-8

    @property
    def train(self) -> float:
        """Return the seconds to train on an image."""
        return self.multiply_adds / 45e9 + self.pixels * 6e-7

    @property
    def compile(self) -> float:
        """Return the seconds to build, trace and check the network, once."""
        return 2 + self.parameters * 2e-7 + 25 * self.embed


def known_cost(backbone: str, size: int) -> Cost:
    """Return the cost of a default backbone without loading it."""
    multiply_adds, parameters, _ = KNOWN[backbone]
    pixels = size**2
    attention = 1 + 0.1 * (pixels / 224**2 - 1) if DINO in backbone else 1
    if SIGLIP in backbone and size >= SMALLEST_PRUNED:
        multiply_adds -= _PRUNED_AWAY
    return Cost(multiply_adds * attention * pixels / 224**2, pixels, parameters)


def typical_side(samples: Sequence[Sample]) -> float:
    """Return the median square root of the images' areas, in pixels."""
    return float(np.median([math.sqrt(s.surveyed.width * s.surveyed.height) for s in samples]))


def decode_seconds(side: float) -> float:
    """Estimate the seconds to decode a photo whose area is `side` squared."""
    return 4e-9 * side**2


def fit_seconds(images: int, width: int, classes: int) -> float:
    """Estimate the seconds to fit one probe."""
    side = min(images, width)
    work = images * width * (2 * side + 10 * classes) + 2 * side**3
    return 0.2 + work / 80e9


@from_rank_zero
def machine_speed(device: str, precision: str) -> float:
    """Measure this machine's speed as a multiple of the reference's."""
    if device != "cpu":
        return _GPU_SPEED
    matrix = np.ones((1024, 1024), np.float32)
    seconds = []
    for _ in range(4):
        start = time.perf_counter()
        matrix @ matrix
        seconds.append(time.perf_counter() - start)
    speed = 2 * 1024**3 / min(seconds) / 1e9 / _REFERENCE_GFLOPS
    return speed if has_bf16() and precision != "float32" else speed / 2
