import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

from fewlabel.data.images.preprocess import Preprocessing, boxes_to_source, fit_image, prepare

FITS = ["stretch", "letterbox", "short_side_crop", "square_crop"]
sizes = st.tuples(st.integers(1, 300), st.integers(1, 300))


def noise(size):
    return np.random.default_rng(0).integers(0, 256, (size[1], size[0], 3), dtype=np.uint8)


@pytest.mark.parametrize("fit", FITS)
@pytest.mark.parametrize("shape", ["wide", "tall"])
def test_darknets_own_outputs(shared, shape, fit):
    reference = np.load(shared / "darknet/reference/real/preprocess.npz")
    source, expected = (reference[f"{shape}_{name}"].transpose(1, 2, 0) for name in ("u8", fit))
    rule = Preprocessing(width=24, height=24, fit=fit, interpolation="darknet")
    result = prepare(source, rule).pixels / 255
    if shape == "tall" and fit in ("stretch", "letterbox"):  # Darknet blackens this last row
        assert result[-1, 4:19].mean() > 0.4 > 0.01 > expected[-1, 4:19].mean()
        result, expected = result[:-1], expected[:-1]
    np.testing.assert_allclose(result, expected, atol=1e-5)


@given(sizes, st.tuples(st.integers(2, 200), st.integers(2, 200)))
def test_darknet_stretch_is_corner_aligned_interpolation(size, target):
    expected = source = noise(size)
    for axis, old, new in ((1, size[0], target[0]), (0, size[1], target[1])):
        at = np.linspace(0, old - 1, new)
        weights = (1 - np.abs(at[:, None] - np.arange(old))).clip(0)
        expected = np.moveaxis(np.tensordot(weights, expected, (1, axis)), 0, axis)
    rule = Preprocessing(width=target[0], height=target[1], interpolation="darknet")
    np.testing.assert_allclose(prepare(source, rule).pixels, expected, atol=0.02)


@given(sizes, sizes, st.sampled_from(FITS), st.sampled_from(["bilinear", "darknet"]))
def test_any_size_fits_any_network(size, target, fit, interpolation):
    rule = Preprocessing(width=target[0], height=target[1], fit=fit, interpolation=interpolation)
    prepared = prepare(Image.new("RGB", size, (9, 9, 9)), rule)
    assert (prepared.pixels.shape, prepared.size) == ((target[1], target[0], 3), size)
    assert prepared.pixels.dtype == (np.float32 if interpolation == "darknet" else np.uint8)
    assert set(np.unique(prepared.pixels)) <= ({9, 127.5, 128} if fit == "letterbox" else {9})


def test_pillow_fits_match_plain_pillow(picture):
    image = picture(0, (90, 60))
    boxed = Image.new("RGB", (30, 30), (128, 128, 128))
    boxed.paste(image.resize((30, 20)), (0, 5))
    expected = {
        "stretch": image.resize((30, 30)),
        "letterbox": boxed,
        "short_side_crop": image.resize((45, 30)).crop((7, 0, 37, 30)),
        "square_crop": image.resize((30, 30), box=(15, 0, 75, 60)),
    }
    for fit, reference in expected.items():
        result = fit_image(image, Preprocessing(width=30, height=30, fit=fit))
        np.testing.assert_array_equal(result, reference)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_large_jpegs_stay_close_to_a_full_decode(tmp_path, picture, orientation):
    image, fit = picture(0, (1201, 897)), FITS[orientation % 4]
    image.getexif()[274] = orientation
    image.save(tmp_path / "a.jpg", exif=image.getexif())
    with Image.open(tmp_path / "a.jpg") as full:
        ImageOps.exif_transpose(full, in_place=True)
        for interpolation, tolerance in (("bicubic", 0.6), ("darknet", 0)):
            rule = Preprocessing(width=48, height=48, fit=fit, interpolation=interpolation)
            prepared = prepare(tmp_path / "a.jpg", rule)
            assert prepared.size == full.size
            assert np.abs(1.0 * prepared.pixels - fit_image(full, rule)).mean() <= tolerance


@pytest.mark.parametrize("fit", ["stretch", "letterbox"])
def test_a_box_returns_to_where_it_was_drawn(fit):
    image = Image.new("RGB", (300, 150))
    image.paste("red", (60, 30, 210, 120))
    rule = Preprocessing(width=200, height=160, fit=fit)
    rows, columns = np.nonzero(fit_image(image, rule)[..., 0] > 180)
    box = np.array([[columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]])
    result = boxes_to_source(box / [200, 160, 200, 160], image.size, rule)
    np.testing.assert_allclose(result, [[60, 30, 210, 120]], atol=1)
