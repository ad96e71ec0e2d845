"""Any 8-bit mode to RGB."""

from PIL import Image

_LIGHT = 200  # marks brighter than this, on average, would fade on white
# The rest of `info` stays, since a file's reader keeps its own state there.
_METADATA = ("exif", "Raw profile type exif", "xmp", "XML:com.adobe.xmp", "icc_profile", "comment")


def to_rgb(image: Image.Image) -> Image.Image:
    """Return the image in RGB and without its metadata. That may change `image` itself."""
    if image.has_transparency_data:
        image = _on_background(
            (image.convert("LA") if image.mode == "La" else image).convert("RGBA")
        )
    elif image.mode != "RGB":
        image = image.convert("RGB")
    for key in _METADATA:  # or a rotation or a profile would be applied a second time
        image.info.pop(key, None)
    return image


def _on_background(image: Image.Image) -> Image.Image:
    """Lay the image on white, or on black where what it shows is itself nearly white."""
    alpha = image.getchannel("A")
    if alpha.getextrema() == (255, 255):
        return image.convert("RGB")
    counts = image.convert("L").histogram(mask=alpha)
    light = sum(level * count for level, count in enumerate(counts)) > _LIGHT * sum(counts)
    ground = Image.new("RGB", image.size, "black" if light else "white")
    ground.paste(image, mask=alpha)
    return ground
