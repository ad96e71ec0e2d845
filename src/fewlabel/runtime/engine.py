"""The fastest way to run a graph on this CPU that still gives torch's answers."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from importlib.metadata import version
from itertools import chain, islice
from typing import Protocol, TypeVar

import numpy as np

from fewlabel.cache import Table
from fewlabel.data.images import Size, UnreadableImage
from fewlabel.data.preprocess import Prepared, Preprocessing
from fewlabel.errors import FewlabelError
from fewlabel.parallel import cores, thread_map
from fewlabel.runtime import sessions
from fewlabel.runtime.graphs import Graph
from fewlabel.runtime.manifest import Precision
from fewlabel.runtime.samples import sample_pictures

T = TypeVar("T")
R = TypeVar("R")

EXACT_COSINE = 0.99999
REDUCED_COSINE = 0.999


@dataclass(frozen=True)
class Outputs:
    size: Size  # of the full upright image
    arrays: list[np.ndarray]


class Engine(Protocol):
    @property
    def name(self) -> str:
        """The library and the precision, which together decide the last digits."""

    def run(
        self, items: Iterable[T], load: Callable[[T], Prepared]
    ) -> Iterator[tuple[T, Outputs | UnreadableImage]]:
        """Each item with its outputs, in order."""


class CpuEngine:
    """Each core decodes and runs an image of its own.

    That beats sharing a batch between cores, and no answer depends on the images around it.
    """

    def __init__(self, graph: Graph, preprocessing: Preprocessing, precision: Precision) -> None:
        self._graph, self._preprocessing, self._precision = graph, preprocessing, precision
        self._sessions: dict[tuple[str, int], sessions.Session] = {}

    @cached_property
    def name(self) -> str:
        if self._precision == "int8":
            # OpenVINO is the faster with fixed ranges, and slow without them.
            fixed = self._int8.key.endswith("fixed")
            return f"{'openvino' if fixed and sessions.has_openvino() else 'onnxruntime'} int8"
        exact = ["openvino float32"] * sessions.has_openvino() + ["onnxruntime float32"]
        if self._precision == "bf16" and not sessions.has_bf16():
            raise FewlabelError("this CPU has no bf16. Use --precision int8 or float32.")
        if self._precision == "bf16":
            return "openvino bf16"
        reduced = ["openvino bf16"] * (self._precision == "auto" and sessions.has_bf16())
        for name in reduced + exact:
            if self._reproduces_torch(name):
                return name
        raise FewlabelError(
            "this network gives other answers as an ONNX graph than in torch. "
            "Does its forward pass branch on its input, or draw random numbers?"
        )

    def run(
        self, items: Iterable[T], load: Callable[[T], Prepared]
    ) -> Iterator[tuple[T, Outputs | UnreadableImage]]:
        items = iter(items)
        first = list(islice(items, 2))
        if not first:
            return
        lone = len(first) == 1  # a lone image gets every core
        session = self._session(self.name, 1 if lone else cores())

        def work(item: T) -> tuple[T, Outputs | UnreadableImage]:
            prepared = attempt(load, item)
            if isinstance(prepared, UnreadableImage):
                return item, prepared
            return item, Outputs(prepared.size, session(prepared.pixels))

        yield from map(work, first) if lone else thread_map(work, chain(first, items))

    def _session(self, name: str, streams: int) -> sessions.Session:
        if (name, streams) not in self._sessions:
            library, precision = name.split()
            path = (self._int8 if precision == "int8" else self._graph).path
            open_session = (
                partial(sessions.openvino_session, bf16=precision == "bf16")
                if library == "openvino"
                else sessions.onnxruntime_session
            )
            self._sessions[name, streams] = open_session(path, streams)
        return self._sessions[name, streams]

    @cached_property
    def _int8(self) -> Graph:
        keys = [f"{self._graph.key} int8", f"{self._graph.key} int8 fixed"]
        if found := Graph.find(keys[0]) or Graph.find(keys[1]):
            return found
        from fewlabel.runtime.quantize import quantize

        onnx, fixed = quantize(self._graph, self._preprocessing)
        return Graph.keep(keys[fixed], onnx, self._graph.expected)

    def _reproduces_torch(self, name: str) -> bool:
        verdicts = Table("graphs", "verdicts")
        key = f"{self._graph.path.stem} {name} {version(name.split()[0])}"
        if known := verdicts.get([key]):
            return known[key] == b"yes"
        try:
            session = self._session(name, cores())
            answers = list(thread_map(session, sample_pictures(self._preprocessing)))
        except Exception:  # a missing operator, say; the libraries' errors share no class
            return False
        outputs = [np.stack(output) for output in zip(*answers, strict=True)]
        needed = REDUCED_COSINE if name.endswith("bf16") else EXACT_COSINE
        passed = lowest_cosine(outputs, self._graph.expected) >= needed
        verdicts.put({key: b"yes" if passed else b"no"})
        if not passed:
            self._sessions.clear()
        return passed


def attempt(load: Callable[[T], R], item: T) -> R | UnreadableImage:
    try:
        return load(item)
    except UnreadableImage as error:
        return error.with_traceback(None)  # the frames hold pixels


def lowest_cosine(outputs: list[np.ndarray], expected: list[np.ndarray]) -> float:
    """The worst agreement over outputs and images; 0 where shapes differ or a value is lost."""
    if [output.shape for output in outputs] != [output.shape for output in expected]:
        return 0.0
    cosines = []
    for output, reference in zip(outputs, expected, strict=True):
        a, b = (x.reshape(len(x), -1).astype(np.float64) for x in (output, reference))
        tiny = 1e-30  # makes two vectors of zeros agree
        norms = np.linalg.norm(a, axis=1) * np.linalg.norm(b, axis=1)
        cosines.append(((a * b).sum(1) + tiny) / (norms + tiny))
    return float(np.nan_to_num(np.min(cosines)))
