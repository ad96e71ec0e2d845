"""The exact mean and standard deviation of each colour channel."""

from collections.abc import Sequence

import numpy as np

from fewlabel.data.dataset import Sample
from fewlabel.data.images import Window, decode
from fewlabel.errors import FewlabelError
from fewlabel.parallel import thread_map
from fewlabel.progress import track

Triple = tuple[float, float, float]


def channel_statistics(samples: Sequence[Sample], window: Window | None) -> tuple[Triple, Triple]:
    """Over every pixel at full size, on the 0..1 scale. Counting levels keeps the sums exact."""
    if not samples:
        raise FewlabelError("there is no readable image to measure.")
    histograms = thread_map(lambda s: decode(s.source, window=window).image.histogram(), samples)
    counts = np.zeros(3 * 256, np.int64)
    for histogram in track(histograms, "Measuring", len(samples)):
        counts += histogram
    shares = counts.reshape(3, 256) / counts[:256].sum()
    levels = np.arange(256) / 255
    mean = shares @ levels
    std = np.sqrt((shares * (levels - mean[:, None]) ** 2).sum(axis=1))
    return tuple(mean.tolist()), tuple(std.tolist())
