"""Owners, their works, and the matches and alerts that those raise. Also who may see them, and who is told.

Owners are shown only random ids: a serial one would tell how much the others have. The functions, the triggers that
keep the counts, and the schema `reporting` are in the migrations alone.
"""

from enum import StrEnum
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import ARRAY, JSONB

from workers.store.schema.columns import identity, metadata, moment, one_of, picture, reference, required


class WorkState(StrEnum):
    PENDING = "pending"
    ACTIVE = "active"
    TOO_PLAIN = "too_plain"
    UNREADABLE = "unreadable"
    REMOVED = "removed"


class AlertState(StrEnum):
    NEW = "new"
    INFRINGING = "infringing"
    NOTICE_SENT = "notice_sent"
    RESOLVED = "resolved"
    LICENSED = "licensed"
    NOT_A_MATCH = "not_a_match"
    IGNORED = "ignored"


class KeyRole(StrEnum):
    OWNER = "owner"
    CRAWLER = "crawler"
    OPERATOR = "operator"


class KeyKind(StrEnum):
    API = "api"
    LINK = "link"  # in a URL: it only signs in
    SESSION = "session"  # in a cookie


class EndpointKind(StrEnum):
    WEBHOOK = "webhook"
    DIGEST = "digest"


class DeliveryState(StrEnum):
    PENDING = "pending"
    DELIVERED = "delivered"
    FAILED = "failed"
    SKIPPED = "skipped"  # its use was allowed, or its work removed, before its turn


TIME = sa.DateTime(timezone=True)


def _random_id() -> sa.Column[Any]:
    return required("id", sa.Uuid, "gen_random_uuid()", primary_key=True)


def _part_of(
    name: str, table: str, kind: Any = sa.BigInteger, nullable: bool = False, **options: Any
) -> sa.Column[Any]:
    """A reference to the row with which this one is deleted."""
    return sa.Column(name, kind, sa.ForeignKey(f"{table}.id", ondelete="CASCADE"), nullable=nullable, **options)


def _counts(name: str, *key: sa.Column[Any]) -> sa.Table:
    """Alerts by state, kept by triggers so that no page has to count them."""
    numbers = (required(column, sa.BigInteger) for column in (*map(str, AlertState), "total"))
    return sa.Table(name, metadata, *key, *numbers, required("latest", TIME))


owners = sa.Table(
    "owners",
    metadata,
    identity(),
    required("name", sa.Text, unique=True),
    moment("created_at"),
    required("contact", JSONB, "'{}'"),
    # For NOTIFY. Any login can listen on any channel that it can name.
    required("channel", sa.Text, "('ndr_alerts_'::text || md5((gen_random_uuid())::text))"),
)

works = sa.Table(
    "works",
    metadata,
    identity(),
    required("uuid", sa.Uuid, "gen_random_uuid()", unique=True),
    reference("owner_id", "owners"),
    required("name", sa.Text),
    required("source", sa.Text),
    sa.Column("title", sa.Text),
    sa.Column("reference", sa.Text),
    required("tags", ARRAY(sa.Text), "'{}'"),
    *picture(),
    *one_of("state", WorkState, WorkState.PENDING),
    required("paused", sa.Boolean, "false"),
    sa.Column("duplicate_of", sa.BigInteger, sa.ForeignKey("works.id")),
    required("registered_at", TIME, "clock_timestamp()"),
    sa.UniqueConstraint("owner_id", "sha256", "name"),
    sa.Index(None, "owner_id", "registered_at", "uuid"),
    sa.Index("works_duplicates_idx", "duplicate_of", postgresql_where=sa.text("duplicate_of IS NOT NULL")),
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
    required("frame", sa.Integer, "0"),  # of an animated image
    moment("found_at"),
    sa.UniqueConstraint("work_id", "image_id"),
)

rules = sa.Table(
    "rules",
    metadata,
    _random_id(),
    _part_of("owner_id", "owners", index=True),
    _part_of("work_id", "works", nullable=True, index=True),
    required("pattern", sa.Text),
    # Each in its encoded and its plain spelling. A domain's rule has no paths.
    required("hosts", ARRAY(sa.Text)),
    sa.Column("paths", ARRAY(sa.Text)),
    sa.Column("expires_at", TIME),
    sa.Column("note", sa.Text),
    required("removed", sa.Boolean, "false"),
    required("settled", sa.Boolean, "false"),  # whether past alerts have been judged by it, or without it
    moment("created_at"),
    sa.Index(None, "hosts", postgresql_using="gin"),
)

