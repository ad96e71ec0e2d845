import cv2
import numpy as np
import pytest
from PIL import Image

from fewlabel.data.duplicates import exact_copies as copies
from fewlabel.data.duplicates.fingerprints import nearest
from fewlabel.data.files import find_images
from fewlabel.data.read import read_dataset
from fewlabel.data.survey import survey


def clusters(images):
    return copies.find_copies(survey(read_dataset([{"a": images}])).dataset.train).tolist()


def saved(image, path, **options):
    image.save(path, **options)
    return path


def shot(part, seed, noise):
    grain = np.random.default_rng(seed).normal(0, noise, np.shape(part))
    return Image.fromarray((np.asarray(part) + grain).round().clip(0, 255).astype(np.uint8))


def test_copies_of_every_kind_join_their_original(tmp_path, picture):
    originals = [saved(picture(i, (160, 120)), tmp_path / f"{i}.jpg") for i in range(7)]
    images = [Image.open(path).convert("RGB") for path in originals]
    other_tool = Image.fromarray(cv2.resize(np.asarray(images[5]), (112, 84)))
    made = [
        originals[0],
        saved(images[1], tmp_path / "again.jpg"),
        saved(images[2], tmp_path / "poor.jpg", quality=60),
        saved(images[3], tmp_path / "converted.png"),
        saved(images[4].resize((80, 60)), tmp_path / "half.jpg"),
        saved(other_tool, tmp_path / "other.webp"),
        np.asarray(images[6]),
    ]
    assert clusters(originals + made) == 2 * list(range(7))


@pytest.mark.parametrize("suffix", ["png", "jpg"])
@pytest.mark.parametrize("count", [2, 40])
def test_shots_that_differ_by_sensor_noise_are_distinct(tmp_path, picture, count, suffix):
    part = picture(0)
    paths = [saved(shot(part, i, 1.5), tmp_path / f"{i}.{suffix}") for i in range(count)]
    copy = saved(Image.open(paths[1]), tmp_path / "copy.jpg", quality=90)
    assert clusters([*paths, copy]) == [*range(count), 1]


@pytest.mark.parametrize("suffix", ["png", "jpg"])
def test_one_small_scratch_makes_another_picture(tmp_path, picture, suffix):
    good = picture(0, (256, 256))
    scratched = np.array(good)
    scratched[100, 100:112] //= 3
    bad = saved(Image.fromarray(scratched), tmp_path / f"bad.{suffix}")
    assert clusters([saved(good, tmp_path / "good.png"), bad]) == [0, 1]


def test_a_blank_copy_does_not_chain_two_flat_tiles(tmp_path):
    tiles = [shot(np.full((32, 32), 128), seed, 0.4) for seed in (0, 1)]
    first, second, copy = clusters([*tiles, saved(tiles[0], tmp_path / "a.jpg", quality=60)])
    assert first != second and copy in (first, second)


def faint(seed):
    """A flat tile whose texture is about as strong as the errors of compression."""
    return shot(np.full((32, 32), 90), seed, 2).resize((64, 64), Image.Resampling.BICUBIC)


def test_faint_tiles_are_known_by_their_grain(tmp_path):
    tiles = [faint(seed) for seed in range(20)]
    resized = [Image.fromarray(cv2.resize(np.asarray(tile), (56, 56))) for tile in tiles[:3]]
    made = [saved(image, tmp_path / f"{i}.jpg", quality=70) for i, image in enumerate(resized)]
    stranger = saved(faint(99), tmp_path / "stranger.jpg")
    assert clusters([*tiles, *made, stranger]) == [*range(20), 0, 1, 2, 20]


def test_the_grain_of_a_scene_that_was_shot_again_proves_nothing(tmp_path):
    shots = [shot(faint(0), seed, 1) for seed in range(6)]
    assert clusters([*shots[:5], saved(shots[5], tmp_path / "a.jpg")]) == list(range(6))


def test_deep_images(tmp_path, picture):
    values = np.asarray(picture(0))[..., 0].astype(np.uint16) * 16
    other = values + np.eye(*values.shape, dtype=np.uint16)
    paths = [saved(Image.fromarray(values), tmp_path / name) for name in ("a.png", "a.tif")]
    assert clusters([*paths, other, picture(0)]) == [0, 0, 1, 2]


def test_a_crowd_of_lookalikes_is_not_compared_pair_by_pair(picture, monkeypatch):
    compared, load = [], copies.reproduces
    monkeypatch.setattr(copies, "reproduces", lambda *pair: compared.append(1) or load(*pair))
    part = picture(0, (24, 24))
    assert clusters([shot(part, seed, 2) for seed in range(1200)]) == list(range(1200))
    assert len(compared) < 100


def test_the_search_finds_planted_neighbours_across_leaves():
    random = np.random.default_rng(0)
    points = random.uniform(0, 255, (2500, 64))
    points = np.vstack([points, points + random.normal(0, 1, points.shape)])
    others, distances = nearest(points, np.full(5000, 5), 3)
    assert (others[:2500, 0] == np.arange(2500, 5000)).all() and (others[:, 1:] == -1).all()
    expected = np.sqrt(((points[:2500] - points[2500:]) ** 2).mean(axis=1))
    np.testing.assert_allclose(distances[:2500, 0], expected, rtol=1e-4)


@pytest.mark.parametrize("name", ["mnist", "eurosat"])
def test_real_lookalikes_stay_apart_and_their_copies_are_found(shared, tmp_path, name):
    paths = list(find_images([shared / "datasets" / name / "train"]))[::2]
    made = []
    for i, path in enumerate(paths[::10]):
        with Image.open(path) as image:
            copy = image.resize((image.width // 2, image.height // 2)) if i % 2 else image
            made.append(saved(copy, tmp_path / f"{i}.jpg", quality=60 + i % 36))
    ids = np.array(clusters(paths + made))
    assert len(set(ids[: len(paths)])) == len(paths)
    assert (ids[len(paths) :] == ids[: len(paths) : 10]).mean() >= 0.98
