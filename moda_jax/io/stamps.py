"""Telling a file that is just as Moda wrote it from one that a person may have typed in.

The last digits of a file's modification time are set to a checksum of the rest of that time, its
size, and the kind of output that it is. Any program that saves the file sets a new time, and so
breaks the stamp. This serves every format, reads nothing, and leaves no other file behind.
"""

import os
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Literal

# A "result" can be computed again. A "part" belongs to a folder of output. A "table" is a caller's
# own data frame, and a "sheet" is one that is a sample: either may hold typed labels. A sheet
# that is "labelled" was saved by the page, and no other command replaces it.
StampKind = Literal["result", "part", "table", "sheet", "labelled"]

# The stamp takes the last 10 ms, in steps of 100 ns, which are the finest that Windows keeps.
_STEP_NS, _STEPS = 100, 100_000


def stamp(path: Path, kind: StampKind) -> None:
    status = path.stat()
    just_before = status.st_mtime_ns - _STEP_NS * _STEPS
    with suppress(OSError):  # Without its stamp, a file is merely never replaced.
        os.utime(path, ns=(status.st_atime_ns, _stamped_time(just_before, status.st_size, kind)))


def has_stamp(status: os.stat_result, kind: StampKind) -> bool:
    return status.st_mtime_ns == _stamped_time(status.st_mtime_ns, status.st_size, kind)


def _stamped_time(time_ns: int, size: int, kind: StampKind) -> int:
    start = time_ns - time_ns % (_STEP_NS * _STEPS)
    return start + _STEP_NS * (zlib.crc32(f"{start} {size} {kind}".encode()) % _STEPS)