alerts = sa.Table(
    "alerts",
    metadata,
    _random_id(),
    # Orders alerts as they were committed.
    sa.Column("number", sa.BigInteger, sa.Identity(), nullable=False, unique=True),
    reference("match_id", "matches"),
    reference("sighting_id", "sightings", index=True),
    required("url_key", sa.LargeBinary),
    *one_of("state", AlertState, AlertState.NEW),
    moment("raised_at"),  # later for each statement that raises alerts, so that paging by it misses none
    # Copied from the match and the sighting, for the indexes.
    required("owner_id", sa.BigInteger),
    required("work_id", sa.BigInteger),
    required("site", sa.Text),
    sa.Column("rule_id", sa.Uuid, sa.ForeignKey("rules.id")),  # set while a rule, not a person, has licensed it
    sa.Column("reviewed_at", TIME),  # when a person gave it its state
    sa.UniqueConstraint("match_id", "url_key"),
    sa.Index(None, "raised_at"),
    sa.Index("alerts_of_owner_idx", "owner_id", "state", "raised_at", "id"),
    sa.Index("alerts_of_site_idx", "owner_id", "site", "state", "raised_at", "id"),
    sa.Index("alerts_of_work_idx", "work_id", "state", "raised_at", "id"),
    sa.Index("alerts_allowed_idx", "rule_id", postgresql_where=sa.text("rule_id IS NOT NULL")),
    sa.Index("alerts_reviewed_idx", "work_id", "url_key", postgresql_where=sa.text("reviewed_at IS NOT NULL")),
)

history = sa.Table(
    "history",
    metadata,
    identity(),
    _part_of("alert_id", "alerts", sa.Uuid, index=True),
    sa.Column("state", sa.Text),  # null for a note alone
    sa.Column("note", sa.Text),
    sa.Column("actor", sa.Text),  # null for ndr itself
    required("at", TIME, "clock_timestamp()"),
)

site_counts = _counts(
    "site_counts", _part_of("owner_id", "owners", primary_key=True), required("site", sa.Text, primary_key=True)
)
work_counts = _counts(
    "work_counts", _part_of("work_id", "works", primary_key=True), required("owner_id", sa.BigInteger, index=True)
)
daily_counts = _counts(
    "daily_counts", _part_of("owner_id", "owners", primary_key=True), required("day", sa.Date, primary_key=True)
)

outbox = sa.Table(
    "outbox",
    metadata,
    identity(),
    _part_of("alert_id", "alerts", sa.Uuid, index=True),
    required("destination", sa.Text),
    moment("created_at"),
)

endpoints = sa.Table(
    "endpoints",
    metadata,
    _random_id(),
    _part_of("owner_id", "owners", index=True),
    *one_of("kind", EndpointKind),
    required("address", sa.Text),
    sa.Column("secret", sa.Text),  # of a webhook
    sa.Column("hours", sa.Integer),  # between digests
    required("enabled", sa.Boolean, "true"),
    required("failures", sa.Integer, "0"),  # in a row
    moment("due_at"),  # when its next turn may start
    moment("created_at"),
)

# The outbox of the endpoints, and afterwards their log.
deliveries = sa.Table(
    "deliveries",
    metadata,
    _random_id(),
    _part_of("endpoint_id", "endpoints", sa.Uuid),
    _part_of("alert_id", "alerts", sa.Uuid, nullable=True, index=True),  # null for a test
    required("event", sa.Text),
    *one_of("state", DeliveryState, DeliveryState.PENDING),
    required("attempts", JSONB, "'[]'"),
    moment("due_at"),
    moment("created_at"),
    sa.Index(None, "endpoint_id", "created_at", "id"),
    sa.Index("deliveries_pending_idx", "endpoint_id", "due_at", postgresql_where=sa.text("state = 'pending'")),
    sa.Index("deliveries_failed_idx", "endpoint_id", postgresql_where=sa.text("state = 'failed'")),
)

keys = sa.Table(
    "keys",
    metadata,
    _random_id(),
    required("digest", sa.LargeBinary, unique=True),
    *one_of("kind", KeyKind),
    *one_of("role", KeyRole),
    _part_of("owner_id", "owners", nullable=True),
    _part_of("parent_id", "keys", sa.Uuid, nullable=True),  # what a session was opened with
    required("label", sa.Text),
    moment("created_at"),
    sa.Column("expires_at", TIME),
    sa.Column("used_at", TIME),
    sa.CheckConstraint("(role = 'owner') = (owner_id IS NOT NULL)", name="owner"),
)

# The PostgreSQL roles that may read the schema `reporting`. One without an owner reads it all.
logins = sa.Table(
    "logins",
    metadata,
    required("name", sa.Text, primary_key=True),
    _part_of("owner_id", "owners", nullable=True),
    moment("created_at"),
)

# For each owner apart: one that came at once would tell that another owner has the same picture.
thumbnails = sa.Table(
    "thumbnails",
    metadata,
    _part_of("owner_id", "owners", primary_key=True),
    required("sha256", sa.Text, primary_key=True),
    required("frame", sa.Integer, primary_key=True),
    required("jpeg", sa.LargeBinary),
)
