"""ONNX graphs in the cache, each beside the answers that torch gave on the sample pictures."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import safetensors.numpy

from fewlabel.cache import Table, cache_folder, digest, file_digest
from fewlabel.outputs import replacing

INPUT = "images"
_VERSION = "1"  # a change to what is exported needs a new one


@dataclass(frozen=True)
class Graph:
    key: str
    path: Path
    expected: list[np.ndarray]  # each output, for the sample pictures

    @classmethod
    def find(cls, key: str) -> Self | None:
        """The cached graph, unless it is missing or damaged."""
        entries = _index().get([f"{key} seal", f"{key} expected"])
        if len(entries) < 2:
            return None
        seal = entries[f"{key} seal"].decode()
        path = _path(seal)
        if not path.is_file() or file_digest(path) != seal:
            return None
        outputs = safetensors.numpy.load(entries[f"{key} expected"])
        return cls(key, path, [outputs[name] for name in sorted(outputs)])

    @classmethod
    def keep(cls, key: str, onnx: bytes, expected: list[np.ndarray]) -> Self:
        seal = digest(onnx)
        with replacing(_path(seal), durable=False) as draft:
            draft.write_bytes(onnx)
        outputs = {f"{i:02}": np.ascontiguousarray(output) for i, output in enumerate(expected)}
        answers = safetensors.numpy.save(outputs)
        _index().put({f"{key} seal": seal.encode(), f"{key} expected": answers})
        return cls(key, _path(seal), expected)


def _index() -> Table:
    return Table("graphs", f"index-{_VERSION}")


def _path(seal: str) -> Path:
    return cache_folder("graphs") / f"{seal}.onnx"
