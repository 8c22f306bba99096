"""The blob store: original bytes, named by their SHA-256, in a folder or an S3 bucket."""

import hashlib
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Protocol

from ndr_core.errors import NdrError
from ndr_core.files import MAX_BYTES
from workers.blobs.ahead import ahead
from workers.blobs.folder import Folder

# Tells which of some digests an earlier `put` is known to have returned.
Recorded = Callable[[Collection[str]], Iterable[str]]


class BadBlob(NdrError):
    """The store works, but this blob is missing from it or damaged. A store that does not work raises OSError."""


class Medium(Protocol):
    """Where the bytes lie, under keys of the form `AB/DIGEST`. Each method raises OSError if it does not work."""

    parallel_reads: int

    def create(self) -> None: ...

    def require(self) -> None:
        """Raise unless `create` was called, which tells an empty store from a missing volume or a mistyped bucket."""

    def write(self, blobs: Mapping[str, bytes], *, renew: bool, durable: Collection[str]) -> None:
        """All are durable on return. A sound copy that is in place is left alone, unless `renew` is set.

        The keys in `durable` were written whole before, so a sound copy of those needs no wait for the disk.
        """

    def stat(self, key: str) -> tuple[int, datetime] | None:
        """The size, and when it was written."""

    def read(self, key: str, limit: int) -> bytes | None:
        """The content, or None if there is none or it is over the limit."""

    def delete(self, keys: Collection[str]) -> None: ...

    def tidy(self) -> None:
        """Delete what killed writers have left."""


class BlobStore:
    def __init__(self, place: Path | str) -> None:
        """`place` is a folder, or a URL of the form s3://BUCKET/PREFIX."""
        self._medium: Medium
        if isinstance(place, Path):
            self._medium = Folder(place)
        else:
            from workers.blobs.bucket import Bucket

            self._medium = Bucket(place)

    @property
    def parallel_reads(self) -> int:
        """How many threads it takes to hide the store's delay."""
        return self._medium.parallel_reads

    def create(self) -> None:
        self._medium.create()

    def put(self, contents: Sequence[bytes], *, renew: bool = False, recorded: Recorded = lambda _: ()) -> list[str]:
        """Store each content and return their SHA-256s. All are durable on return; a damaged copy is replaced.

        `renew` marks known blobs as just written, which keeps `erase` from them while a message is on its way.
        """
        self._medium.require()
        distinct = {id(data): data for data in contents}  # One image may come with thousands of sightings.
        digests = {place: hashlib.sha256(data).hexdigest() for place, data in distinct.items()}
        durable = {_key(sha256) for sha256 in recorded(digests.values())}
        self._medium.write({_key(digests[at]): data for at, data in distinct.items()}, renew=renew, durable=durable)
        return [digests[id(data)] for data in contents]

    def size(self, sha256: str) -> int:
        if (found := self._medium.stat(_key(sha256))) is None:
            self._medium.require()
            raise BadBlob(f"the blob store holds nothing with the SHA-256 {sha256}")
        if found[0] > MAX_BYTES:
            raise BadBlob(f"the blob {sha256} is over the limit of {MAX_BYTES:,} bytes")
        return found[0]

    def get(self, sha256: str) -> bytes:
        if (data := self._medium.read(_key(sha256), MAX_BYTES)) is None:
            self.size(sha256)  # It says why.
        if data is None or hashlib.sha256(data).hexdigest() != sha256:
            raise BadBlob(f"the blob {sha256} is damaged: send the picture again, then run `ndr failures --retry`")
        return data

    def get_many(self, digests: Iterable[str]) -> Iterator[bytes | Exception]:
        """Each blob in order, or the error that it met. From a bucket, a few are read ahead."""

        def attempt(sha256: str) -> bytes | Exception:
            try:
                return self.get(sha256)
            except (BadBlob, OSError) as error:
                return error

        return ahead(attempt, digests, self.parallel_reads)

    def lacking(self, digests: Collection[str]) -> list[str]:
        return [sha256 for sha256, found in self._stats(digests) if found is None]

    def written_since(self, digests: Collection[str], time: datetime) -> set[str]:
        return {sha256 for sha256, found in self._stats(digests) if found and found[1] >= time}

    def _stats(self, digests: Collection[str]) -> Iterator[tuple[str, tuple[int, datetime] | None]]:
        self._medium.require()
        return zip(digests, ahead(self._medium.stat, map(_key, digests), self.parallel_reads), strict=True)

    def erase(self, digests: Collection[str]) -> None:
        """Delete blobs. Only `workers.retention` can tell when that is safe."""
        self._medium.require()
        self._medium.delete([_key(sha256) for sha256 in digests])

    def tidy(self) -> None:
        self._medium.tidy()


def _key(sha256: str) -> str:
    return f"{sha256[:2]}/{sha256}"
