"""Separating an image file from its metadata, for files that Pillow refuses because of it."""

import re
import struct
import zlib
from contextlib import suppress

Info = dict[str, bytes]  # the EXIF data and the colour profile, under Pillow's names

_PNG, _JPEG = b"\x89PNG\r\n\x1a\n", b"\xff\xd8"
_LARGEST_PROFILE = 32 << 20  # bytes
_JPEG_MARKER = re.compile(rb"\xff[\xc0-\xcf\xda-\xfe]")  # those that have a length
_START_OF_SCAN, _FIRST_APPLICATION = 0xDA, 0xE0
_TIFF_METADATA = (700, 33723, 34377, 34665, 34853)  # XMP, IPTC, Photoshop, EXIF and GPS
_TIFF_UNKNOWN = b"\xfe\xfe"  # a private tag's number, in either byte order
_AVIF_EXIF_ITEM = re.compile(rb"(infe\x02.{7})Exif", re.DOTALL)


def split_metadata(content: bytes) -> tuple[bytes, Info]:
    """Return the file without its metadata, and those parts of it that decide how it looks."""
    if content.startswith(_PNG):
        return _split_png(content)
    if content.startswith(_JPEG):
        return _split_jpeg(content)
    if content.startswith((b"II*\0", b"MM\0*")):
        return _hide_tiff_tags(content), {}
    if content[4:8] == b"ftyp":  # readers skip an item of unknown type; the rotation is not in it
        return _AVIF_EXIF_ITEM.sub(rb"\1skip", content), {}
    return content, {}


def _split_png(content: bytes) -> tuple[bytes, Info]:
    kept, info, start = bytearray(_PNG), {}, len(_PNG)
    while start + 12 <= len(content):
        length, kind = struct.unpack_from(">I4s", content, start)
        data, end = content[start + 8 : start + 8 + length], start + 12 + length
        if kind in (b"IHDR", b"PLTE", b"IDAT", b"IEND"):
            kept += content[start:end]
        elif kind == b"tRNS":
            kept += content[start : end - 4] + struct.pack(">I", zlib.crc32(kind + data))
        elif kind == b"eXIf":
            info["exif"] = data
        elif kind == b"iCCP":
            compressed = data.partition(b"\0")[2][1:]  # after the name and the method
            with suppress(zlib.error):
                info["icc_profile"] = zlib.decompressobj().decompress(compressed, _LARGEST_PROFILE)
        start = end
    return bytes(kept), info


def _hide_tiff_tags(content: bytes) -> bytes:
    """Renumber the first page's metadata tags. The rotation and the profile are other tags."""
    order, hidden = "<" if content.startswith(b"II") else ">", bytearray(content)
    with suppress(struct.error):  # the file ends early
        (directory,) = struct.unpack_from(order + "I", content, 4)
        (count,) = struct.unpack_from(order + "H", content, directory)
        for entry in range(directory + 2, directory + 2 + 12 * count, 12):
            if struct.unpack_from(order + "H", content, entry)[0] in _TIFF_METADATA:
                hidden[entry : entry + 2] = _TIFF_UNKNOWN
    return bytes(hidden)


def _split_jpeg(content: bytes) -> tuple[bytes, Info]:
    kept, start = bytearray(_JPEG), len(_JPEG)
    info: Info = {}
    profile_parts = []
    while found := _JPEG_MARKER.search(content, start):
        start, marker = found.start(), found[0][1]
        if marker == _START_OF_SCAN:
            break
        end = start + 2 + int.from_bytes(content[start + 2 : start + 4])
        data = content[start + 4 : end]
        # A whole JFIF or Adobe segment says how the colours are encoded.
        describes_colours = data.startswith((b"JFIF", b"Adobe")) and len(data) >= 12
        if marker < _FIRST_APPLICATION or describes_colours:
            kept += content[start:end]
        elif data.startswith(b"Exif\0\0"):
            info.setdefault("exif", data)
        elif data.startswith(b"ICC_PROFILE\0"):
            profile_parts.append(data[12:])  # its number, the count of parts, and the part
        start = end
    info["icc_profile"] = b"".join(part[2:] for part in sorted(profile_parts))
    return bytes(kept) + content[start:], info
