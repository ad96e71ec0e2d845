"""The user's cache folder, content digests, and tables of small results."""

import os
import sqlite3
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import TypeVar

import platformdirs
import xxhash

from fewlabel.parallel import batched

T = TypeVar("T")

_DAMAGED = {sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR}


def cache_folder(name: str) -> Path:
    """One part of the cache, created on first use."""
    root = os.environ.get("FEWLABEL_CACHE") or platformdirs.user_cache_dir("fewlabel")
    folder = Path(root).expanduser() / name
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def digest(*parts: str | bytes | memoryview) -> str:
    """A fingerprint of the parts, in order. That of one part equals that of a file holding it."""
    state = xxhash.xxh3_128()
    for part in parts:
        data = part.encode(errors="surrogateescape") if isinstance(part, str) else part
        state.update(data)
        if len(parts) > 1:
            state.update(len(data).to_bytes(8, "little"))
    return state.hexdigest()


def file_digest(path: Path) -> str:
    """A fingerprint of a file's content, read in pieces."""
    state = xxhash.xxh3_128()
    with path.open("rb", buffering=0) as file:
        while piece := file.read(1 << 20):
            state.update(piece)
    return state.hexdigest()


class Table:
    """Bytes by key, shared between processes. A damaged entry or file reads as missing."""

    def __init__(self, part: str, name: str) -> None:
        self.path = cache_folder(part) / f"{name}.sqlite"

    def get(self, keys: Sequence[str]) -> dict[str, bytes]:
        """The entries that exist and are intact."""

        def select(database: sqlite3.Connection) -> dict[str, bytes]:
            found = {}
            for batch in batched(keys, 500):
                marks = ",".join("?" * len(batch))
                query = f"SELECT key, CAST(value AS BLOB), seal FROM entries WHERE key IN ({marks})"
                for key, value, seal in database.execute(query, batch):
                    if value is not None and seal == digest(key, value):
                        found[key] = value
            return found

        return self._transact(select)

    def put(self, entries: Mapping[str, bytes]) -> None:
        """Store all the entries or none."""
        rows = [(key, value, digest(key, value)) for key, value in entries.items()]
        self._transact(lambda db: db.executemany("REPLACE INTO entries VALUES (?, ?, ?)", rows))

    def _transact(self, work: Callable[[sqlite3.Connection], T], repair: bool = True) -> T:
        try:
            with closing(sqlite3.connect(self.path, timeout=120)) as database, database:
                database.execute("PRAGMA synchronous = OFF")  # the seals catch what a crash tears
                database.execute(
                    "CREATE TABLE IF NOT EXISTS entries (key PRIMARY KEY, value, seal)"
                )
                return work(database)
        except sqlite3.DatabaseError as error:
            code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF
            if not repair or code not in _DAMAGED:
                raise OSError(f"cannot use the cache file {self.path}: {error}") from error
            self.path.unlink(missing_ok=True)
            return self._transact(work, repair=False)
