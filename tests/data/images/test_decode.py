import struct
import subprocess
import sys
import zlib

import cv2
import numpy as np
import pytest
from PIL import Image, ImageOps

from fewlabel.data.images.decode import UnreadableImage, decode


def pixels(source, **options):
    return np.asarray(decode(source, **options).image).astype(int)


def png(width, height, depth, colour_type, rows=b""):
    def chunk(kind, data):
        body = kind + data
        return struct.pack(">I", len(data)) + body + struct.pack(">I", zlib.crc32(body))

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, depth, colour_type, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_rotation_is_applied_once(tmp_path, picture, suffix, orientation):
    stored, path = picture(0), tmp_path / f"a.{suffix}"
    stored.getexif()[274] = orientation
    stored.save(path, exif=stored.getexif(), **({} if suffix == "tif" else {"quality": 98}))
    upright = ImageOps.exif_transpose(stored)
    with path.open("rb") as file:
        for source in (path, Image.open(file), decode(path).image):
            assert decode(source).size == upright.size
            assert np.abs(pixels(source) - np.asarray(upright)).mean() < 4


def test_reduced_decoding_respects_the_upright_size(tmp_path, picture):
    image = picture(0, (1600, 400))
    image.getexif()[274] = 6
    image.save(tmp_path / "a.jpg", exif=image.getexif())
    decoded = decode(tmp_path / "a.jpg", at_least=(90, 390))
    assert (decoded.size, decoded.image.size) == ((400, 1600), (100, 400))


@pytest.mark.parametrize(
    ("mode", "format"),
    [("L", "PNG"), ("1", "PNG"), ("P", "GIF"), ("CMYK", "JPEG"), ("RGB", "BMP"), ("RGBA", "PNG")],
)
def test_modes_and_formats_are_told_by_content(tmp_path, picture, mode, format):
    image = picture(0).convert(mode)
    image.save(tmp_path / "a.jpg", format, quality=98)
    assert np.abs(pixels(tmp_path / "a.jpg") - np.asarray(image.convert("RGB"))).mean() < 2


def test_a_cameras_mpo_gives_its_first_picture(tmp_path, picture):
    picture(0).save(tmp_path / "a.jpg", "MPO", save_all=True, append_images=[picture(1)])
    assert np.abs(pixels(tmp_path / "a.jpg") - np.asarray(picture(0))).mean() < 6


def test_heic_is_read_or_names_the_extra(tmp_path, picture, monkeypatch):
    pillow_heif = pytest.importorskip("pillow_heif")
    pillow_heif.from_pillow(picture(0)).save(tmp_path / "a.heic", quality=95)
    assert np.abs(pixels(tmp_path / "a.heic") - np.asarray(picture(0))).mean() < 6
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    with pytest.raises(UnreadableImage, match=r"fewlabel\[heic\]"):
        decode(tmp_path / "a.heic")


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
@pytest.mark.parametrize("ink", [0, 255])
def test_marks_on_a_transparent_ground_stay_visible(tmp_path, mode, ink):
    image = Image.new("RGBA", (16, 16), (ink, ink, ink, 0))
    image.paste((ink, ink, ink, 255), (4, 4, 8, 8))
    image.convert(mode).save(tmp_path / "a.png")
    result = pixels(tmp_path / "a.png")
    assert (result[5, 5] == ink).all() and (result[0, 0] == 255 - ink).all()


@pytest.mark.parametrize("channels", [1, 3, 4])
@pytest.mark.parametrize(("suffix", "compression"), [("png", 0), ("tif", 1), ("tif", 5)])
def test_twelve_bit_values_keep_their_contrast(tmp_path, channels, suffix, compression):
    values = np.random.default_rng(0).integers(300, 4096, (9, 13, channels)).astype(np.uint16)
    values[..., 3:] = 65535
    path = tmp_path / f"a.{suffix}"
    blue_first = values[..., [2, 1, 0, 3][:channels]] if channels > 1 else values
    options = [cv2.IMWRITE_TIFF_COMPRESSION, compression] if compression else []
    cv2.imwrite(str(path), blue_first, options)
    expected = (values[..., :3] - 300.0) * 255 / 3795
    with Image.open(path) as opened:
        for source in (path, values, opened):
            assert np.abs(pixels(source, window=(300, 4095)) - expected).max() <= 0.501
            with pytest.raises(UnreadableImage, match="16-bit"):
                decode(source)


