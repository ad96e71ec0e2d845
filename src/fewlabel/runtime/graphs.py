"""ONNX graphs in the cache, each beside the answers that torch gave on the sample pictures."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import safetensors.numpy

from fewlabel.cache import Entry, Table, digest, file_digest
from fewlabel.outputs import replacing

INPUT = "images"
_VERSION = "1"  # a change to what is exported needs a new one


@dataclass(frozen=True)
class Graph:
    key: str
    entry: Entry
    expected: list[np.ndarray]  # each output, for the sample pictures

    @property
    def path(self) -> Path:
        return self.entry.path

    @classmethod
    def find(cls, key: str) -> Self | None:
        """The cached graph, unless it is missing or damaged."""
        entries = _index().get([f"{key} seal", f"{key} expected"])
        if len(entries) < 2:
            return None
        seal = entries[f"{key} seal"].decode()
        entry = _entry(seal)
        if not entry.path.is_file() or file_digest(entry.path) != seal:
            return None
        outputs = safetensors.numpy.load(entries[f"{key} expected"])
        return cls(key, entry, [outputs[name] for name in sorted(outputs)])

    @classmethod
    def keep(cls, key: str, onnx: bytes, expected: list[np.ndarray]) -> Self:
        seal = digest(onnx)
        entry = _entry(seal)
        with replacing(entry.path, durable=False) as draft:
            draft.write_bytes(onnx)
        outputs = {f"{i:02}": np.ascontiguousarray(output) for i, output in enumerate(expected)}
        answers = safetensors.numpy.save(outputs)
        _index().put({f"{key} seal": seal.encode(), f"{key} expected": answers})
        return cls(key, entry, expected)


def _index() -> Table:
    return Table("graphs", f"index-{_VERSION}")


def _entry(seal: str) -> Entry:
    return Entry("graphs", f"{seal}.onnx")
