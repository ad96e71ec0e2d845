"""Writing images as a video file."""

from collections.abc import Iterable
from fractions import Fraction
from pathlib import Path

from PIL import Image

CODECS = {".mp4": "h264", ".mov": "h264", ".mkv": "h264", ".webm": "libvpx-vp9"}  # by suffix

_TICKS = 90_000  # to a second, in which the usual frame rates are whole numbers


def write_video(path: Path, frames: Iterable[tuple[float, Image.Image]], rate: float) -> None:
    """Encode RGB images, each with its time in seconds, at the size of the first."""
    import av

    with av.open(f"file:{path}", "w") as container:
        stream = container.add_stream(
            CODECS[path.suffix.lower()],
            Fraction(rate).limit_denominator(1001),
            {"preset": "veryfast", "deadline": "realtime", "crf": "23"},
        )
        assert isinstance(stream, av.VideoStream)
        stream.pix_fmt, stream.codec_context.time_base = "yuv420p", Fraction(1, _TICKS)
        # The conversion from RGB is BT.601's, and players would take a large video for BT.709.
        stream.codec_context.colorspace = av.video.reformatter.Colorspace.ITU601
        tick = -1
        for seconds, image in frames:
            if tick < 0:  # these codecs need even sides
                stream.width, stream.height = (side + side % 2 for side in image.size)
            picture = av.VideoFrame.from_image(image)
            tick = max(tick + 1, round(seconds * _TICKS))
            picture.pts, picture.time_base = tick, Fraction(1, _TICKS)
            container.mux(stream.encode(picture))
        container.mux(stream.encode())