def test_deep_grey_with_alpha(tmp_path):
    row = b"\0" + struct.pack(">6H", 0, 65535, 100, 65535, 0, 0)
    (tmp_path / "a.png").write_bytes(png(3, 1, 16, 4, row))
    assert pixels(tmp_path / "a.png", window=(0, 255))[0, :, 0].tolist() == [0, 100, 255]


def test_float_tiff_with_gaps(tmp_path):
    Image.fromarray(np.float32([[-1, np.nan, 0, np.inf]])).save(tmp_path / "a.tif")
    assert pixels(tmp_path / "a.tif", window=(-1, 4))[0, :, 0].tolist() == [0, 0, 51, 255]


def test_an_eight_bit_image_refuses_a_window(picture):
    with pytest.raises(UnreadableImage, match="8-bit image"):
        decode(picture(0), window=(0, 4095))


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_bad_files_name_their_cause_and_not_their_path(tmp_path, picture):
    for name in ("cut.jpg", "cut.png"):
        picture(0).save(tmp_path / name)
        data = (tmp_path / name).read_bytes()
        (tmp_path / name).write_bytes(data[: len(data) * 3 // 4])
    (tmp_path / "empty.jpg").touch()
    (tmp_path / "text.jpg").write_text("<html>Not found</html>")
    (tmp_path / "huge.png").write_bytes(png(13_300, 13_300, 8, 0))
    (tmp_path / "vast.png").write_bytes(png(90_000, 90_000, 8, 0))
    picture(0).save(tmp_path / "pages.tif", save_all=True, append_images=[picture(1)])
    causes = {
        "cut.jpg": "truncated",
        "cut.png": "truncated",
        "empty.jpg": "empty",
        "text.jpg": "not a known image",
        "huge.png": "175 megapixels",
        "vast.png": "175 megapixels",
        "pages.tif": "multi-page",
        "missing.jpg": "no such file",
    }
    for name, cause in causes.items():
        with pytest.raises(UnreadableImage, match=cause) as caught:
            decode(tmp_path / name)
        assert name not in str(caught.value)


def test_arrays(picture):
    rgb = np.asarray(picture(0))
    assert (pixels(rgb / 255) == rgb).all()
    assert (pixels(rgb[::-1, :, ::-1]) == rgb[::-1, :, ::-1]).all()
    assert (pixels(rgb[..., :1]) == rgb[..., :1]).all()
    assert (pixels(rgb[..., 0] > 99) == 255 * (rgb[..., :1] > 99)).all()
    bad = [rgb.transpose(2, 0, 1), rgb[None], rgb[:0], rgb * 1.0, rgb.astype(int), rgb * np.nan]
    for source in [*bad, [[1]]]:
        with pytest.raises(UnreadableImage):
            decode(source)


def test_the_callers_image_is_left_alone(picture):
    image = picture(0)
    image.info["note"] = "mine"
    decode(image).image.paste(0, (0, 0, 9, 9))
    assert image.info == {"note": "mine"} and image.tobytes() == picture(0).tobytes()


def test_no_heavy_library_is_imported():
    modules = ["images.preprocess", "read", "survey", "channel_statistics", "splits"]
    modules.append("duplicates.related_images")
    imports = "; ".join(f"import fewlabel.data.{name}" for name in modules)
    code = f"import sys; {imports}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"torch", "sklearn", "scipy", "pandas", "bs4", "pillow_heif"} & set(loaded)
