import numpy as np
import pytest
from PIL import Image


@pytest.fixture(scope="session")
def picture():
    """Makes a smooth random picture with fine grain, as photographs are."""

    def make(seed, size=(64, 48)):
        random = np.random.default_rng(seed)
        coarse = Image.fromarray(random.integers(20, 236, (5, 6, 3), dtype=np.uint8))
        smooth = np.asarray(coarse.resize(size, Image.Resampling.BICUBIC))
        grain = random.normal(0, 3, (size[1], size[0], 1))
        return Image.fromarray((smooth + grain).clip(0, 255).astype(np.uint8))

    return make


@pytest.fixture
def tree(tmp_path):
    """Makes empty files, for the readers, which never open an image."""

    def make(*names):
        for name in names:
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).touch()
        return tmp_path

    return make


@pytest.fixture
def read():
    """Reads data into {name: (split, label)}."""
    from fewlabel.data.dataset import SPLITS
    from fewlabel.data.read import read_dataset

    def summary(*sources):
        dataset = read_dataset(sources)
        found = {s.name: (split, s.label) for split in SPLITS for s in dataset.split(split)}
        assert len(found) == len(list(dataset.samples())) == sum(r.count for r in dataset.roles)
        return found

    return summary
