"""Finds the files that appear in folders, once they are complete.

It looks again and again rather than listening for events, which network file systems do not send and a burst overflows.
"""

import logging
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from ndr_core.errors import NdrError
from ndr_core.files import files_below
from workers.descriptors import is_being_written
from workers.sources import is_input

log = logging.getLogger(__name__)

# A watch looks this often, but spends no more than a fifth of its time on looking.
LOOK_SECONDS, REST_FACTOR = 0.5, 4
# A file is complete when it has not changed for this long, and no process has it open for writing.
SETTLE_SECONDS = 1.0
# Or when it has not changed for this long, whoever has it open.
PATIENCE_SECONDS = 60.0
# The names under which downloaders, rsync and crawlers write, before they rename.
DRAFT_SUFFIXES = (".part", ".partial", ".tmp", ".temp", ".crdownload", ".download", ".filepart", ".open")

Version = tuple[int, int, int]


class Watch:
    def __init__(self, folders: Sequence[Path]) -> None:
        self._folders = folders
        # Each file's version, and since when it is known; None once that version was given out.
        self._files: dict[Path, tuple[Version, float | None]] = {}

    def look(self) -> list[Path]:
        """The files that have become complete since the last look. One that changes is given again."""
        now, files, complete = time.monotonic(), {}, []
        for path in (path for folder in self._folders for path in files_below(folder)):
            with suppress(OSError):  # It is gone already, or a link to nothing.
                status = path.stat()
                version = (status.st_size, status.st_mtime_ns, status.st_ctime_ns)
                known, since = self._files.get(path, (version, now))
                since = since if known == version else now
                if since is not None and now - since >= SETTLE_SECONDS:
                    if _is_draft(path) or not is_input(path):
                        since = None
                    elif now - since >= PATIENCE_SECONDS or not is_being_written(path):
                        since = None
                        complete.append(path)
                files[path] = version, since
        self._files = files
        return sorted(complete)


def watch(folders: Sequence[Path], stop: threading.Event) -> Iterator[list[Path]]:
    """The files that are there, and then those that come, until `stop` is set."""
    watcher, rest, problem = Watch(folders), LOOK_SECONDS, None
    files = watcher.look()  # A folder that cannot be listed is an error now. Later it may only be away for a while.
    log.info("Watching %s. Stop with Ctrl-C.", ", ".join(map(str, folders)))
    while True:
        if files:
            yield files
        if stop.wait(rest):
            return
        started, files = time.monotonic(), []
        try:
            files, problem = watcher.look(), None
        except NdrError as error:
            if problem != (problem := str(error)):
                log.warning("Will keep trying: %s", problem)
        rest = max(LOOK_SECONDS, REST_FACTOR * (time.monotonic() - started))


def _is_draft(path: Path) -> bool:
    is_rsyncs = path.name.startswith(".") and len(path.suffix) == len(".XXXXXX")
    return is_rsyncs or path.suffix.lower() in DRAFT_SUFFIXES
