"""Operations on files and folders that need a bare file descriptor."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def opened(path: Path | str) -> Iterator[int]:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def sync(path: Path | str) -> None:
    """Wait until the file's content, or the folder's list of names, is on disk."""
    with opened(path) as descriptor:
        os.fsync(descriptor)


def is_locked(path: Path) -> bool:
    """Whether a living process holds an exclusive `flock` on the path."""
    try:
        with opened(path) as descriptor:
            fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        pass
    return False
