"""Removes or deletes works and owners, in short transactions beside a running monitor. Run again, it resumes."""

from collections.abc import Sequence

from sqlalchemy import Engine

from workers import retention
from workers.blobs import BlobStore
from workers.chunks import sliced
from workers.store import discards, endpoints, keys, logins, owners, thumbnails, works

# Deleted under one hold of the ledger's lock, for which the stream waits.
WORKS_STEP, ALERTS_STEP = 200, 1000


def remove_works(engine: Engine, ids: Sequence[int]) -> int:
    """Stop watching works. Returns how many were not removed already."""
    removed = 0
    for some in sliced(ids, WORKS_STEP):
        with engine.begin() as connection:
            removed += works.remove(connection, some)
    return removed


def _delete(engine: Engine, blobs: BlobStore, ids: Sequence[int]) -> None:
    remove_works(engine, ids)
    while True:
        with engine.begin() as connection:
            if not works.delete_some_matches(connection, ids, ALERTS_STEP):
                digests = works.delete(connection, ids)
                discards.add(connection, digests)
                break
    retention.erase(engine, blobs, digests)


def delete_work(engine: Engine, blobs: BlobStore, owner: int, work: int) -> None:
    """With its fingerprint, alerts and rules, and its bytes unless another work or an image has the same."""
    _delete(engine, blobs, [work])
    with engine.begin() as connection:
        thumbnails.drop_unused(connection, owner)


def delete_owner(engine: Engine, blobs: BlobStore, owner: int) -> None:
    """With all their works, keys, logins and notifications. Crawled images belong to nobody, and stay."""
    with engine.begin() as connection:
        keys.revoke_all(connection, owner)
        for login in logins.listed(connection, owner):
            logins.delete(connection, login.name)
        endpoints.delete(connection, [endpoint.id for endpoint in endpoints.listed(connection, owner)])
    while True:
        with engine.begin() as connection:
            owners.delete(connection, owner)
            ids = works.of_owner(connection, owner, WORKS_STEP)
        if not ids:
            return
        _delete(engine, blobs, ids)
