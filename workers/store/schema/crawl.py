"""What the crawl brings."""

from enum import StrEnum
from typing import Any

import sqlalchemy as sa

from workers.store.schema.columns import identity, metadata, moment, one_of, picture, reference, required


class ImageState(StrEnum):
    PENDING = "pending"
    INDEXED = "indexed"
    UNREADABLE = "unreadable"


class FetchState(StrEnum):
    WAITING = "waiting"
    RUNNING = "running"
    RESTING = "resting"  # until its next attempt is due
    FAILED = "failed"


def _place() -> tuple[sa.Column[Any], ...]:
    return (
        required("url", sa.Text),
        sa.Column("page", sa.Text),
        # SHA-256 of the two, since a URL can be too long for an index.
        required("url_key", sa.LargeBinary),
        required("page_key", sa.LargeBinary),
    )


images = sa.Table(
    "images",
    metadata,
    identity(),
    *picture(),
    required("size", sa.BigInteger),
    *one_of("state", ImageState, ImageState.PENDING),
    moment("received_at"),
    sa.UniqueConstraint("sha256"),
    sa.Index(None, "received_at"),
    sa.Index("images_unreadable_idx", "id", postgresql_where=sa.text("state = 'unreadable'")),
)

sightings = sa.Table(
    "sightings",
    metadata,
    identity(),
    reference("image_id", "images"),
    *_place(),
    moment("first_seen"),
    moment("last_seen"),
    sa.UniqueConstraint("image_id", "url_key", "page_key"),
)

dead_letters = sa.Table(
    "dead_letters",
    metadata,
    required("origin", sa.Text, primary_key=True),  # topic/partition/offset
    required("reason", sa.Text),
    moment("received_at"),
)

offsets = sa.Table(
    "offsets",
    metadata,
    required("consumer_group", sa.Text, primary_key=True),
    required("topic", sa.Text, primary_key=True),
    required("partition", sa.Integer, primary_key=True),
    required("next_offset", sa.BigInteger),
)

fetches = sa.Table(
    "fetches",
    metadata,
    identity(),
    *_place(),
    required("host", sa.Text),
    moment("seen_at"),
    *one_of("state", FetchState, FetchState.WAITING),
    sa.Column("fetcher", sa.BigInteger),  # the advisory lock that its fetcher holds while it lives
    required("attempts", sa.Integer, "0"),
    sa.Column("problem", sa.Text),
    moment("since"),
    moment("due_at"),
    sa.UniqueConstraint("url_key", "page_key"),
    sa.Index("fetches_waiting_idx", "host", "id", postgresql_where=sa.text("state = 'waiting'")),
    sa.Index("fetches_running_idx", "host", postgresql_where=sa.text("state = 'running'")),
    sa.Index("fetches_resting_idx", "due_at", postgresql_where=sa.text("state = 'resting'")),
)

# Blobs whose rows were deleted, and which are still to be erased.
discards = sa.Table("discards", metadata, required("sha256", sa.Text, primary_key=True))

# The counters of workers/metrics.py, summed over all processes.
meters = sa.Table(
    "meters",
    metadata,
    required("name", sa.Text, primary_key=True),
    required("label", sa.Text, primary_key=True),
    required("value", sa.Double),
)
