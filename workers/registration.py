"""Registers files together with what their owner says about them."""

import hashlib
from collections.abc import Sequence

from sqlalchemy import Engine

from workers import intake
from workers.blobs import BlobStore
from workers.details import Details
from workers.records import Original
from workers.store import works


def register(
    engine: Engine, blobs: BlobStore, owner: str, files: Sequence[tuple[Original, Details]]
) -> list[tuple[int, bool]]:
    """For each file, its work's id and whether that is new. A known work takes the details that are given."""
    originals = [original for original, _ in files]
    is_new = intake.register(engine, blobs, owner, originals)
    digests = [hashlib.sha256(original.data).hexdigest() for original in originals]
    with engine.begin() as connection:
        ids = works.identified(connection, owner, digests, [original.name for original in originals])
        works.annotate(connection, {id: details for id, (_, details) in zip(ids, files, strict=True)})
    return [(id, is_new[id]) for id in ids]
