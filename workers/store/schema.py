"""The declared schema. A test proves that the revisions in migrations/ produce it."""

from enum import StrEnum
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import ARRAY, JSONB

# The newest revision, known here so that a command can check the database without loading Alembic.
REVISION = "0001"


class WorkState(StrEnum):
    PENDING = "pending"
    ACTIVE = "active"
    TOO_PLAIN = "too_plain"
    UNREADABLE = "unreadable"
    REMOVED = "removed"


class ImageState(StrEnum):
    PENDING = "pending"
    INDEXED = "indexed"
    UNREADABLE = "unreadable"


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


metadata = sa.MetaData(
    naming_convention={
        "pk": "%(table_name)s_pkey",
        "fk": "%(table_name)s_%(column_0_name)s_fkey",
        "uq": "%(table_name)s_%(column_0_N_name)s_key",
        "ix": "%(table_name)s_%(column_0_N_name)s_idx",
        "ck": "%(table_name)s_%(constraint_name)s_check",
    }
)


def _required(name: str, kind: Any, default: str | None = None, **options: Any) -> sa.Column[Any]:
    return sa.Column(name, kind, nullable=False, server_default=sa.text(default) if default else None, **options)


def _id() -> sa.Column[int]:
    return sa.Column("id", sa.BigInteger, sa.Identity(), primary_key=True)


def _reference(name: str, table: str, kind: Any = sa.BigInteger, **options: Any) -> sa.Column[Any]:
    return sa.Column(name, kind, sa.ForeignKey(f"{table}.id"), nullable=False, **options)


def _time(name: str) -> sa.Column[Any]:
    return _required(name, sa.DateTime(timezone=True), "now()")


def _one_of(name: str, values: type[StrEnum], default: StrEnum | None = None) -> tuple[Any, ...]:
    listed = ", ".join(f"'{value}'" for value in values)
    return _required(name, sa.Text, default and f"'{default}'"), sa.CheckConstraint(f"{name} IN ({listed})", name=name)


def _picture() -> tuple[sa.Column[Any], ...]:
    return (
        _required("sha256", sa.Text),
        sa.Column("width", sa.Integer),
        sa.Column("height", sa.Integer),
        sa.Column("problem", sa.Text),
    )


def _fingerprint() -> tuple[sa.Column[Any], ...]:
    return (
        # Handed out under the ledger's lock, so positions become visible in order.
        sa.Column("position", sa.BigInteger, primary_key=True, autoincrement=False),
        # Lets a local index prove that it was built from these very rows.
        _required("stamp", sa.Uuid, "gen_random_uuid()"),
        _required("model", sa.Text),
        _required("data", sa.LargeBinary),
    )


ledger = sa.Table(
    "ledger",
    metadata,
    _required("only_row", sa.Boolean, "true", primary_key=True),
    sa.Column("model", sa.Text),
    _required("watchlist_version", sa.BigInteger, "0"),
    _required("archive_version", sa.BigInteger, "0"),
    sa.CheckConstraint("only_row", name="only_row"),
)

owners = sa.Table("owners", metadata, _id(), _required("name", sa.Text, unique=True), _time("created_at"))

works = sa.Table(
    "works",
    metadata,
    _id(),
    _reference("owner_id", "owners"),
    _required("name", sa.Text),
    _required("source", sa.Text),
    *_picture(),
    *_one_of("state", WorkState, WorkState.PENDING),
    sa.Column("duplicate_of", sa.BigInteger, sa.ForeignKey("works.id")),
    _time("registered_at"),
    sa.UniqueConstraint("owner_id", "sha256", "name"),
)

work_fingerprints = sa.Table(
    "work_fingerprints",
    metadata,
    *_fingerprint(),
    _reference("work_id", "works"),
    _required("removed", sa.Boolean, "false"),
    sa.Index("work_fingerprints_live_idx", "work_id", unique=True, postgresql_where=sa.text("NOT removed")),
    sa.Index("work_fingerprints_removed_idx", "position", postgresql_where=sa.text("removed")),
)

images = sa.Table(
    "images",
    metadata,
    _id(),
    *_picture(),
    _required("size", sa.BigInteger),
    *_one_of("state", ImageState, ImageState.PENDING),
    _time("received_at"),
    sa.UniqueConstraint("sha256"),
)

image_fingerprints = sa.Table(
    "image_fingerprints",
    metadata,
    *_fingerprint(),
    _reference("image_id", "images", unique=True),
    _required("watchlist_version", sa.BigInteger),
)

sightings = sa.Table(
    "sightings",
    metadata,
    _id(),
    _reference("image_id", "images"),
    _required("url", sa.Text),
    sa.Column("page", sa.Text),
    # SHA-256 of the two, since a URL can be too long for an index.
    _required("url_key", sa.LargeBinary),
    _required("page_key", sa.LargeBinary),
    _time("first_seen"),
    _time("last_seen"),
    sa.UniqueConstraint("image_id", "url_key", "page_key"),
)

matches = sa.Table(
    "matches",
    metadata,
    _id(),
    _reference("work_id", "works"),
    _reference("image_id", "images", index=True),
    _required("model", sa.Text),
    _required("score", sa.Double),
    _required("channels", ARRAY(sa.Text)),
    _required("outline", JSONB),
    _required("work_share", sa.Double),
    _required("image_share", sa.Double),
    _required("mirrored", sa.Boolean),
    _required("changes", ARRAY(sa.Text)),
    _time("found_at"),
    sa.UniqueConstraint("work_id", "image_id"),
)

alerts = sa.Table(
    "alerts",
    metadata,
    _required("id", sa.Uuid, "gen_random_uuid()", primary_key=True),
    # Orders alerts as they were committed, for paging.
    sa.Column("number", sa.BigInteger, sa.Identity(), nullable=False, unique=True),
    _reference("match_id", "matches"),
    _reference("sighting_id", "sightings", index=True),
    _required("url_key", sa.LargeBinary),
    _required("state", sa.Text, "'new'"),
    _time("raised_at"),
    sa.UniqueConstraint("match_id", "url_key"),
)

outbox = sa.Table(
    "outbox",
    metadata,
    _id(),
    _reference("alert_id", "alerts", sa.Uuid),
    _required("destination", sa.Text),
    _time("created_at"),
)

jobs = sa.Table(
    "jobs",
    metadata,
    _id(),
    *_one_of("kind", JobKind),
    _required("subject", sa.BigInteger),  # a work's id or an image's, according to the kind
    *_one_of("state", JobState, JobState.WAITING),
    sa.Column("batch", sa.BigInteger),
    # The batches that tried the job. Unlike a counter, this lets one try be forgiven exactly once.
    _required("attempts", ARRAY(sa.BigInteger), "'{}'"),
    sa.Column("problem", sa.Text),
    _time("since"),  # when the input that led to the job arrived
    _time("due_at"),  # when to offer a waiting job, or to give up on a queued task
    sa.Index(None, "subject"),
    sa.Index("jobs_waiting_idx", "kind", "id", postgresql_where=sa.text("state = 'waiting'")),
    sa.Index("jobs_in_flight_idx", "batch", postgresql_where=sa.text("state IN ('queued', 'running')")),
)

dead_letters = sa.Table(
    "dead_letters",
    metadata,
    _required("origin", sa.Text, primary_key=True),  # topic/partition/offset
    _required("reason", sa.Text),
    _time("received_at"),
)
