"""Fingerprints of content."""

import hashlib
from pathlib import Path

import xxhash


def digest(*parts: str | bytes | memoryview) -> str:
    """Hash the parts, in order. The digest of one part equals that of a file holding it."""
    state = xxhash.xxh3_128()
    for part in parts:
        data = part.encode(errors="surrogateescape") if isinstance(part, str) else part
        state.update(data)
        if len(parts) > 1:
            state.update(len(data).to_bytes(8, "little"))
    return state.hexdigest()


def file_digest(path: Path) -> str:
    """Hash a file's content, read in pieces."""
    with path.open("rb", buffering=0) as file:
        return hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()


def file_stamp(path: Path) -> str:
    """Return a text that changes with any write to the file, without reading it."""
    try:
        status = path.stat()
    except (OSError, ValueError):
        return str(path)
    return f"{path} {status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
