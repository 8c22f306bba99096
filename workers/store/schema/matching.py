"""The ledger, the fingerprints and the jobs."""

from enum import StrEnum
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import ARRAY

from workers.store.schema.columns import identity, metadata, moment, one_of, reference, required


class JobKind(StrEnum):
    DESCRIBE = "describe"  # a work: put it on the watchlist
    SEARCH = "search"  # a work: shortlist the archived images that may hold it
    CHECK = "check"  # a new image: match it against the watchlist
    RECHECK = "recheck"  # an archived image: the same, in a lane that cannot delay new images


class JobState(StrEnum):
    WAITING = "waiting"
    QUEUED = "queued"
    RUNNING = "running"
    FAILED = "failed"


def _fingerprint() -> tuple[sa.Column[Any], ...]:
    return (
        # Handed out under the ledger's lock, so positions become visible in order.
        sa.Column("position", sa.BigInteger, primary_key=True, autoincrement=False),
        # Lets a local index prove that it was built from these very rows.
        required("stamp", sa.Uuid, "gen_random_uuid()"),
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
    sa.CheckConstraint("only_row", name="only_row"),
)

work_fingerprints = sa.Table(
    "work_fingerprints",
    metadata,
    *_fingerprint(),
    reference("work_id", "works"),
    required("removed", sa.Boolean, "false"),
    sa.Index("work_fingerprints_live_idx", "work_id", unique=True, postgresql_where=sa.text("NOT removed")),
    sa.Index("work_fingerprints_removed_idx", "position", postgresql_where=sa.text("removed")),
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
    required("subject", sa.BigInteger),  # a work's id or an image's, according to the kind
    *one_of("state", JobState, JobState.WAITING),
    sa.Column("batch", sa.BigInteger),
    # The batches that tried the job. Unlike a counter, this lets one try be forgiven exactly once.
    required("attempts", ARRAY(sa.BigInteger), "'{}'"),
    sa.Column("problem", sa.Text),
    moment("since"),  # when the input that led to the job arrived
    moment("due_at"),  # when to offer a waiting job, or to give up on a queued task
    sa.Index(None, "subject"),
    sa.Index("jobs_waiting_idx", "kind", "id", postgresql_where=sa.text("state = 'waiting'")),
    sa.Index("jobs_in_flight_idx", "batch", postgresql_where=sa.text("state IN ('queued', 'running')")),
)
