"""Comparing images with class names and descriptions, by the text-image backbone."""

import threading
from collections.abc import Mapping, Sequence

import numpy as np

from fewlabel.backbones.text_embedding import embed_texts
from fewlabel.errors import FewlabelError
from fewlabel.neighbours import unit
from fewlabel.probing.prompts import prompts_for

THREAD = "fewlabel-text"


class TextSearch:
    """Turns texts into vectors. The text tower is fetched when the first one is needed."""

    def __init__(self, descriptions: Mapping[str, str]) -> None:
        self._descriptions = descriptions
        self._vectors: dict[str, np.ndarray] = {}
        self._thread = threading.Thread()
        self._lock = threading.Lock()
        self.error: str | None = None

    @property
    def is_busy(self) -> bool:
        return self._thread.is_alive()

    def search(self, text: str, features: np.ndarray) -> np.ndarray:
        """Return how well each image fits a description. A new text takes a few seconds."""
        if not self._prompts(text):
            raise FewlabelError("Describe the images in words.")
        self.read([text])
        return features @ self._vectors[text]

    def name_vectors(self, classes: Sequence[str]) -> np.ndarray | None:
        """Return a vector for each class, or None while new names are read in the background."""
        worded = [name for name in classes if self._prompts(name)]
        if len(worded) < 2 or self.error:
            return None
        if any(name not in self._vectors for name in worded):
            if not self.is_busy:
                self._thread = threading.Thread(target=self._try, args=(worded,), name=THREAD)
                self._thread.start()
            return None
        blank = np.zeros_like(self._vectors[worded[0]])
        return np.stack([self._vectors.get(name, blank) for name in classes])

    def read(self, texts: Sequence[str]) -> None:
        """Embed the texts that are new."""
        with self._lock:
            prompts = {text: self._prompts(text) for text in texts if text not in self._vectors}
            if prompts:
                vectors = iter(embed_texts([one for own in prompts.values() for one in own]))
                for text, own in prompts.items():
                    self._vectors[text] = unit(np.sum([next(vectors) for _ in own], axis=0))

    def _try(self, texts: Sequence[str]) -> None:
        try:
            self.read(texts)
        except (FewlabelError, OSError) as error:
            self.error = f"The class names cannot be read: {error}"

    def _prompts(self, text: str) -> list[str]:
        return prompts_for(text, self._descriptions.get(text))
