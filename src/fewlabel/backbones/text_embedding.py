"""Embeddings of texts, each computed once. Torch is imported only for a new text."""

from collections.abc import Sequence

import numpy as np

from fewlabel.backbones.siglip import WEIGHTS
from fewlabel.cache import Table, digest


def embed_texts(texts: Sequence[str]) -> np.ndarray:
    """Return SigLIP's unit vectors (N, 768). It may raise `DownloadError`."""
    table = Table("features", digest("texts", repr(WEIGHTS)))
    known = table.get(texts)
    if missing := sorted(set(texts) - set(known)):
        from fewlabel.backbones.text_tower import encode_texts

        vectors = encode_texts(missing)
        fresh = {text: vector.tobytes() for text, vector in zip(missing, vectors, strict=True)}
        table.put(fresh)
        known |= fresh
    return np.stack([np.frombuffer(known[text], np.float32) for text in texts])
