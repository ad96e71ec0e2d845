"""Videos for tests, written by PyAV and not by fewlabel."""

from fractions import Fraction

import av
import numpy as np

QUALITY = {"h264": {"crf": "12"}}


def write_clip(path, images, rate=10, codec="h264", colorspace=None):
    """Encode Pillow images of one even size, and return the path."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, Fraction(rate), QUALITY.get(codec))
        encoder = stream.codec_context
        (encoder.width, encoder.height), encoder.pix_fmt = images[0].size, "yuv420p"
        encoder.bit_rate = 0 if codec == "h264" else 4_000_000
        if colorspace:
            encoder.colorspace = av.video.reformatter.Colorspace[colorspace]
        for image in images:
            frame = av.VideoFrame.from_ndarray(np.asarray(image), format="rgb24")
            frame = frame.reformat(format="yuv420p", dst_colorspace=colorspace)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def turn_clip(path):
    """Mark an MP4 file as a phone does when it is held upright: turn a quarter clockwise."""
    content = bytearray(path.read_bytes())
    matrix = content.index(b"tkhd") + 44
    values = np.array([0, 1 << 16, 0, -(1 << 16), 0, 0, 0, 0, 1 << 30], ">i4")
    content[matrix : matrix + 36] = values.tobytes()
    path.write_bytes(content)
