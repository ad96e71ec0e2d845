"""A model in memory: what a model folder holds."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from fewlabel.cache import digest
from fewlabel.runtime.exemplars import Exemplars
from fewlabel.runtime.head import Head
from fewlabel.runtime.manifest import Manifest
from fewlabel.runtime.network import Network, prefixed

HEAD = "head."


@dataclass(frozen=True)
class Artifacts:
    """The files that are saved with a model for people to read."""

    report: bytes | None = None  # it neither shows nor names an image
    private: Mapping[str, bytes] = field(default_factory=dict)  # those that do, by file name
    may_be_edited: bool = False  # the private files have no digests, so they count as the user's


@dataclass(frozen=True, eq=False)
class Model:
    manifest: Manifest
    network: Network
    head: Head | None = None  # None where the network gives the answers itself
    # Of the images that it learned from; see `recipes.learned`.
    learned: np.ndarray = field(default_factory=lambda: np.zeros(0, np.uint64))
    artifacts: Artifacts = field(default_factory=Artifacts, repr=False)
    exemplars: Exemplars | None = field(default=None, repr=False)

    @property
    def weights(self) -> dict[str, np.ndarray]:
        """The network's tensors and the head's."""
        return {**self.network.tensors, **prefixed(HEAD, self.head.tensors() if self.head else {})}

    @property
    def key(self) -> str:
        """A digest of all that decides what the network and the head compute."""
        head = self.head.tensors() if self.head else {}
        return digest(self.network.key, *(tensor.tobytes() for tensor in head.values()))

    def with_manifest(self, **changes: Any) -> Self:
        return replace(self, manifest=self.manifest.model_copy(update=changes))
