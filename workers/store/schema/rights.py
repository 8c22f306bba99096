"""Owners, their works, and the matches and alerts that those raise."""

from enum import StrEnum

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import ARRAY, JSONB

from workers.store.schema.columns import identity, metadata, moment, one_of, picture, reference, required


class WorkState(StrEnum):
    PENDING = "pending"
    ACTIVE = "active"
    TOO_PLAIN = "too_plain"
    UNREADABLE = "unreadable"
    REMOVED = "removed"


owners = sa.Table("owners", metadata, identity(), required("name", sa.Text, unique=True), moment("created_at"))

works = sa.Table(
    "works",
    metadata,
    identity(),
    reference("owner_id", "owners"),
    required("name", sa.Text),
    required("source", sa.Text),
    *picture(),
    *one_of("state", WorkState, WorkState.PENDING),
    sa.Column("duplicate_of", sa.BigInteger, sa.ForeignKey("works.id")),
    moment("registered_at"),
    sa.UniqueConstraint("owner_id", "sha256", "name"),
)

matches = sa.Table(
    "matches",
    metadata,
    identity(),
    reference("work_id", "works"),
    reference("image_id", "images", index=True),
    required("model", sa.Text),
    required("score", sa.Double),
    required("channels", ARRAY(sa.Text)),
    required("outline", JSONB),
    required("work_share", sa.Double),
    required("image_share", sa.Double),
    required("mirrored", sa.Boolean),
    required("changes", ARRAY(sa.Text)),
    moment("found_at"),
    sa.UniqueConstraint("work_id", "image_id"),
)

alerts = sa.Table(
    "alerts",
    metadata,
    required("id", sa.Uuid, "gen_random_uuid()", primary_key=True),
    # Orders alerts as they were committed, for paging.
    sa.Column("number", sa.BigInteger, sa.Identity(), nullable=False, unique=True),
    reference("match_id", "matches"),
    reference("sighting_id", "sightings", index=True),
    required("url_key", sa.LargeBinary),
    required("state", sa.Text, "'new'"),
    moment("raised_at"),
    sa.UniqueConstraint("match_id", "url_key"),
)

outbox = sa.Table(
    "outbox",
    metadata,
    identity(),
    reference("alert_id", "alerts", sa.Uuid),
    required("destination", sa.Text),
    moment("created_at"),
)
