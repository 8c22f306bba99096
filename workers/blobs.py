"""The blob store: original bytes in a folder, named by their SHA-256."""

import errno
import hashlib
import os
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from ndr_core.errors import NdrError
from ndr_core.files import MAX_BYTES
from workers.descriptors import sync

# A file system commits concurrent fsyncs together, so a batch waits for the disk a few times, not once a file.
WRITERS = 8


class BadBlob(NdrError):
    """The store works, but this blob is missing from it or damaged. A store that does not work raises OSError."""


class BlobStore:
    def __init__(self, root: Path) -> None:
        # The inner folder tells an empty store from a volume that is not mounted.
        self._folder = root / "sha256"

    def create(self) -> None:
        for folder in (self._folder.parent.parent, self._folder.parent, self._folder):
            if not folder.is_dir():
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
                sync(folder.parent)

    def _require_folder(self) -> None:
        if not self._folder.is_dir():
            raise OSError(errno.ENOENT, "No blob store: check NDR_BLOB_DIR, or run `ndr migrate`", str(self._folder))

    def path(self, sha256: str) -> Path:
        return self._folder / sha256[:2] / sha256

    def put(self, contents: Sequence[bytes]) -> list[str]:
        """Store each content and return their SHA-256s. All are durable on return; a damaged copy is replaced."""
        self._require_folder()
        digests = [hashlib.sha256(data).hexdigest() for data in contents]
        blobs = {self.path(digest): data for digest, data in zip(digests, contents, strict=True)}
        missing = {path: data for path, data in blobs.items() if not _holds(path, data)}
        if missing:
            with ThreadPoolExecutor(WRITERS) as pool:
                list(pool.map(_write, missing, missing.values()))
        # Blobs found in place count too: whoever wrote them may have died before this step.
        for folder in {path.parent for path in blobs}:
            sync(folder)
        sync(self._folder)
        return digests

    def size(self, sha256: str) -> int:
        try:
            size = self.path(sha256).stat().st_size
        except FileNotFoundError:
            self._require_folder()
            raise BadBlob(f"the blob store holds nothing with the SHA-256 {sha256}") from None
        if size > MAX_BYTES:
            raise BadBlob(f"the blob {sha256} is over the limit of {MAX_BYTES:,} bytes")
        return size

    def get(self, sha256: str) -> bytes:
        self.size(sha256)
        data = self.path(sha256).read_bytes()
        if hashlib.sha256(data).hexdigest() != sha256:
            raise BadBlob(f"the blob {sha256} is damaged: send the picture again, then run `ndr failures --retry`")
        return data


def _holds(path: Path, data: bytes) -> bool:
    return path.exists() and path.read_bytes() == data


def _write(path: Path, data: bytes) -> None:
    path.parent.mkdir(mode=0o700, exist_ok=True)
    descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=".draft-")
    try:
        with open(descriptor, "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(descriptor)
        os.replace(draft, path)
    except BaseException:
        Path(draft).unlink(missing_ok=True)
        raise
