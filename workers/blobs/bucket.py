"""Blobs as objects in an S3-compatible bucket. The endpoint, region and keys come from the usual AWS_* variables."""

import errno
import hashlib
import os
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta
from typing import TYPE_CHECKING

from obstore.exceptions import BaseError
from obstore.store import S3Store

from ndr_core.errors import NdrError
from workers.blobs.ahead import ahead

if TYPE_CHECKING:
    from obstore import ObjectMeta

# A request takes tens of milliseconds, and matching an image a few.
READERS, WRITERS = 8, 32
# Enough to pass over a hiccup. A role waits out a longer outage itself, and says so.
RETRIES, RETRY_TIME = 3, timedelta(seconds=15)
# Time for the largest blob on a slow line, and for a server that has gone silent.
REQUEST_TIME, SILENCE_TIME = timedelta(minutes=10), timedelta(seconds=30)

_MARKER = "ndr-blob-store"


class Bucket:
    parallel_reads = READERS

    def __init__(self, url: str) -> None:
        endpoint = os.environ.get("AWS_ENDPOINT_URL")
        if endpoint and not (os.environ.get("AWS_ACCESS_KEY_ID") and os.environ.get("AWS_SECRET_ACCESS_KEY")):
            # The client would ask Amazon's services for keys, which mean nothing to another server.
            raise NdrError("AWS_ENDPOINT_URL is set without keys: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.")
        self._url = url
        bucket, _, prefix = url.removeprefix("s3://").partition("/")
        with self._as_os_error():
            self._store = S3Store(
                bucket,
                prefix=f"{prefix}/sha256".strip("/"),
                client_options={
                    "allow_http": (endpoint or "").startswith("http://"),
                    "timeout": REQUEST_TIME,
                    "read_timeout": SILENCE_TIME,
                },
                retry_config={"max_retries": RETRIES, "retry_timeout": RETRY_TIME},
            )

    @contextmanager
    def _as_os_error(self) -> Iterator[None]:
        """Outside, a bucket that fails is like a disk that fails: an outage to wait out."""
        try:
            yield
        except (BaseError, OSError) as error:
            # Only the gist, since an answer may quote the key's name, and its timings would make each outage look new.
            found = re.search(r"<Code>(\w+)</Code>|status code: (\d+ [\w ]+)", str(error))
            cause = found[1] or found[2] if found else "no answer"
            advice = f"The S3 store fails ({cause}): check the bucket, and the AWS_* variables"
            raise OSError(errno.EIO, advice, self._url) from None

    def create(self) -> None:
        with self._as_os_error():
            self._store.put(_MARKER, b"")

    def require(self) -> None:
        if self._head(_MARKER) is None:
            raise OSError(errno.ENOENT, "No blob store: check NDR_BLOB_URL, or run `ndr migrate`", self._url)

    def write(self, blobs: Mapping[str, bytes], *, renew: bool, durable: Collection[str]) -> None:
        def write_one(key: str) -> None:
            # Asking costs a tenth of writing. Where an ETag is no MD5, a known blob is just written again.
            known = None if renew else self._head(key)
            if not known or known["e_tag"] != f'"{hashlib.md5(blobs[key], usedforsecurity=False).hexdigest()}"':
                with self._as_os_error():
                    self._store.put(key, blobs[key], use_multipart=False)

        list(ahead(write_one, blobs, WRITERS))

    def _head(self, key: str) -> "ObjectMeta | None":
        with self._as_os_error(), suppress(FileNotFoundError):
            return self._store.head(key)
        return None

    def stat(self, key: str) -> tuple[int, datetime] | None:
        found = self._head(key)
        return (found["size"], found["last_modified"]) if found else None

    def read(self, key: str, limit: int) -> bytes | None:
        with self._as_os_error(), suppress(FileNotFoundError):
            found = self._store.get(key)
            return found.bytes().to_bytes() if found.meta["size"] <= limit else None
        return None

    def delete(self, keys: Collection[str]) -> None:
        with self._as_os_error():
            self._store.delete(list(keys))

    def tidy(self) -> None:
        """An object appears whole or not at all."""
