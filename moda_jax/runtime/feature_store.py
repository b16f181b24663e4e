"""Texts' features on disk, so that an encoder reads each text once, whatever the command.

The store is one SQLite file that only its owner can read. It holds no text. It is a cache: if it
is missing, busy, damaged or out of room, features are computed again and nothing else changes.
"""

from __future__ import annotations

import os
import shutil
import sqlite3
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import TypeVar
from zlib import crc32

from moda_jax.errors import ModaError
from moda_jax.runtime.cache import cache_folder

Result = TypeVar("Result")

_DEFAULT_GIGABYTES = "4"
_MOST_OF_FREE_SPACE = 1 / 4
_KEYS_IN_A_QUERY = 500
# Features are dropped in the batches that they came in, so that using one rewrites none of them.
_SCHEMA = """
PRAGMA page_size = 32768;
PRAGMA auto_vacuum = FULL;
BEGIN;
CREATE TABLE IF NOT EXISTS batches (id INTEGER PRIMARY KEY, used REAL);
CREATE TABLE IF NOT EXISTS features (key BLOB UNIQUE, batch INTEGER, checksum INTEGER, data BLOB);
CREATE INDEX IF NOT EXISTS features_by_batch ON features (batch);
COMMIT;
"""
_NOT_DAMAGE = tuple(f"SQLITE_{name}" for name in ("BUSY", "CANTOPEN", "FULL", "IOERR", "LOCKED"))
_STARTED = time.time()


def store_folder() -> Path:
    return cache_folder() / "features"


def stored_features(keys: Sequence[bytes]) -> dict[bytes, bytes]:
    """The features of those keys that the store has."""

    def read(database: sqlite3.Connection) -> dict[bytes, bytes]:
        found, batches = {}, set()
        for start in range(0, len(keys), _KEYS_IN_A_QUERY):
            some = keys[start : start + _KEYS_IN_A_QUERY]
            query = f"SELECT * FROM features WHERE key IN ({','.join('?' * len(some))})"
            for key, batch, checksum, data in database.execute(query, some):
                if isinstance(data, bytes) and checksum == _checksum(key, data):
                    found[key] = data
                    batches.add(batch)
        with suppress(sqlite3.OperationalError):  # A full disk can still be read.
            marks = [(time.time(), batch, _STARTED) for batch in batches]
            database.executemany("UPDATE batches SET used = ? WHERE id = ? AND used < ?", marks)
            database.commit()
        return found

    return _in_store(read) or {}


def store_features(features: Mapping[bytes, bytes]) -> None:
    """Add them, and drop those that were used longest ago until the store is within its cap.

    What this process has used is never dropped. Or else a table that is too large for the store
    would push out its own first rows, and a second run would find none of them.
    """

    def write(database: sqlite3.Connection) -> None:
        room = _size(database) + shutil.disk_usage(store_folder()).free
        cap = min(_cap(), _MOST_OF_FREE_SPACE * room)
        batch = database.execute("INSERT INTO batches (used) VALUES (?)", [time.time()]).lastrowid
        rows = ((key, batch, _checksum(key, data), data) for key, data in features.items())
        database.executemany("INSERT OR REPLACE INTO features VALUES (?, ?, ?, ?)", rows)
        old = database.execute("SELECT id FROM batches WHERE used < ? ORDER BY used", [_STARTED])
        for dropped in [*old, (batch,)]:
            if _size(database) <= cap:
                break
            database.execute("DELETE FROM features WHERE batch = ?", dropped)
            database.execute("DELETE FROM batches WHERE id = ?", dropped)
        database.commit()

    _in_store(write)


def _in_store(action: Callable[[sqlite3.Connection], Result]) -> Result | None:
    """The file is opened for each action, so that it can be deleted at any time."""
    if not _cap():
        return None
    path = store_folder() / "features.sqlite"
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not path.exists():
            path.touch(mode=0o600)
        with closing(sqlite3.connect(path)) as database:
            if not database.execute("PRAGMA table_info(features)").fetchall():
                database.executescript(_SCHEMA)
            return action(database)
    except (sqlite3.Error, UnicodeDecodeError) as error:
        if not getattr(error, "sqlite_errorname", "").startswith(_NOT_DAMAGE):
            with suppress(OSError):  # SQLite discards the journal of a file that is gone.
                path.unlink()
    except OSError:
        pass
    return None


def _size(database: sqlite3.Connection) -> int:
    names = ("page_count", "freelist_count", "page_size")
    pages, unused, page_bytes = (database.execute(f"PRAGMA {n}").fetchone()[0] for n in names)
    return (pages - unused) * page_bytes


def _cap() -> float:
    """In bytes."""
    given = os.environ.get("MODA_FEATURES_GB") or _DEFAULT_GIGABYTES
    with suppress(ValueError):
        if (gigabytes := float(given)) >= 0:
            return gigabytes * 1e9
    raise ModaError(f"MODA_FEATURES_GB cannot be {given!r}. Give a number, or 0 to keep nothing.")


def _checksum(key: bytes, data: bytes) -> int:
    """SQLite does not notice damage within a value."""
    return crc32(data, crc32(key))
