"""Features that were computed before, found again by the content of their image."""

import struct
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import chain, islice, tee
from pathlib import Path
from typing import TypeVar

import numpy as np

from fewlabel.cache import Table, digest, file_digest
from fewlabel.data.images.decode import UnreadableImage
from fewlabel.data.images.preprocess import PreparedImage
from fewlabel.runtime.engine import Engine, Outputs
from fewlabel.runtime.model import Model
from fewlabel.runtime.network import Network

T = TypeVar("T")

_SIZE = struct.Struct("<II")
_WORTH_LOOKING_UP = 1e9  # multiply-adds; a lighter network is about as fast as the look-up
_MOST_AHEAD = 4096  # items that may wait in memory while the engine looks for work


class FeatureCache:
    """The features of one network on one engine, by each image's digest."""

    def __init__(self, network: Network, engine: Engine) -> None:
        name = digest(network.key, network.preprocessing.model_dump_json(), engine.name)
        self._table = Table("features", name)

    def features(self, digests: Sequence[str]) -> dict[str, np.ndarray]:
        """Return the features of those images that it holds."""
        stored = self._table.get(digests)
        return {key: np.frombuffer(value, np.float32) for key, value in stored.items()}

    def outputs_of(self, file: Path) -> Outputs | None:
        """Return what the engine gave for a file of this content, if it is known."""
        with suppress(OSError, ValueError):  # the decoder says why a file cannot be read
            if self._table.path.exists() and file.is_file():  # a pipe can be read only once
                key = file_digest(file)
                if len(stored := self._table.get([key, f"{key} size"])) == 2:
                    features = np.frombuffer(stored[key], np.float32)
                    return Outputs(_SIZE.unpack(stored[f"{key} size"]), [features])
        return None

    def put(self, outputs: Mapping[str, Outputs]) -> None:
        entries = {}
        for key, each in outputs.items():
            entries[key] = each.arrays[0].astype(np.float32).tobytes()
            entries[f"{key} size"] = _SIZE.pack(*each.size)
        self._table.put(entries)


class CachedEngine:
    """An engine that runs only the image files whose features the cache lacks."""

    def __init__(self, network: Network, engine: Engine) -> None:
        self._network, self._engine = network, engine

    @property
    def name(self) -> str:
        return self._engine.name

    @cached_property
    def _cache(self) -> FeatureCache:
        return FeatureCache(self._network, self._engine)

    def run(
        self, items: Iterable[T], load: Callable[[T], PreparedImage], *, repeatable: bool = False
    ) -> Iterator[tuple[T, Outputs | UnreadableImage]]:
        items = iter(items)
        for first in items:
            part = chain([first], islice(items, _MOST_AHEAD))
            in_order, ahead = tee((item, self._find(item)) for item in part)
            unknown = (item for item, known in ahead if known is None)
            computed = self._engine.run(unknown, load, repeatable=repeatable)
            for item, known in in_order:
                yield (item, known) if known else next(computed)

    def _find(self, item: object) -> Outputs | None:
        return self._cache.outputs_of(item) if isinstance(item, Path) else None


def with_cached_features(model: Model, engine: Engine) -> Engine:
    """Return an engine that reuses the features of training, if the model has a head on such."""
    work = sum(tower.multiply_adds for tower in model.network.towers)
    if model.head is None or work < _WORTH_LOOKING_UP:
        return engine
    return CachedEngine(model.network, engine)
