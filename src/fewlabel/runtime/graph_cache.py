"""ONNX graphs in the cache, each beside the outputs that torch gave on the synthetic images."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import safetensors.numpy

from fewlabel.atomic_write import replacing
from fewlabel.cache import CacheEntry, Table, digest, file_digest

INPUT = "images"
_VERSION = "1"  # a change to what is exported needs a new one


@dataclass(frozen=True)
class Graph:
    """A cached ONNX file, with the outputs that it must give."""

    key: str
    entry: CacheEntry
    expected: list[np.ndarray]  # each output, for the synthetic images

    @property
    def path(self) -> Path:
        return self.entry.path

    @classmethod
    def find(cls, key: str) -> Self | None:
        """Return the cached graph, unless it is missing or damaged."""
        answers = _index().get([f"{key} expected"]).get(f"{key} expected")
        if not answers or not (entry := find_cached_file(key, ".onnx")):
            return None
        outputs = safetensors.numpy.load(answers)
        return cls(key, entry, [outputs[name] for name in sorted(outputs)])

    @classmethod
    def keep(cls, key: str, onnx: bytes, expected: list[np.ndarray]) -> Self:
        """Store a graph in the cache, and return it."""
        outputs = {f"{i:02}": np.ascontiguousarray(output) for i, output in enumerate(expected)}
        _index().put({f"{key} expected": safetensors.numpy.save(outputs)})
        return cls(key, cache_file(key, ".onnx", onnx), expected)


def find_cached_file(key: str, suffix: str) -> CacheEntry | None:
    """Return the file that was kept under `key`, unless it is missing or damaged."""
    if not (checksum := _index().get([f"{key} seal"]).get(f"{key} seal", b"").decode()):
        return None
    entry = CacheEntry("graphs", checksum + suffix)
    return entry if entry.path.is_file() and file_digest(entry.path) == checksum else None


def cache_file(key: str, suffix: str, content: bytes | memoryview) -> CacheEntry:
    """Store a file under `key`, named after its content so that damage shows."""
    checksum = digest(content)
    entry = CacheEntry("graphs", checksum + suffix)
    with replacing(entry.path, durable=False) as draft:
        draft.write_bytes(content)
    _index().put({f"{key} seal": checksum.encode()})
    return entry


def _index() -> Table:
    return Table("graphs", f"index-{_VERSION}")
