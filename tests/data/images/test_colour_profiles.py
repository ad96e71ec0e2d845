"""The profiles are written here, and the expected colours come from their definitions."""

import struct
from itertools import product

import numpy as np
import pytest
from PIL import Image, ImageCms

import fewlabel
from fewlabel.data.images.decode import decode, load
from fewlabel.data.images.preprocess import Preprocessing, prepare
from fewlabel.data.survey import content_digest
from fewlabel.tasks.detect.methods.rcnn.predict import RegionWarper
from fewlabel.tasks.detect.postprocess import RegionProposals

D50 = (0.9642, 1.0, 0.8249)
# Each row is a primary's X, Y and Z under D50.
SRGB = np.array([[0.4361, 0.2225, 0.0139], [0.3851, 0.7169, 0.0971], [0.1431, 0.0606, 0.7141]])
P3 = np.array([[0.5151, 0.2412, -0.0011], [0.2920, 0.6922, 0.0419], [0.1571, 0.0666, 0.7841]])
ADOBE = np.array([[0.6097, 0.3111, 0.0195], [0.2053, 0.6257, 0.0609], [0.1492, 0.0632, 0.7446]])
BUILT_IN_SRGB = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


def fixed(*values):
    return struct.pack(f">{len(values)}i", *(round(value * 65536) for value in values))


def profile(space, tags, connection=b"XYZ "):
    tags = {b"wtpt": b"XYZ \0\0\0\0" + fixed(*D50), **tags}
    table, body, first = struct.pack(">I", len(tags)), b"", 132 + 12 * len(tags)
    for name, data in tags.items():
        table += struct.pack(">4sII", name, first + len(body), len(data))
        body += data + bytes(-len(data) % 4)
    fields = (first + len(body), 2, b"scnr", space, connection, b"acsp", fixed(*D50))
    return struct.pack(">I4xB3x4s4s4s12x4s28x12s48x", *fields) + table + body


def curve(gamma):
    return b"curv" + struct.pack(">4xIH", 1, round(gamma * 256))


def rgb_profile(primaries, gamma=2.2):
    tags = {}
    for name, primary in zip((b"r", b"g", b"b"), primaries, strict=True):
        tags |= {name + b"XYZ": b"XYZ \0\0\0\0" + fixed(*primary), name + b"TRC": curve(gamma)}
    return profile(b"RGB ", tags)


def encoded(linear):
    linear = linear.clip(0, 1)
    return 255 * np.where(linear < 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055)


def in_srgb(image, primaries):
    return encoded((np.asarray(image) / 255) ** 2.2 @ primaries @ np.linalg.inv(SRGB))


def pixels(source, **options):
    return np.asarray(decode(source, **options).image).astype(int)


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tif", "avif"])
@pytest.mark.parametrize("primaries", [P3, ADOBE])
def test_wide_gamuts_become_srgb_once(tmp_path, picture, suffix, primaries):
    picture(0).save(path := tmp_path / f"a.{suffix}", icc_profile=rgb_profile(primaries))
    stored = pixels(path, colour_profiles=False)
    with Image.open(path) as opened:
        assert np.array_equal(stored, opened.convert("RGB"))
        for source in (path, opened, opened, decode(path).image):
            assert abs(pixels(source) - in_srgb(stored, primaries)).mean() < 0.6
    assert abs(pixels(path) - stored).mean() > 3


@pytest.mark.parametrize("mode", ["P", "RGBA"])
def test_palettes_and_transparency_are_converted_too(tmp_path, picture, mode):
    image = picture(0).convert(mode)
    image.save(tmp_path / "a.png", icc_profile=rgb_profile(P3))
    assert abs(pixels(tmp_path / "a.png") - in_srgb(image.convert("RGB"), P3)).mean() < 0.6


def test_a_decoding_that_the_survey_kept_is_converted(tmp_path, picture):
    picture(0, (256, 256)).save(path := tmp_path / "a.jpg", icc_profile=rgb_profile(P3))
    expected = [pixels(path, at_least=(64, 64), colour_profiles=on) for on in (True, False)]
    load(path, (64, 64), keep=True)
    found = [pixels(path, at_least=(64, 64), colour_profiles=on) for on in (True, False)]
    assert np.array_equal(found, expected)


@pytest.mark.parametrize("mode", ["L", "LA"])
def test_a_grey_profile(tmp_path, picture, mode):
    grey = picture(0).convert("L")
    grey.convert(mode).save(tmp_path / "a.png", icc_profile=profile(b"GRAY", {b"kTRC": curve(1)}))
    expected = encoded(np.asarray(grey)[..., None] / 255)
    assert abs(pixels(tmp_path / "a.png") - expected).mean() < 1


@pytest.mark.parametrize("suffix", ["jpg", "tif"])
def test_a_cmyk_profile(tmp_path, suffix):
    """On this press, cyan ink prints a grey of lightness 50, which is 119 in sRGB."""
    ramp = bytes(range(256))
    corners = [
        (0 if k else 128 if c else 255, 128, 128) for c, _, _, k in product((0, 1), repeat=4)
    ]
    table = b"mft1" + struct.pack(">4x3Bx", 4, 3, 2) + fixed(*np.eye(3).ravel())
    table += ramp * 4 + bytes(np.ravel(corners).tolist()) + ramp * 3
    press = profile(b"CMYK", {b"A2B0": table}, b"Lab ")
    path = tmp_path / f"a.{suffix}"
    Image.new("CMYK", (64, 64), (255, 0, 0, 0)).save(path, icc_profile=press)
    load(path, (8, 8), keep=True)
    assert abs(pixels(path, at_least=(8, 8)) - 119).max() <= 3
    assert abs(pixels(path, colour_profiles=False) - (0, 255, 255)).max() <= 3


@pytest.mark.parametrize(
    "embedded",
    [BUILT_IN_SRGB, b"nonsense", rgb_profile(P3)[:150], profile(b"GRAY", {b"kTRC": curve(1)})],
    ids=["sRGB", "no profile", "cut short", "of another colour space"],
)
def test_other_profiles_change_nothing(tmp_path, picture, embedded):
    picture(0).save(tmp_path / "a.png", icc_profile=embedded)
    assert np.array_equal(pixels(tmp_path / "a.png"), picture(0))


@pytest.mark.parametrize("applied", [True, False])
def test_a_models_inputs_follow_its_preprocessing(picture, applied):
    image = picture(0)
    image.info["icc_profile"] = rgb_profile(P3)
    expected = in_srgb(image, P3) if applied else np.asarray(image, float)
    rule = Preprocessing(width=64, height=48, colour_profiles=applied)
    regions = RegionProposals(proposals=10, side=64, context=0, scorer="svm")
    assert abs(prepare(image, rule).pixels - expected).mean() < 0.6
    assert abs(RegionWarper(rule, regions).picture(image)[0] - expected).mean() < 0.6


def test_a_profile_is_part_of_a_pillow_images_content(picture):
    tagged = picture(0)
    tagged.info["icc_profile"] = rgb_profile(P3)
    assert content_digest(tagged) != content_digest(picture(0))


def test_a_new_model_answers_alike_for_two_encodings_of_a_colour(colour_model, picture):
    tagged = picture(0)
    tagged.info["icc_profile"] = rgb_profile(SRGB[[2, 1, 0]])  # red and blue are swapped
    tagged.paste((200, 50, 40), (0, 0, 64, 48))
    assert fewlabel.load(colour_model).predict(tagged)[0].label == "blue"
