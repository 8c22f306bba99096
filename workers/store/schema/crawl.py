"""What the crawl brings."""

from enum import StrEnum

import sqlalchemy as sa

from workers.store.schema.columns import identity, metadata, moment, one_of, picture, reference, required


class ImageState(StrEnum):
    PENDING = "pending"
    INDEXED = "indexed"
    UNREADABLE = "unreadable"


images = sa.Table(
    "images",
    metadata,
    identity(),
    *picture(),
    required("size", sa.BigInteger),
    *one_of("state", ImageState, ImageState.PENDING),
    moment("received_at"),
    sa.UniqueConstraint("sha256"),
)

sightings = sa.Table(
    "sightings",
    metadata,
    identity(),
    reference("image_id", "images"),
    required("url", sa.Text),
    sa.Column("page", sa.Text),
    # SHA-256 of the two, since a URL can be too long for an index.
    required("url_key", sa.LargeBinary),
    required("page_key", sa.LargeBinary),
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
