"""An image with unusual or damaged metadata gives the pixels of a clean one."""

import io
import struct
import zlib

import numpy as np
import pytest
from made_up import COLOURS, QUICK
from made_up import picture as coloured
from PIL import Image, ImageCms

import fewlabel
from fewlabel.data.images.decode import UnreadableImage, decode, orientation_of

TURNED = Image.Exif()
TURNED[274] = 6
HUGE = zlib.compress(bytes(3 << 20))
SRGB = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
SWAPPED = SRGB.replace(b"rXYZ", b"tXYZ").replace(b"bXYZ", b"rXYZ").replace(b"tXYZ", b"bXYZ")


def saved(image, format, **options):
    image.save(file := io.BytesIO(), format, **options)
    return file.getvalue()


def chunk(kind, data, checksum=None):
    checksum = zlib.crc32(kind + data) if checksum is None else checksum
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", checksum)


def segment(marker, data):
    return struct.pack(">BBH", 0xFF, marker, len(data) + 2) + data


def mpo_index(*entries):
    fields = b"".join(struct.pack("<HHII", *entry) for entry in entries)
    return segment(0xE2, b"MPF\0II*\0" + struct.pack("<IH", 8, len(entries)) + fields + bytes(4))


@pytest.fixture
def pixels(tmp_path):
    def read(content):
        (tmp_path / "image").write_bytes(content)
        return np.asarray(decode(tmp_path / "image").image)

    return read


PNG_CHUNKS = {
    "long text": chunk(b"zTXt", b"note\0\0" + HUGE),
    "long XMP": chunk(b"iTXt", b"XML:com.adobe.xmp\0\1\0\0\0" + HUGE),
    "wrong checksum": chunk(b"tEXt", b"note\0text", checksum=1),
    "unknown compression": chunk(b"zTXt", b"note\0\7text"),
    "short resolution": chunk(b"pHYs", b"\0"),
    "short gamma": chunk(b"gAMA", b""),
    "empty colour space": chunk(b"sRGB", b""),
}
JPEG_SEGMENTS = {
    "short JFIF": segment(0xE0, b"JFIF\0"),
    "short Adobe": segment(0xEE, b"Adobe"),
    "short Photoshop": segment(0xED, b"Photoshop 3.0\x008BIM\4\4"),
    "MPO index of nonsense": segment(0xE2, b"MPF\0nonsense"),
    "MPO index without pictures": mpo_index((0xB001, 4, 1, 2)),
    "MPO index cut short": mpo_index((0xB001, 4, 1, 2), (0xB002, 7, 4, 0)),
}


@pytest.mark.parametrize("place", [33, -12], ids=["before the pixels", "after them"])
@pytest.mark.parametrize("fault", PNG_CHUNKS)
def test_png(picture, pixels, fault, place):
    clean = saved(picture(0).convert("P"), "PNG", exif=TURNED, icc_profile=SWAPPED, transparency=9)
    faulty = clean[:place] + PNG_CHUNKS[fault] + clean[place:]
    assert np.array_equal(pixels(faulty), pixels(clean))
    with pytest.raises(UnreadableImage, match="damaged"):
        pixels(faulty[:-800] if place > 0 else faulty[: len(clean) - 800])


def test_a_large_profile_in_a_png_is_applied(picture, pixels):
    found = pixels(saved(picture(0), "PNG", icc_profile=SWAPPED + bytes(2 << 20)))
    assert abs(found - np.asarray(picture(0), int)[..., ::-1]).max() <= 1


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("mode", ["RGB", "CMYK"])
@pytest.mark.parametrize("fault", JPEG_SEGMENTS)
def test_jpeg(tmp_path, picture, pixels, fault, mode):
    clean = saved(picture(0).convert(mode), "JPEG", exif=TURNED, icc_profile=SWAPPED)
    expected = pixels(clean)
    assert np.array_equal(pixels(clean[:2] + JPEG_SEGMENTS[fault] + clean[2:]), expected)
    assert orientation_of(tmp_path / "image") == 6


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "AVIF"])
def test_damaged_exif(picture, pixels, format):
    exif = Image.Exif()
    exif.update({271: "maker", 282: 72.0, 296: 2})
    clean, block = saved(picture(0), format, exif=exif), exif.tobytes()[6:]
    expected, start = pixels(clean), clean.index(block)
    for offset in range(len(block)):
        faulty = bytearray(clean)
        faulty[start + offset] ^= 0xFF
        assert np.array_equal(pixels(faulty), expected)


@pytest.mark.parametrize("compression", [None, "tiff_lzw"])
def test_a_tiff_whose_xmp_is_stored_as_text(picture, pixels, compression):
    clean = saved(picture(0), "TIFF", software="<x/>", compression=compression)
    faulty = clean.replace(struct.pack("<HHI", 305, 2, 5), struct.pack("<HHI", 700, 2, 5))
    assert faulty != clean and np.array_equal(pixels(faulty), picture(0))


def test_every_kind_of_webp_and_avif_is_learned_and_predicted(tmp_path):
    kinds = {
        "lossy.webp": ("RGB", {}),
        "lossless.webp": ("RGB", {"lossless": True}),
        "alpha.webp": ("RGBA", {}),
        "animated.webp": ("RGB", {"save_all": True, "append_images": [coloured((0, 0, 0), 0)]}),
        "plain.avif": ("RGB", {}),
        "alpha.avif": ("RGBA", {}),
    }
    for name, colour in COLOURS.items():
        (folder := tmp_path / "data" / name).mkdir(parents=True)
        for seed, (file, (mode, options)) in enumerate(kinds.items()):
            image = coloured(colour, seed).convert(mode)
            image.paste(0, (0, 0, 2, 2))
            image.save(folder / file, **options)
            with Image.open(folder / file) as opened:
                assert np.array_equal(decode(opened).image, decode(folder / file).image)
    fewlabel.train(tmp_path / "data", tmp_path / "model", **QUICK)
    predictions = fewlabel.load(tmp_path / "model").predict(tmp_path / "data")
    assert [p.label for p in predictions] == [name for name in COLOURS for _ in kinds]
