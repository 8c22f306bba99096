"""Blobs as files. Paths are plain strings here, since making Path objects would cost more than reading a known blob."""

import errno
import os
import secrets
import shutil
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import TypeVar

from workers.chunks import sliced
from workers.descriptors import sync

# A file system commits concurrent fsyncs together, so a batch waits for the disk a few times, not once a file.
WRITERS = 8
# Files that are written before any is waited for. Each holds a descriptor meanwhile.
OPEN_FILES = 128
# Intake stops while this much is free, so that a PostgreSQL on the same disk can finish what is pending, and prune.
RESERVE_BYTES = 200 << 20
# No writer that lives takes this long over one file.
DRAFT_SECONDS = 24 * 3600

Item = TypeVar("Item")

_DRAFT = ".draft-"


class Folder:
    parallel_reads = 1

    def __init__(self, root: Path) -> None:
        self._folder = root / "sha256"
        self._prefix = f"{self._folder}/"

    def create(self) -> None:
        for folder in (self._folder.parent.parent, self._folder.parent, self._folder):
            if not folder.is_dir():
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
                sync(folder.parent)

    def require(self) -> None:
        if not self._folder.is_dir():
            raise OSError(errno.ENOENT, "No blob store: check NDR_BLOB_DIR, or run `ndr migrate`", str(self._folder))

    def write(self, blobs: Mapping[str, bytes], *, renew: bool, durable: Collection[str]) -> None:
        missing = {key: data for key, data in blobs.items() if renew or not self._holds(key, data)}
        self._require_room(sum(map(len, missing.values())))
        # Blobs found in place count too: whoever wrote them may have died before their folder was on disk.
        folders = {self._prefix + os.path.dirname(key) for key in blobs if key in missing or key not in durable}
        files = [(self._prefix + key, data) for key, data in missing.items()]
        for some in sliced(files, OPEN_FILES):
            _write(some)
        for folder in folders:  # The first commits the journal for all.
            sync(folder)
        if folders:
            sync(self._prefix)

    def _holds(self, key: str, data: bytes) -> bool:
        return self.read(key, len(data)) == data

    def _require_room(self, size: int) -> None:
        free = shutil.disk_usage(self._prefix).free
        if free - size < RESERVE_BYTES:
            advice = f"The disk is nearly full, with {free >> 20} MiB free: make room, or run `ndr prune`"
            raise OSError(errno.ENOSPC, advice, str(self._folder.parent))

    def stat(self, key: str) -> tuple[int, datetime] | None:
        with suppress(FileNotFoundError):
            found = os.stat(self._prefix + key)
            return found.st_size, datetime.fromtimestamp(found.st_mtime, UTC)
        return None

    def read(self, key: str, limit: int) -> bytes | None:
        try:
            with open(self._prefix + key, "rb", buffering=0) as file:
                return file.readall() if os.fstat(file.fileno()).st_size <= limit else None
        except FileNotFoundError:
            return None

    def delete(self, keys: Collection[str]) -> None:
        _together(lambda key: Path(self._prefix + key).unlink(missing_ok=True), list(keys))

    def tidy(self) -> None:
        for draft in self._folder.glob(f"*/{_DRAFT}*"):
            with suppress(FileNotFoundError):
                if time.time() - draft.stat().st_mtime > DRAFT_SECONDS:
                    draft.unlink()


def _together(action: Callable[[Item], None], items: list[Item]) -> None:
    """A thread takes a whole share, since a task for each item would cost as much as the item."""

    def work(start: int) -> None:
        for item in items[start::WRITERS]:
            action(item)

    if len(items) <= 1:
        work(0)
    else:
        with ThreadPoolExecutor(WRITERS) as pool:
            list(pool.map(work, range(min(WRITERS, len(items)))))


def _write(files: Sequence[tuple[str, bytes]]) -> None:
    """Only the wait for the disk is left to threads: taking turns at the quick steps would cost more than those do."""
    drafts: dict[str, str] = {}
    try:
        with ExitStack() as stack:
            descriptors = []
            for path, data in files:
                folder = os.path.dirname(path)
                if not os.path.isdir(folder):
                    with suppress(FileExistsError):
                        os.mkdir(folder, 0o700)
                drafts[path] = f"{folder}/{_DRAFT}{secrets.token_hex(8)}"
                descriptors.append(os.open(drafts[path], os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600))
                stack.callback(os.close, descriptors[-1])
                rest = memoryview(data)
                while rest:
                    rest = rest[os.write(descriptors[-1], rest) :]
            _together(os.fsync, descriptors)
        for path, draft in drafts.items():
            os.replace(draft, path)
    except BaseException:
        for draft in drafts.values():
            Path(draft).unlink(missing_ok=True)
        raise
