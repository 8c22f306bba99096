"""Operations on files and folders that need a bare file descriptor."""

import fcntl
import os
import signal
import sys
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


def is_being_written(path: Path) -> bool:
    """Whether a process has the file open for writing. Only Linux tells, and only of this user's files.

    NFS may say so of every file.
    """
    if sys.platform == "linux":
        try:
            with opened(path) as descriptor:
                # A writer that came during this instant's lease would otherwise end us with SIGIO.
                fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)
                fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        except OSError as error:
            return isinstance(error, BlockingIOError)
    return False
