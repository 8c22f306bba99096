"""The ledger, the fingerprints and the jobs."""

from enum import StrEnum
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import ARRAY, JSONB

from workers.store.schema.columns import identity, metadata, moment, one_of, reference, required


class Kept(StrEnum):
    """The two collections of fingerprints."""

    WATCHLIST = "watchlist"
    ARCHIVE = "archive"


class JobKind(StrEnum):
    DESCRIBE = "describe"  # a work: put it on the watchlist, and raise the alerts that it missed while it was away
    SEARCH = "search"  # a work: shortlist the archived images that may hold it
    CHECK = "check"  # a new image: match it against the watchlist
    RECHECK = "recheck"  # an archived image: the same, in a lane that cannot delay new images
    LOOKUP = "lookup"  # an uploaded picture: find it in the archive


class JobState(StrEnum):
    WAITING = "waiting"
    QUEUED = "queued"
    RUNNING = "running"
    FAILED = "failed"


def _fingerprint() -> tuple[sa.Column[Any], ...]:
    return (
        # Handed out under the ledger's lock, so positions become visible in order.
        sa.Column("position", sa.BigInteger, primary_key=True, autoincrement=False),
        required("model", sa.Text),
        required("data", sa.LargeBinary),
    )


ledger = sa.Table(
    "ledger",
    metadata,
    required("only_row", sa.Boolean, "true", primary_key=True),
    sa.Column("model", sa.Text),
    required("watchlist_version", sa.BigInteger, "0"),
    required("archive_version", sa.BigInteger, "0"),
    sa.Column("switched_at", sa.DateTime(timezone=True)),  # set from a change of model until the watchlist is whole
    # Fingerprints at positions up to these are stale, and wait to be made again.
    required("watchlist_floor", sa.BigInteger, "0"),
    required("archive_floor", sa.BigInteger, "0"),
    required("searched_version", sa.BigInteger, "0"),  # the newest work whose archive search has begun
    required("shard_size", sa.BigInteger, "1000000"),  # archive positions
    sa.CheckConstraint("only_row", name="only_row"),
)

versions = sa.Table(
    "versions",
    metadata,
    *one_of("collection", Kept),
    required("version", sa.BigInteger),
    # Lets a local index prove that it was built from this very history.
    required("stamp", sa.Uuid, "gen_random_uuid()"),
    # The positions, all of one shard, that this version took away.
    sa.Column("shard", sa.Integer),
    sa.Column("removed", ARRAY(sa.BigInteger)),
    sa.PrimaryKeyConstraint("collection", "version"),
    sa.Index(
        "versions_removals_idx", "collection", "shard", "version", postgresql_where=sa.text("removed IS NOT NULL")
    ),
)

work_fingerprints = sa.Table(
    "work_fingerprints",
    metadata,
    *_fingerprint(),
    reference("work_id", "works", unique=True),
)

image_fingerprints = sa.Table(
    "image_fingerprints",
    metadata,
    *_fingerprint(),
    reference("image_id", "images", unique=True),
    required("watchlist_version", sa.BigInteger),
)

jobs = sa.Table(
    "jobs",
    metadata,
    identity(),
    *one_of("kind", JobKind),
    required("subject", sa.BigInteger),  # the id of a work, an image or a lookup, according to the kind
    required("shard", sa.Integer, "0"),  # the archive shard to search, or 0 for a job that any worker can do
    *one_of("state", JobState, JobState.WAITING),
    sa.Column("batch", sa.BigInteger),
    # The batches that tried the job. Unlike a counter, this lets one try be forgiven exactly once.
    required("attempts", ARRAY(sa.BigInteger), "'{}'"),
    sa.Column("problem", sa.Text),
    moment("since"),  # when the input that led to the job arrived
    moment("due_at"),  # when to offer a waiting job, or to give up on one in flight
    sa.Index(None, "subject"),
    sa.Index("jobs_waiting_idx", "kind", "shard", "id", postgresql_where=sa.text("state = 'waiting'")),
    sa.Index("jobs_in_flight_idx", "batch", postgresql_where=sa.text("state IN ('queued', 'running')")),
)

lookups = sa.Table(
    "lookups",
    metadata,
    identity(),
    required("picture", sa.LargeBinary),  # emptied once it is described
    sa.Column("fingerprint", sa.LargeBinary),
    sa.Column("width", sa.Integer),
    sa.Column("height", sa.Integer),
    sa.Column("problem", sa.Text),
    required("hits", JSONB, "'[]'"),
    required("complete", sa.Boolean, "true"),
    required("expires_at", sa.DateTime(timezone=True)),
)
